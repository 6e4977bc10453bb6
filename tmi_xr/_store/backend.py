"""`xr.open_dataset(store, engine="tmi")`."""

import os
from collections.abc import Iterable
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint

from tmi_xr._store.layout import MANIFEST
from tmi_xr._store.location import StorageOptions


class TmiBackend(BackendEntrypoint):
    """Shows a sparse store as an ordinary lazy variable over `sample` and `state`."""

    description = "Open the stores of tmi_xr, sparse ones included"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "storage_options")

    def open_dataset(  # type: ignore[override]
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        storage_options: StorageOptions = None,
    ) -> xr.Dataset:
        from tmi_xr._store.opening import open_dataset

        ds = open_dataset(filename_or_obj, storage_options, chunked=False)
        return ds.drop_vars(drop_variables or [], errors="ignore")

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        named = isinstance(filename_or_obj, str | os.PathLike)
        return named and os.path.isfile(os.path.join(filename_or_obj, MANIFEST))
