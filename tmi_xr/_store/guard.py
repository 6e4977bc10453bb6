"""Reading stores so that damage is an error, where Zarr would give zeros."""

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.storage import WrapperStore

from tmi_xr._errors import InputError
from tmi_xr._schema.names import check_format
from tmi_xr._store.layout import MANIFEST, METADATA, Note
from tmi_xr._store.location import Location
from tmi_xr._store.zarr_store import zarr_store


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


def read_manifest(location: Location) -> tuple[Note, str] | None:
    """Return the manifest of a store of ours, and a stamp that no other write shares."""
    found = (location / MANIFEST).content()
    if found is None:
        return None
    manifest = json.loads(found)["attributes"]
    check_format(manifest, "store")
    return manifest, _stamp(found)


def _stamp(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()


class GuardedStore(WrapperStore[Store]):
    """Refuses a chunk that is missing, or that was read after its store was replaced.

    A store of ours has the `stamp` of its manifest, and every chunk of the named `arrays`. Plain
    Zarr leaves out chunks of zeros, so there a chunk may be missing while its array's `metadata`
    file is not. Either file is read after the chunk, so that it vouches for that read.
    """

    def __init__(
        self,
        location: Location,
        stamp: str | None = None,
        arrays: Collection[str] = (),
        metadata: str = METADATA,
    ) -> None:
        super().__init__(zarr_store(location))
        self.location, self.stamp, self.metadata = location, stamp, metadata
        self.arrays = sorted(arrays)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return GuardedStore, (self.location, self.stamp, self.arrays, self.metadata)

    def _with_store(self, store: Store) -> "GuardedStore":
        return self  # it is read-only for good

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        try:
            value = await self._store.get(key, prototype, byte_range)
        except FileNotFoundError as error:  # of the whole folder, on a first read
            raise self._gone() from error
        if proof := self._proof_key(key, value):
            self._check(key, value, await self._store.get(proof, prototype))
        return value

    def get_sync(self, key: str, **options: object) -> Buffer | None:
        get = self._store.get_sync  # type: ignore[attr-defined]  # newer Zarr has it, and uses it
        value = get(key, **options)
        if proof := self._proof_key(key, value):
            self._check(key, value, get(proof))
        return value

    def _proof_key(self, key: str, value: Buffer | None) -> str | None:
        if self.stamp:
            return MANIFEST
        array, _, rest = key.partition("/")
        is_chunk = rest.startswith(tuple("c0123456789"))
        return f"{array}/{self.metadata}" if is_chunk and value is None else None

    def _check(self, key: str, value: Buffer | None, proof: Buffer | None) -> None:
        if proof is None or (self.stamp and _stamp(proof.to_bytes()) != self.stamp):
            raise self._gone()
        array, in_chunks, _ = f"{key}/".rpartition("/c/")
        if value is None and in_chunks and array in self.arrays:
            raise damaged(self.location, f"the chunk {key} is missing")

    def _gone(self) -> InputError:
        return InputError(
            f"The store {self.location} was replaced or removed after it was opened, or this "
            "worker cannot see it. Open it again with tmi_xr.read."
        )
