"""The metric and its volume element, at the samples or at any points."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.points import map_points
from tmi_xr._geometry.dynamics import Dynamics, rates_on
from tmi_xr._geometry.fisher import Fisher, independent_directions
from tmi_xr._geometry.friction import Friction
from tmi_xr._schema.model import Model
from tmi_xr._schema.names import coords_over


def _tensor(model: Model, dynamics: Dynamics | None) -> Fisher | Friction:
    if dynamics is None:
        return Fisher(model.manifold)
    return Friction(model.manifold, rates_on(model, dynamics))


def metric(model: Model, at: xr.DataArray | None, dynamics: Dynamics | None) -> xr.DataArray:
    points, tensor = model.points(at), _tensor(model, dynamics)
    components = model.extensive["component"].values
    values = map_points(tensor.metric, points.data, (components.size,) * 2, tensor.cost)
    return xr.DataArray(
        values,
        dims=(*points.dims[:-1], "component_i", "component_j"),
        coords=point_coords(points) | {"component_i": components, "component_j": components},
        name="metric",
        attrs={"long_name": "Fisher metric" if dynamics is None else "friction tensor"},
    )


def log_volume_element(
    model: Model, at: xr.DataArray | None, dynamics: Dynamics | None
) -> xr.DataArray:
    points, tensor = model.points(at), _tensor(model, dynamics)
    basis, _ = independent_directions(model.extensive.values, model.family)
    function = tensor.log_volume if len(basis) == points.shape[-1] else _no_volume
    return xr.DataArray(
        map_points(function, points.data, (), tensor.cost),
        dims=points.dims[:-1],
        coords=point_coords(points),
        name="log_volume_element",
        attrs={"long_name": "½ ln det g"},
    )


def _no_volume(points: Array) -> Array:
    """With dependent components det g is 0, where rounding would give noise."""
    return np.full(len(points), -np.inf)


def point_coords(points: xr.DataArray) -> dict[Hashable, xr.Variable]:
    """Return the coords that describe the points, those of one selected sample too."""
    scalars = {
        # Selecting gives a label a fixed-width type, of which Zarr warns.
        name: coord.variable.compute().astype(object if coord.dtype.kind == "U" else coord.dtype)
        for name, coord in points.coords.items()
        if not coord.ndim
    }
    return scalars | coords_over(points, *points.dims[:-1])
