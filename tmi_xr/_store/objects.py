"""Putting a store or a file at a URL whole or not at all, where no folder can be renamed.

Only the writing of one object is all or nothing there. So the store is written in a hidden folder,
and a manifest that points to it is the commit. The store is then copied to the URL itself, where
any Zarr reader finds it, and its own manifest, written last, takes the pointer's place.
"""

import json
import posixpath
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from fsspec import AbstractFileSystem

from tmi_xr._errors import warn
from tmi_xr._store.layout import MANIFEST, METADATA, followed
from tmi_xr._store.location import HIDDEN_PREFIX, AccessError, Location, make_parent, overtaken

_CLAIM = f"{HIDDEN_PREFIX}claim"  # names the hidden folder of the latest writer
_POINTER_FORMAT = 2  # a release that does not follow pointers must refuse one
_REQUESTS_AT_ONCE = 10  # the size of botocore's pool of connections


class Objects:
    """Changes the objects under a URL, by their keys from there."""

    def __init__(self, location: Location) -> None:
        self._files, root = location.open()
        self._root, self._has_folders = root.rstrip("/"), not self._files.async_impl

    def put(self, key: str, content: bytes) -> None:
        make_parent(self._files, f"{self._root}/{key}")
        self._files.pipe_file(f"{self._root}/{key}", content)

    def copy(self, folder: str, keys: Iterable[str]) -> None:
        """Copy objects out of a folder, on the server if it can."""

        def copy_one(key: str) -> None:
            source = f"{self._root}/{folder}/{key}"
            if self._has_folders:
                self.put(key, self._files.cat_file(source))
            else:
                self._files.cp_file(source, f"{self._root}/{key}")

        self._each(copy_one, keys)

    def remove(self, keys: list[str]) -> None:
        def remove_one(key: str) -> None:
            with suppress(FileNotFoundError):
                self._files.rm_file(f"{self._root}/{key}")

        self._each(remove_one, keys)
        folders = {key[: slash.start()] for key in keys for slash in re.finditer("/", key)}
        for folder in sorted(folders, reverse=True) if self._has_folders else ():
            with suppress(OSError):  # it is not empty
                self._files.rmdir(f"{self._root}/{folder}")

    def _each(self, action: Callable[[str], None], keys: Iterable[str]) -> None:
        """Go one key at a time, since fsspec's bulk calls read `[` and `*` in a name as a glob."""
        with ThreadPoolExecutor(1 if self._has_folders else _REQUESTS_AT_ONCE) as pool:
            list(pool.map(action, keys))


@contextmanager
def staged_file(location: Location) -> Iterator[tuple[AbstractFileSystem, str]]:
    """Give a path to write a file at, which then replaces `location`."""
    files, target = location.open()
    draft = posixpath.join(posixpath.dirname(target), HIDDEN_PREFIX + uuid.uuid4().hex)
    try:
        make_parent(files, draft)
        yield files, draft
        # fsspec's own `mv` is a copy, which would read `[` and `*` in a name as a glob.
        can_rename = type(files).mv is not AbstractFileSystem.mv
        (files.mv if can_rename else files.cp_file)(draft, target)
    finally:
        with suppress(OSError):
            files.rm_file(draft)


@contextmanager
def staged_store(location: Location) -> Iterator[Location]:
    """Give a URL to write a store at, which then replaces `location`."""
    objects, folder = Objects(location), HIDDEN_PREFIX + uuid.uuid4().hex
    objects.put(_CLAIM, folder.encode())
    try:
        try:
            yield location / folder
        finally:
            if not _has_claim(location, folder):
                raise overtaken(location)
        attributes = {"tmi_format": _POINTER_FORMAT, "folder": folder}
        pointer = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        objects.put(MANIFEST, json.dumps(pointer).encode())
        try:
            with location.reporting_errors():
                _move_into_place(location, folder)
        except AccessError as error:
            warn(
                f"{location} is saved, and tmi_xr.read opens it, but other Zarr readers will not "
                f"until it is saved again. {error}"
            )
    finally:
        with suppress(AccessError), location.reporting_errors():  # the next write removes the rest
            # The server is asked, since a request that raised may still have been carried out.
            if followed(location) != location / folder:
                objects.remove([f"{folder}/{key}" for key in (location / folder).listing()])
            if _has_claim(location, folder):
                objects.remove([_CLAIM])


def _has_claim(location: Location, folder: str) -> bool:
    return (location / _CLAIM).content() == folder.encode()


def _move_into_place(location: Location, folder: str) -> None:
    """Stop as soon as a later writer appears: the pointer stands until that one commits."""
    objects, keys = Objects(location), location.listing()
    ours = {key.removeprefix(f"{folder}/") for key in keys if key.startswith(f"{folder}/")}
    stale = [key for key in keys if key.partition("/")[0] not in (folder, _CLAIM)]
    steps = (
        # Without the root's metadata, no Zarr reader opens the mixture of two stores.
        lambda: objects.remove([METADATA]),
        # With its folder gone, an earlier writer that is still at work can copy nothing here.
        lambda: objects.remove([key for key in stale if key not in ours]),
        lambda: objects.copy(folder, ours - {METADATA, MANIFEST}),
        lambda: objects.copy(folder, [METADATA]),
        lambda: objects.copy(folder, [MANIFEST]),
    )
    for step in steps:
        if _has_claim(location, folder):
            step()
