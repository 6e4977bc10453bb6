"""Results that list labels by rank, with the coords that those labels have."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._schema.names import coords_over


def ranks(count: int) -> Array:
    return np.arange(1, count + 1)


def coords_at(
    source: xr.DataArray, dim: str, dims: tuple[str, ...], places: Array
) -> dict[Any, Any]:
    """Return the coords along `dim`, but for its labels, at an array of positions over `dims`."""
    coords = coords_over(source, dim).items()
    return {
        name: (dims, coord.values[places], coord.attrs) for name, coord in coords if name != dim
    }


def with_coords(result: xr.Dataset, coords: Mapping[Any, Any], prefix: str) -> xr.Dataset:
    """Add a user's coords. One whose name is taken gets the prefix."""
    for name, coord in coords.items():
        result = result.assign_coords({_free(name, prefix, result.variables): coord})
    return result


def _free(name: Hashable, prefix: str, taken: Collection[Hashable]) -> Hashable:
    return _free(f"{prefix}_{name}", prefix, taken) if name in taken else name
