"""A location as a store of Zarr's, in which damage is an error where Zarr would give zeros."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.storage import FsspecStore, WrapperStore

from tmi_xr._errors import InputError
from tmi_xr._store.layout import MANIFEST, METADATA, OWN_GROUP
from tmi_xr._store.location import Location, make_parent

_PLAIN_CHUNK = re.compile(r"(?P<array>[^/]+)/[c0-9]")  # how its key begins, in Zarr 3 or 2


def damaged(location: Location, cause: object) -> InputError:
    return InputError(
        f"The store {location} is damaged: {cause}. Copy or write it again from its source."
    )


@contextmanager
def reporting_damage(location: Location) -> Iterator[None]:
    """Turn whatever Zarr, its codecs and xarray raise over bad contents into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError, IndexError, FileNotFoundError) as error:
        raise damaged(location, f"{type(error).__name__}: {error}") from error


def stamp_of(manifest: bytes) -> str:
    """Return what tells one write of a store from any other."""
    return hashlib.sha256(manifest).hexdigest()


class GuardedStore(WrapperStore[Store]):
    """Refuses a chunk that is missing, or that was read after its store was replaced.

    A store of ours has the `stamp` of its manifest, and every chunk of the arrays listed there.
    Plain Zarr leaves out chunks of zeros, so there a chunk may be missing while its array's
    metadata is not. Either file is looked at after the chunk, so that it vouches for that read.
    Errors quote no credential, on the workers too.
    """

    def __init__(self, location: Location, stamp: str = "", read_only: bool = True) -> None:
        self.location, self.stamp = location, stamp
        self._files, self._root = location.open()
        # On Zarr's own event loop, a file system would never close its connections.
        files = AsyncFileSystemWrapper(self._files, asynchronous=True)
        super().__init__(FsspecStore(files, read_only=read_only, path=self._root))

    def __str__(self) -> str:
        return str(self.location)

    def __reduce__(self) -> tuple[type, tuple[Location, str, bool]]:
        return GuardedStore, (self.location, self.stamp, self.read_only)

    def _with_store(self, store: Store) -> "GuardedStore":
        return self.with_read_only(store.read_only)

    def with_read_only(self, read_only: bool = False) -> "GuardedStore":
        return GuardedStore(self.location, self.stamp, read_only)  # Zarr 3.1.1's wrapper has none

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        with self.location.reporting_errors():
            value = await self._store.get(key, prototype, byte_range)
            if self.stamp:
                self._check_ours(key, value, await self._store.get(MANIFEST, prototype))
            elif value is None and self.read_only and (chunk := _PLAIN_CHUNK.match(key)):
                metadata = (f"{chunk['array']}/{name}" for name in (METADATA, ".zarray"))
                if not any([await self._store.get(each, prototype) for each in metadata]):
                    raise self._gone()
        return value

    async def set(self, key: str, value: Buffer) -> None:
        with self.location.reporting_errors():
            make_parent(self._files, f"{self._root}/{key}")
            await self._store.set(key, value)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        await Store.set_if_not_exists(self, key, value)  # by way of `set`

    def _check_ours(self, key: str, value: Buffer | None, manifest: Buffer | None) -> None:
        if manifest is None or stamp_of(manifest.to_bytes()) != self.stamp:
            raise self._gone()
        if value is None and "/c/" in f"{key}/":
            listed = json.loads(manifest.to_bytes())["attributes"]["variables"]
            if key.partition("/")[0] in (OWN_GROUP, *listed):
                raise damaged(self.location, f"the chunk {key} is missing")

    def _gone(self) -> InputError:
        return InputError(
            f"The store {self.location} was replaced or removed after it was opened, or this "
            "worker cannot see it. Open it again with tmi_xr.read."
        )
