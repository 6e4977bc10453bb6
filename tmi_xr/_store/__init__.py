"""Opening Zarr stores, and writing every output. docs/stores.md has the layout.

Zarr is slow to import, so the modules that need it are imported on first use.
"""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from tmi_xr._arrays import Rows
from tmi_xr._store.layout import is_store
from tmi_xr._store.location import Location, Place, StorageOptions, location_of, without_logins
from tmi_xr._store.outputs import check_writable, note_input

__all__ = [
    "Location",
    "StorageOptions",
    "check_writable",
    "is_store",
    "location_of",
    "note_input",
    "open_store",
    "save",
    "without_logins",
    "write_sparse",
]


def open_store(path: Place, storage_options: StorageOptions = None) -> xr.Dataset:
    """Open any Zarr store, by path or fsspec URL. Tables are lazy, and coords are loaded."""
    from tmi_xr._store.opening import open_dataset

    return open_dataset(path, storage_options)


def save(
    obj: xr.Dataset | xr.DataArray,
    store: Place,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Write any table or result."""
    from tmi_xr._store.writing import write_object

    write_object(obj, location_of(store, storage_options).resolved(), overwrite)


def write_sparse(
    store: Place, blocks: Iterable[Rows], coords: xr.Dataset, *, overwrite: bool
) -> None:
    """Write consecutive blocks of rows as `observed`, holding one at a time."""
    from tmi_xr._store.writing import write_object

    # A placeholder that takes no memory.
    zeros = np.broadcast_to(0, (coords.sizes["sample"], coords.sizes["state"]))
    ds = coords.assign(observed=(("sample", "state"), zeros))
    write_object(ds, location_of(store).resolved(), overwrite, blocks)
