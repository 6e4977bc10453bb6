"""Taking the array out of a table without loading it."""

from typing import Any

import xarray as xr

_CHUNK_CELLS = 2**22  # 32 MB, so that every thread can hold a few chunks


def values_of(data: xr.DataArray) -> Any:
    """Return the values as a NumPy or Dask array.

    `data.data` would load all of a variable that was opened without `chunks=`.
    """
    variable = data.variable
    if variable.chunks is not None or variable._in_memory or not variable.ndim:
        return variable.data
    # Whole rows, cut where the store cuts them, so that no stored chunk is read twice.
    along = "sample" if "sample" in variable.dims else variable.dims[0]
    rows = max(1, _CHUNK_CELLS * variable.sizes[along] // max(1, variable.size))
    stored = variable.encoding.get("preferred_chunks", {}).get(along, 1)
    if stored <= 8 * rows:
        rows = max(1, rows // stored) * stored
    return variable.chunk({dim: rows if dim == along else -1 for dim in variable.dims}).data
