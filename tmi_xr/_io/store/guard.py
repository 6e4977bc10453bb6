"""Reading our stores so that damage is an error, where Zarr would give zeros."""

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from zarr.abc.store import Store
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from tmi_xr._errors import InputError
from tmi_xr._io.store.place import MANIFEST, is_url
from tmi_xr._schema.names import check_format


def plain_store(location: str) -> Store:
    if is_url(location):
        return FsspecStore.from_url(location, read_only=True)
    return LocalStore(location, read_only=True)


def damaged(location: str, cause: object) -> InputError:
    return InputError(
        f"The store {location} is damaged: {cause}. Copy or write it again from its source."
    )


@contextmanager
def reporting_damage(location: str) -> Iterator[None]:
    """Turn whatever Zarr, its codecs and xarray raise over bad contents into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError, IndexError, FileNotFoundError) as error:
        raise damaged(location, f"{type(error).__name__}: {error}") from error


def read_manifest(location: str) -> tuple[dict[str, Any], str] | None:
    """Return the manifest of a store of ours, and a stamp that no other write shares."""
    found = sync(plain_store(location).get(MANIFEST, default_buffer_prototype()))
    if found is None:
        return None
    manifest = json.loads(found.to_bytes())["attributes"]
    check_format(manifest, "store")
    return manifest, _stamp(found)


def _stamp(manifest: Any) -> str:
    return "" if manifest is None else hashlib.sha256(manifest.to_bytes()).hexdigest()


class GuardedStore(WrapperStore[Store]):
    """Refuses a missing chunk of the given arrays, and any chunk once the store is replaced."""

    def __init__(self, location: str, stamp: str, arrays: Collection[str]) -> None:
        super().__init__(plain_store(location))
        self.location, self.stamp, self.arrays = location, stamp, frozenset(arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return GuardedStore, (self.location, self.stamp, sorted(self.arrays))

    def _with_store(self, store: Store) -> "GuardedStore":
        return self  # it is read-only for good

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await self._store.get(key, prototype, byte_range)
        # The manifest is read second, so that it vouches for what was read before it.
        return self._checked(key, value, await self._store.get(MANIFEST, prototype))

    def get_sync(self, key: str, *, prototype: Any = None, byte_range: Any = None) -> Any:
        get = self._store.get_sync  # type: ignore[attr-defined]  # newer Zarr has it, and uses it
        value = get(key, prototype=prototype, byte_range=byte_range)
        return self._checked(key, value, get(MANIFEST, prototype=prototype))

    def _checked(self, key: str, value: Any, manifest: Any) -> Any:
        if _stamp(manifest) != self.stamp:
            raise InputError(
                f"The store {self.location} was replaced or removed after it was opened, or this "
                "worker cannot see it. Open it again with tmi_xr.read."
            )
        array, in_chunks, _ = f"{key}/".rpartition("/c/")
        if value is None and in_chunks and array in self.arrays:
            raise damaged(self.location, f"the chunk {key} is missing")
        return value
