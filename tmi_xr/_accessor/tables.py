"""Preparing and saving."""

from os import PathLike

from tmi_xr._accessor.base import Methods
from tmi_xr._io.store import save


class TableMethods(Methods):
    def save(self, store: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Save a table, a model or any other result as a Zarr store, which `tmi_xr.read` opens.

        The write is all or nothing: if it is interrupted, the path holds what it held before.
        A sparse table is stored sparse. Anything else also opens with `xr.open_zarr`.

        Parameters
        ----------
        store
            The folder to write, such as `"model.zarr"`.
        overwrite
            Replace a store that tmi_xr wrote, even the one that this object is read from.
            Nothing else is ever replaced.
        """
        save(self._obj, store, overwrite=overwrite)
