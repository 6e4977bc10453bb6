"""Where a store lies, and putting a new one there all or nothing."""

import ctypes
import glob
import hashlib
import os
import posixpath
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec

from tmi_xr._errors import InputError, name_some

OWN_GROUP = "_tmi"
MANIFEST = f"{OWN_GROUP}/zarr.json"
_ZARR_ROOTS = ("zarr.json", ".zmetadata", ".zgroup", ".zarray")


def locate(store: Any) -> str:
    """Return a URL, or an absolute path that any worker can use, of a store to read."""
    location = _location(store)
    if is_url(location) or os.path.lexists(location):
        return location
    set_aside = (_set_aside(work) for work in _work_folders(Path(location)))
    return str(next(filter(None, set_aside), location))


def is_url(location: str) -> bool:
    return "://" in location


def _location(store: Any) -> str:
    if not isinstance(store, str | os.PathLike) or not os.fspath(store):
        raise InputError(f"A store is named by a path, such as 'table.zarr', not by {store!r}.")
    text = os.fsdecode(store).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else os.path.realpath(os.path.expanduser(text))


def holds(location: str, key: str) -> bool:
    if not is_url(location):
        return os.path.isfile(os.path.join(location, key))
    try:
        files, root = fsspec.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(f"fsspec cannot open {location}: {error}") from error
    return files.exists(posixpath.join(root, key))


def is_store(path: Any) -> bool:
    """Tell whether a path or URL is a Zarr store, ours or not."""
    location = locate(path)
    return any(holds(location, key) for key in _ZARR_ROOTS)


def check_writable(store: Any, *, overwrite: bool) -> None:
    """Refuse a place that `save` would refuse."""
    if is_url(location := _location(store)):
        raise InputError(
            f"Only a file system makes a write all or nothing, so {location} is refused. "
            "Save to a path, then upload the folder."
        )
    parent = next(folder for folder in Path(location).parents if os.path.lexists(folder))
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise InputError(f"{parent} is not a folder that you can write in. Choose another path.")
    found = Path(locate(store))
    if not found.exists() or (found.is_dir() and not any(found.iterdir())):
        return
    if not (found / MANIFEST).is_file():
        raise InputError(
            f"{location} exists and is not a store that tmi_xr wrote, so it is never replaced, "
            "even with overwrite=True. Choose another path, or remove it yourself."
        )
    if not overwrite:
        raise InputError(
            f"{location} exists. Choose another path, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )
    if foreign := sorted(entry.name for entry in found.iterdir() if _is_foreign(entry)):
        raise InputError(
            f"{location} also holds {name_some(foreign)}, which tmi_xr did not write and would be "
            "lost. Move that out, or choose another path."
        )


def _is_foreign(entry: Path) -> bool:
    if entry.name.startswith(".") or entry.name in ("zarr.json", OWN_GROUP):
        return False
    # An array's folder, whole or damaged, holds its metadata and its chunks and nothing else.
    return not entry.is_dir() or not set(os.listdir(entry)) <= {"zarr.json", "c", ".DS_Store"}


@contextmanager
def staged(store: Any, overwrite: bool) -> Iterator[Path]:
    """Give a folder to write in, and move it to `store` if nothing goes wrong."""
    check_writable(store, overwrite=overwrite)
    target = Path(_location(store))
    target.parent.mkdir(parents=True, exist_ok=True)
    for leftover in _work_folders(target):
        # Once it is renamed, a writer that is still at work in it can no longer finish.
        with suppress(FileNotFoundError):
            _clear(leftover.rename(_new_work_folder(target)), target)
    work = _new_work_folder(target)
    try:
        (work / "new").mkdir(parents=True)
        (work / "claim").touch()
        try:
            yield work / "new"
        finally:
            if not (work / "claim").exists():
                raise InputError(
                    f"Another write to {target} began during this one, and took its place. "
                    "Give each writer a path of its own."
                )
        check_writable(target, overwrite=overwrite)
        _commit(work, target)
    finally:
        _clear(work, target)


def _commit(work: Path, target: Path) -> None:
    if not (target / MANIFEST).exists():
        with suppress(FileNotFoundError):
            target.rmdir()
        (work / "new").rename(target)
    elif not _exchange(work / "new", target):
        # Between these two, `locate` finds the old store and `_clear` puts it back.
        target.rename(work / "old")
        (work / "new").rename(target)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system and the file system can."""
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "renameat2"):
        return False
    at_fdcwd, rename_exchange = -100, 2
    return libc.renameat2(at_fdcwd, bytes(first), at_fdcwd, bytes(second), rename_exchange) == 0


def _set_aside(work: Path) -> Path | None:
    """Return the old store, if its writer stopped between the two renames."""
    return work / "old" if (work / "old").exists() and (work / "new").exists() else None


def _clear(work: Path, target: Path) -> None:
    if (old := _set_aside(work)) and not target.exists():
        old.rename(target)
    # Without its root's metadata, what a kill leaves here does not open.
    for name in ("new", "old"):
        (work / name / "zarr.json").unlink(missing_ok=True)
    shutil.rmtree(work, ignore_errors=True)


def _work_prefix(target: Path) -> str:
    return f".tmi-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"


def _new_work_folder(target: Path) -> Path:
    return target.with_name(_work_prefix(target) + uuid.uuid4().hex)


def _work_folders(target: Path) -> list[Path]:
    names = glob.glob(f"{_work_prefix(target)}*", root_dir=target.parent)
    return [target.parent / name for name in names]
