"""Results as Datasets: their described variables, and the user's coords beside those."""

from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array
from tmi_xr._schema.names import coords_over


def described(*dims: Hashable, **variables: tuple[ArrayLike, str]) -> dict[str, xr.Variable]:
    """Make a variable of each (values, long name), over as many of `dims` as the values have."""
    return {
        name: xr.Variable(dims[: np.ndim(values)], values, {"long_name": text})
        for name, (values, text) in variables.items()
    }


def with_coords(
    result: xr.Dataset, coords: Mapping[Hashable, xr.Variable], prefix: str, *reserved: str
) -> xr.Dataset:
    """Add a user's coords. One whose name is taken, or `reserved`, gets the prefix."""
    for name, coord in coords.items():
        while name in result.variables or name in reserved:
            name = f"{prefix}_{name}"
        result = result.assign_coords({name: coord})
    return result


def ranks(count: int) -> Array:
    return np.arange(1, count + 1)


def at_places(
    source: xr.DataArray, dims: tuple[Hashable, ...], places: Array, prefix: str = ""
) -> tuple[xr.Variable, dict[Hashable, xr.Variable]]:
    """Return the labels of a first dim at some positions, and its other coords under a prefix."""
    coords = coords_over(source, source.dims[0])
    labels = xr.Variable(dims, coords.pop(source.dims[0]).values[places])
    return labels, {
        f"{prefix}{name}": xr.Variable(dims, coord.values[places], coord.attrs)
        for name, coord in coords.items()
    }


def neighbours(
    asked: xr.DataArray, source: xr.DataArray, places: Array, **variables: tuple[ArrayLike, str]
) -> xr.Dataset:
    """List the rows of `source` at these places, by rank, for each row that was `asked` for."""
    dim = str(asked.dims[0])
    labels, theirs = at_places(source, (dim, "rank"), places, "neighbor_")
    own = coords_over(asked, dim)
    axes = {dim: own.pop(dim), "rank": ranks(places.shape[1])}
    result = xr.Dataset({"neighbor": labels, **described(dim, "rank", **variables)}, axes)
    return with_coords(with_coords(result, theirs, "neighbor"), own, dim)
