"""States that lie on a grid, as the pixels of an image do."""

from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some

_LEAST_FILLED = 0.25  # a filter may have taken some pixels out
_HORIZONTAL = ("x", "col", "column")  # names of the coord that runs across an image


def state_positions(states: xr.DataArray, coords: object) -> Array:
    """Return the named coords of the states, as an array of shape (d, number of coords)."""
    names = list(coords) if isinstance(coords, list | tuple) else [coords]
    choices = _numeric_coords(states)
    if not names or not all(isinstance(name, str) and name in choices for name in names):
        raise InputError(
            f"coords= must name numeric coords along 'state', but it is {name_some(names)}. The "
            f"choices are: {name_some(choices, 20) or 'none'}. Add one with "
            ".assign_coords(x=('state', values))."
        )
    positions = np.stack([states[name].values for name in names], axis=1).astype(np.float64)
    if (bad := ~np.isfinite(positions).all(axis=1)).any():
        raise InputError(
            f"These states have NaN or infinite coords: {name_some(states['state'].values[bad])}. "
            "Fill those in, or leave the states out."
        )
    return positions


def grid_cells(positions: Array) -> Array | None:
    """Return the whole-number cell of each position, or None if they do not make a grid."""
    columns, size = [], 1.0
    for values in positions.T:
        ticks, cells = np.unique(values, return_inverse=True)
        gaps = np.diff(ticks)
        if gaps.size and not np.allclose(gaps, gaps.mean(), rtol=1e-3, atol=0):
            return None
        columns.append(cells)
        size *= ticks.size
    cells = np.stack(columns, axis=1)
    distinct = len(np.unique(cells, axis=0)) == len(cells)
    return cells if distinct and len(cells) >= _LEAST_FILLED * size else None


def image_coords(states: xr.DataArray) -> list[Hashable] | None:
    """Return the vertical and horizontal coord, if just one pair of coords makes a grid."""
    names = [
        name
        for name in _numeric_coords(states)
        if 1 < np.unique(states[name].values).size < states.size
        and np.isfinite(states[name].values).all()
    ]
    pairs = [
        sorted(pair, key=lambda name: str(name).lower() in _HORIZONTAL)
        for pair in combinations(names, 2)
        if grid_cells(np.stack([states[name].values for name in pair], 1) * 1.0) is not None
    ]
    return pairs[0] if len(pairs) == 1 else None


def _numeric_coords(states: xr.DataArray) -> Sequence[Hashable]:
    return [
        name
        for name, coord in states.coords.items()
        if coord.dims == ("state",) and coord.dtype.kind in "iuf"
    ]
