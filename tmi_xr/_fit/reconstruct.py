"""The distributions that a model predicts."""

import xarray as xr

from tmi_xr._blocks.points import map_points
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import coords_over

_COST_OF_A_KEPT_CELL = 16  # makes chunks of 32 MB


def reconstruct(obj: xr.Dataset | xr.DataArray, at: xr.DataArray | None) -> xr.DataArray:
    model = as_model(obj)
    labelled = model.points(at)
    points, manifold = model.own_factors() if at is None else (labelled.variable, model.manifold)
    n_states = len(model.states)
    cost = _COST_OF_A_KEPT_CELL * n_states
    values = map_points(manifold.values, points.chunk().data, (n_states,), cost)
    coords = {
        name: coord.variable
        for name, coord in labelled.coords.items()
        if "component" not in coord.dims
    }
    return xr.DataArray(
        values,
        {**coords, **coords_over(model.extensive, "state")},
        (*labelled.dims[:-1], "state"),
        name="fitted",
        attrs={"long_name": "q"},
    )
