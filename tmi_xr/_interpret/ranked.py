"""Results that list labels by rank, with the coords that those labels have."""

from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._schema.names import coords_over


def ranks(count: int) -> Array:
    return np.arange(1, count + 1)


def coords_at(
    source: xr.DataArray, dim: str, dims: tuple[str, ...], places: Array
) -> dict[Hashable, xr.Variable]:
    """Return the coords along `dim`, but for its labels, at an array of positions over `dims`."""
    coords = coords_over(source, dim).items()
    return {name: xr.Variable(dims, c.values[places], c.attrs) for name, c in coords if name != dim}


def with_coords(
    result: xr.Dataset, coords: Mapping[Hashable, xr.Variable], prefix: str, *reserved: str
) -> xr.Dataset:
    """Add a user's coords. One whose name is taken, or `reserved`, gets the prefix."""
    for name, coord in coords.items():
        while name in result.variables or name in reserved:
            name = f"{prefix}_{name}"
        result = result.assign_coords({name: coord})
    return result
