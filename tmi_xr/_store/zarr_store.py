"""A location as a store of Zarr's."""

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from tmi_xr._store.location import Location
from tmi_xr._store.objects import make_parent


def zarr_store(location: Location, *, read_only: bool = True) -> Store:
    if location.is_url:
        return _RemoteStore(location, read_only)
    return LocalStore(location.address, read_only=read_only)


class _RemoteStore(WrapperStore[Store]):
    """Keeps credentials out of errors, on the workers too."""

    def __init__(self, location: Location, read_only: bool) -> None:
        self.location, (self._files, self._root) = location, location.open()
        # On Zarr's own event loop, a file system would never close its connections.
        files = AsyncFileSystemWrapper(self._files, asynchronous=True)
        super().__init__(FsspecStore(files, read_only=read_only, path=self._root))

    def __reduce__(self) -> tuple[type, tuple[Location, bool]]:
        return _RemoteStore, (self.location, self.read_only)

    def _with_store(self, store: Store) -> "_RemoteStore":
        return self.with_read_only(store.read_only)

    def with_read_only(self, read_only: bool = False) -> "_RemoteStore":
        return _RemoteStore(self.location, read_only)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        with self.location.reporting_errors():
            return await self._store.get(key, prototype, byte_range)

    async def set(self, key: str, value: Buffer) -> None:
        with self.location.reporting_errors():
            make_parent(self._files, f"{self._root}/{key}")
            await self._store.set(key, value)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        await Store.set_if_not_exists(self, key, value)  # by way of `set`
