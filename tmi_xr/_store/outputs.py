"""The one way in which an output is written: what it may replace, and whole or not at all.

`folders` takes the steps on a disk, and `objects` at a URL.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from tmi_xr._errors import InputError, name_some
from tmi_xr._store import folders, objects
from tmi_xr._store.layout import MANIFEST, foreign_keys, locate
from tmi_xr._store.location import HIDDEN_PREFIX, Location, Place, StorageOptions, location_of

Writer = Callable[[IO[bytes]], object]
_Ancestry = list[object]  # what identifies a place, and then each folder above it
_inputs: ContextVar[dict[str, _Ancestry]] = ContextVar("inputs")
_OVERWRITE = "Choose another path, or replace it with overwrite=True."


class Kind(NamedTuple):
    """A kind of file that replaces an earlier one of its kind unasked."""

    name: str
    mark: bytes  # stands near the start of every such file


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Within this, no output may overlap a place that `note_input` was told of."""
    token = _inputs.set({})
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(location: Location) -> None:
    if (inputs := _inputs.get(None)) is not None and str(location) not in inputs:
        inputs[str(location)] = _ancestry(location)


def _ancestry(location: Location) -> _Ancestry:
    # The last link of a chain of URLs is the file that holds the others, such as an archive.
    if location.is_url:
        location = location_of(location.address.rpartition("::")[2])
    if location.is_url:
        url = PurePosixPath(location.address)
        return [url, *url.parents]
    path = Path(location.resolved().address)
    return [_identity(each) for each in (path, *path.parents)]


def _identity(path: Path) -> object:
    """A file has many names where the disk ignores case, or is mounted twice."""
    with suppress(OSError):
        return (status := path.stat()).st_dev, status.st_ino or path
    return path


def check_apart(targets: Iterable[Location]) -> None:
    """Refuse outputs that are, hold or lie in an input or each other."""
    others = [(f"the input {name}", ancestry) for name, ancestry in _inputs.get({}).items()]
    for target in targets:
        own = _ancestry(target)
        for name, other in others:
            if own[0] in other or other[0] in own:
                raise InputError(f"{target} would overlap {name}. Give it a path of its own.")
        others.append((f"the output {target}", own))


def _check_place(target: Location) -> None:
    if target.address.startswith(("http://", "https://")):
        raise InputError(
            f"{target} is on a web server, which can only be read. Choose a path, or the URL "
            "of an object store, such as s3://bucket/name."
        )
    check_apart([target])
    if not target.is_url:
        folders.try_writing(target)


def _check_store(target: Location, overwrite: bool, rewritten: Collection[str] = ()) -> None:
    _check_place(target)
    there = locate(target)
    names = there.listing(nested=False)
    # At a URL, the drafts of a store lie inside it.
    if all(target.is_url and name.startswith(HIDDEN_PREFIX) for name in names):
        return
    if not (there / MANIFEST).exists():
        raise InputError(
            f"{target} exists and is not a store that tmi_xr wrote, so it is never replaced, "
            "even with overwrite=True. Choose another path, or remove it yourself."
        )
    if not overwrite:
        raise InputError(f"{target} exists. {_OVERWRITE}")
    if foreign := foreign_keys(there, rewritten):
        raise InputError(
            f"{target} also holds {name_some(sorted(foreign), 3)}, which tmi_xr did not write and "
            "would be lost. Move that out, or choose another path."
        )


def check_writable(
    store: Place, *, overwrite: bool, storage_options: StorageOptions = None
) -> None:
    """Refuse a place that `save` would refuse, before the work is done."""
    target = location_of(store, storage_options).resolved()
    with target.reporting_failed_write():
        _check_store(target, overwrite)
        if target.is_url:  # only a write tells if the bucket exists and the credentials allow one
            trial = objects.Objects(target)
            trial.put(key := f"{HIDDEN_PREFIX}trial", b"")
            trial.remove([key])


@contextmanager
def new_store(
    target: Location, overwrite: bool, arrays: Collection[str] = ()
) -> Iterator[Location]:
    """Give a place to write these arrays in, which becomes `target` if nothing goes wrong."""
    with target.reporting_failed_write():
        _check_store(target, overwrite, arrays)
        with (objects.staged_store if target.is_url else folders.staged)(target) as draft:
            yield draft
            _check_store(target, overwrite, arrays)  # the writing may have taken hours


def check_file(target: Location, overwrite: bool, kind: Kind | None = None) -> None:
    """Refuse a place that `write_files` would refuse."""
    target = target.resolved()
    with target.reporting_failed_write():
        _check_place(target)
        files, path = target.open()
        if not files.exists(path):
            return
        if not files.isfile(path):
            raise InputError(f"{target} exists and is not a file. Choose another path.")
        if overwrite:
            return
        if kind is None:
            raise InputError(f"{target} exists. {_OVERWRITE}")
        if (start := files.head(path)) and kind.mark not in start:
            raise InputError(f"{target} exists and is not {kind.name}. {_OVERWRITE}")


def write_files(
    outputs: Sequence[tuple[Location, Writer]], overwrite: bool, kind: Kind | None = None
) -> None:
    """Have each writer fill its file. None takes its place until all are written."""
    targets = [target.resolved() for target, _ in outputs]
    check_apart(targets)
    for target in targets:
        check_file(target, overwrite, kind)
    with ExitStack() as drafts:
        for target, (_, write) in zip(targets, outputs, strict=True):
            drafts.enter_context(target.reporting_failed_write())
            if target.is_url:
                files, path = drafts.enter_context(objects.staged_file(target))
            else:
                files, path = drafts.enter_context(folders.staged(target)).open()
            with files.open(path, "wb") as file:
                write(file)
        for target in targets:
            check_file(target, overwrite, kind)


def write_file(target: Location, content: bytes, overwrite: bool, kind: Kind | None = None) -> None:
    write_files([(target, lambda file: file.write(content))], overwrite, kind)
