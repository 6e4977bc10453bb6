"""Putting a store in a folder all or nothing, by renaming it."""

import ctypes
import glob
import hashlib
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tmi_xr._errors import InputError
from tmi_xr._store.layout import MANIFEST, METADATA, WORK_PREFIX, check_replaceable, overtaken
from tmi_xr._store.location import Location, location_of


def found(location: Location) -> Location:
    """Return the folder, or the old store that a killed writer set aside from there."""
    if os.path.lexists(location.address):
        return location
    set_aside = (_set_aside(work) for work in _work_folders(Path(location.address)))
    return location_of(next(filter(None, set_aside), location))


def check_vacant(location: Location, overwrite: bool) -> None:
    parent = next(folder for folder in Path(location.address).parents if os.path.lexists(folder))
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise InputError(f"{parent} is not a folder that you can write in. Choose another path.")
    there = found(location)
    folder = Path(there.address)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        check_replaceable(there, overwrite, lambda: _upper_keys(folder))


def _upper_keys(folder: Path) -> Iterator[str]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in os.listdir(entry))
        else:
            yield entry.name


@contextmanager
def staged(location: Location, overwrite: bool) -> Iterator[Location]:
    """Give a folder to write in, and move it to `location` if nothing goes wrong."""
    check_vacant(location, overwrite)
    target = Path(location.address)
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
            yield location_of(work / "new")
        finally:
            if not (work / "claim").exists():
                raise overtaken(target)
        check_vacant(location, overwrite)
        _commit(work, target)
    finally:
        _clear(work, target)


def _commit(work: Path, target: Path) -> None:
    if not (target / MANIFEST).exists():
        with suppress(FileNotFoundError):
            target.rmdir()
        (work / "new").rename(target)
        return
    # Or a power cut could keep the swap, and lose the files.
    for path in (*(work / "new").rglob("*"), work / "new"):
        _flush(path)
    if not _exchange(work / "new", target):
        # Between these two, `found` finds the old store and `_clear` puts it back.
        target.rename(work / "old")
        (work / "new").rename(target)
    _flush(target.parent)  # before the old store is removed


def _flush(path: Path) -> None:
    is_folder = path.is_dir()
    # Windows, and some network file systems, flush no folders.
    with suppress(*[OSError] * is_folder):
        descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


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
        (work / name / METADATA).unlink(missing_ok=True)
    shutil.rmtree(work, ignore_errors=True)


def _work_prefix(target: Path) -> str:
    return f"{WORK_PREFIX}{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"


def _new_work_folder(target: Path) -> Path:
    return target.with_name(_work_prefix(target) + uuid.uuid4().hex)


def _work_folders(target: Path) -> list[Path]:
    names = glob.glob(f"{_work_prefix(target)}*", root_dir=target.parent)
    return [target.parent / name for name in names]
