"""A location as a store of Zarr's."""

from typing import Any

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from tmi_xr._store.location import Location
from tmi_xr._store.objects import Objects


def zarr_store(location: Location, *, read_only: bool = True) -> Store:
    if location.is_url:
        return _RemoteStore(location, read_only)
    return LocalStore(location.address, read_only=read_only)


class _RemoteStore(WrapperStore[Store]):
    """Keeps credentials out of errors, on the workers too."""

    def __init__(self, location: Location, read_only: bool) -> None:
        files, path = location.open()
        # On Zarr's own event loop, a file system would never close its connections.
        files = AsyncFileSystemWrapper(files, asynchronous=True)
        super().__init__(FsspecStore(files, read_only=read_only, path=path))
        self.location, self._objects = location, Objects(location)

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteStore, (self.location, self.read_only)

    def _with_store(self, store: Store) -> "_RemoteStore":
        return self.with_read_only(store.read_only)

    def with_read_only(self, read_only: bool = False) -> "_RemoteStore":
        return _RemoteStore(self.location, read_only)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        with self.location.reporting_errors():
            return await self._store.get(key, prototype, byte_range)

    async def set(self, key: str, value: Any) -> None:
        with self.location.reporting_errors():
            self._objects.make_room_for(key)
            await self._store.set(key, value)

    async def set_if_not_exists(self, key: str, value: Any) -> None:
        await Store.set_if_not_exists(self, key, value)  # by way of `set`
