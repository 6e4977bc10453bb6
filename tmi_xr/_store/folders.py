"""Putting a file or a folder on a disk whole or not at all, by renaming a draft.

The draft is `new` in a hidden work folder beside the target. A later writer to the same target
clears that folder, whether its owner was killed or is still at work.
"""

import ctypes
import glob
import hashlib
import os
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tmi_xr._store.location import HIDDEN_PREFIX, Location, location_of, overtaken


def try_writing(location: Location) -> None:
    """Permissions alone do not tell of a read-only disk, or of a name that is too long."""
    target = Path(location.address)
    parent = next(filter(os.path.lexists, target.parents), target)
    with tempfile.TemporaryDirectory(prefix=HIDDEN_PREFIX, dir=parent) as trial:
        Path(trial, target.relative_to(parent)).mkdir(parents=True)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError("it is write-protected")


@contextmanager
def staged(location: Location) -> Iterator[Location]:
    """Give a path to write a file or a folder at, which then replaces `location`."""
    target = Path(location.address)
    target.parent.mkdir(parents=True, exist_ok=True)
    for earlier in _work_folders(target):
        with suppress(FileNotFoundError):
            _clear(earlier.rename(_new_work_folder(target)), target)
    work = _new_work_folder(target)
    with ExitStack() as cleanup:
        cleanup.callback(_clear, work, target)
        # The draft of a private output is private too.
        work.mkdir(target.stat().st_mode | stat.S_IRWXU if target.exists() else 0o777)
        (work / "claim").touch()
        try:
            yield location_of(work / "new")
            (work / "claim").stat()  # Zarr would have made a cleared folder anew, in silence
            if target.exists():
                _replace(work, target)
            else:
                (work / "new").rename(target)
        except Exception as error:
            if (work / "claim").exists():
                raise
            raise overtaken(location) from error


def _replace(work: Path, target: Path) -> None:
    draft = work / "new"
    for path in (draft, *draft.rglob("*")):
        _flush(path)  # or a power cut could keep the rename, and lose the contents
        # What has no namesake in the old store takes after its root, or the root's metadata.
        models = (target / path.relative_to(draft), target, target / "zarr.json")
        alike = (old for old in models if old.exists() and old.is_dir() == path.is_dir())
        _copy_permissions(next(alike, path), path)
    if draft.is_file():
        draft.replace(target)
    elif not _exchange(draft, target):
        # Between these two, `set_aside_from` finds the old store and `_clear` puts it back.
        target.rename(work / "old")
        draft.rename(target)
    _flush(target.parent)  # before the old store is removed


def _copy_permissions(old: Path, new: Path) -> None:
    """Copy the owner, group, mode and access list, as far as this user may."""
    was, now = old.stat(), new.stat()
    if (was.st_uid, was.st_gid, was.st_mode) == (now.st_uid, now.st_gid, now.st_mode):
        return
    with suppress(OSError, AttributeError):  # Windows has no owners
        os.chown(new, -1, was.st_gid)
        os.chown(new, was.st_uid, -1)
    shutil.copystat(old, new)
    os.utime(new)
    if new.stat().st_gid != was.st_gid:  # the rights of one group are not those of another
        new.chmod(was.st_mode & ~stat.S_IRWXG)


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


def set_aside_from(location: Location) -> Path | None:
    """Return the old store, if a writer to this place stopped between its two renames."""
    return next(filter(None, map(_set_aside, _work_folders(Path(location.address)))), None)


def _set_aside(work: Path) -> Path | None:
    return work / "old" if os.path.exists(work / "old") and os.path.exists(work / "new") else None


def _clear(work: Path, target: Path) -> None:
    if (old := _set_aside(work)) and not target.exists():
        old.rename(target)
    with suppress(OSError):  # so that a rename under way cannot commit a half-deleted draft
        (work / "new").rename(work / "dropped")
    shutil.rmtree(work, ignore_errors=True)


def _work_prefix(target: Path) -> str:
    return f"{HIDDEN_PREFIX}{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"


def _new_work_folder(target: Path) -> Path:
    return target.with_name(_work_prefix(target) + uuid.uuid4().hex)


def _work_folders(target: Path) -> list[Path]:
    names = glob.glob(f"{_work_prefix(target)}*", root_dir=target.parent)
    return [target.parent / name for name in names]
