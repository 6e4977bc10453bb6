"""`xr.open_dataset(store, engine="tmi")`."""

import os
from collections.abc import Iterable

import xarray as xr
from xarray.backends import BackendEntrypoint
from xarray.core import indexing

from tmi_xr._store import StorageOptions, open_store
from tmi_xr._store.layout import MANIFEST


class _Unwrapped(xr.Variable):
    """Declines the wrappers that `xr.open_dataset` puts around an engine's arrays.

    They are there to make an array lazy, which this one is, and they would hide its sparse rows.
    """

    __slots__ = ()

    def _set_data(self, data: object) -> None:
        if not isinstance(data, indexing.ExplicitlyIndexed):
            xr.Variable.data.fset(self, data)  # type: ignore[attr-defined]

    data = xr.Variable.data.setter(_set_data)  # type: ignore[attr-defined]


class TmiBackend(BackendEntrypoint):
    """Shows a sparse store as an ordinary lazy variable over `sample` and `state`."""

    description = "Open the stores of tmi_xr, sparse ones included"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "storage_options")

    def open_dataset(  # type: ignore[override]
        self,
        filename_or_obj: str | os.PathLike[str],
        *,
        drop_variables: str | Iterable[str] | None = None,
        storage_options: StorageOptions = None,
    ) -> xr.Dataset:
        ds = open_store(filename_or_obj, storage_options)
        for name, lazy in [(n, v.variable) for n, v in ds.items() if v.chunks]:
            # xarray warns of `chunks=` that cut across these, so they are given only where needed.
            chunks = {dim: sizes[0] for dim, sizes in lazy.chunksizes.items() if len(sizes) > 1}
            ds._variables[name] = _Unwrapped(
                lazy.dims, lazy.data, lazy.attrs, {"preferred_chunks": chunks}
            )
        return ds.drop_vars(drop_variables or [], errors="ignore")

    def guess_can_open(self, filename_or_obj: object) -> bool:
        path = filename_or_obj
        return isinstance(path, str | os.PathLike) and os.path.isfile(os.path.join(path, MANIFEST))
