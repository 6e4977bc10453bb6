"""Reading stores so that damage is an error, where Zarr would give zeros."""

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from zarr.abc.store import Store
from zarr.storage import WrapperStore

from tmi_xr._errors import InputError
from tmi_xr._schema.names import check_format
from tmi_xr._store.layout import MANIFEST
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


def read_manifest(location: Location) -> tuple[dict[str, Any], str] | None:
    """Return the manifest of a store of ours, and a stamp that no other write shares."""
    found = (location / MANIFEST).content()
    if found is None:
        return None
    manifest = json.loads(found)["attributes"]
    check_format(manifest, "store")
    return manifest, _stamp(found)


def _stamp(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()


class _Guard(WrapperStore[Store]):
    """Reads a witness after a chunk, so that it vouches for what was read before it."""

    def __init__(self, location: Location) -> None:
        super().__init__(zarr_store(location))
        self.location = location

    def _with_store(self, store: Store) -> "_Guard":
        return self  # it is read-only for good

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        try:
            value = await self._store.get(key, prototype, byte_range)
        except FileNotFoundError as error:  # of the whole folder, on a first read
            raise self._gone() from error
        if witness := self._witness(key, value):
            self._check(key, value, await self._store.get(witness, prototype))
        return value

    def get_sync(self, key: str, *, prototype: Any = None, byte_range: Any = None) -> Any:
        get = self._store.get_sync  # type: ignore[attr-defined]  # newer Zarr has it, and uses it
        value = get(key, prototype=prototype, byte_range=byte_range)
        if witness := self._witness(key, value):
            self._check(key, value, get(witness, prototype=prototype))
        return value

    def _witness(self, key: str, value: Any) -> str | None:
        raise NotImplementedError

    def _check(self, key: str, value: Any, witness: Any) -> None:
        raise NotImplementedError

    def _gone(self) -> InputError:
        return InputError(
            f"The store {self.location} was replaced or removed after it was opened, or this "
            "worker cannot see it. Open it again with tmi_xr.read."
        )


class GuardedStore(_Guard):
    """Refuses a missing chunk of the given arrays, and any chunk once the store is replaced."""

    def __init__(self, location: Location, stamp: str, arrays: Collection[str]) -> None:
        super().__init__(location)
        self.stamp, self.arrays = stamp, frozenset(arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return GuardedStore, (self.location, self.stamp, sorted(self.arrays))

    def _witness(self, key: str, value: Any) -> str:
        return MANIFEST

    def _check(self, key: str, value: Any, witness: Any) -> None:
        if witness is None or _stamp(witness.to_bytes()) != self.stamp:
            raise self._gone()
        array, in_chunks, _ = f"{key}/".rpartition("/c/")
        if value is None and in_chunks and array in self.arrays:
            raise damaged(self.location, f"the chunk {key} is missing")


class GuardedPlainStore(_Guard):
    """Plain Zarr leaves out chunks of zeros, so a chunk may be missing while its array is there."""

    def __init__(self, location: Location, zarr_format: int) -> None:
        super().__init__(location)
        self.zarr_format = zarr_format

    def __reduce__(self) -> tuple[Any, ...]:
        return GuardedPlainStore, (self.location, self.zarr_format)

    def _witness(self, key: str, value: Any) -> str | None:
        array, _, rest = key.partition("/")
        if value is not None or not rest.startswith(tuple("c0123456789")):
            return None
        return f"{array}/{'.zarray' if self.zarr_format == 2 else 'zarr.json'}"

    def _check(self, key: str, value: Any, witness: Any) -> None:
        if witness is None:
            raise self._gone()
