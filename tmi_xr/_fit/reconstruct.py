"""The distributions that a model predicts."""

import numpy as np
import xarray as xr

from tmi_xr._blocks.points import map_points
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.families import Manifold
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over

_COST_OF_A_KEPT_CELL = 16  # makes chunks of 32 MB


def own_factors(model: Model) -> tuple[xr.DataArray, Array, Array]:
    """Return λ, Y and the offset with which each of a model's samples has its own covariates."""
    ds, points = model.dataset, model.intensive
    if "known_intensive" not in ds:
        return points, model.extensive.values, model.offset
    known = (ds["known_intensive"] - ds["known_mean"]).transpose(..., "known").variable
    joined = xr.Variable.concat(
        [points.variable, xr.Variable(points.dims, known.data)], "component"
    )
    extensive = np.vstack([model.extensive.values, ds["known_extensive"].transpose("known", ...)])
    return xr.DataArray(joined), extensive, model.offset


def all_factors(model: Model) -> tuple[Array, Array]:
    """Return λ and Y whose product is the whole energy: covariates and baseline included."""
    points, extensive, offset = own_factors(model)
    rows = points.values.reshape(-1, len(extensive))
    if "known_extensive" in model.dataset and "known_intensive" not in model.dataset:
        # The points of a path lie at the mean covariates.
        known = model.dataset["known_extensive"].transpose("known", ...).values
        rows, extensive = np.pad(rows, ((0, 0), (0, len(known)))), np.vstack([extensive, known])
    return np.column_stack([rows, np.ones(len(rows))]), np.vstack([extensive, offset])


def reconstruct(obj: xr.Dataset | xr.DataArray, at: xr.DataArray | None) -> xr.DataArray:
    model = as_model(obj)
    labelled = model.points(at)
    points, extensive, offset = (
        own_factors(model) if at is None else (labelled, model.extensive.values, model.offset)
    )
    n_states = extensive.shape[1]
    values = map_points(
        Manifold(extensive, offset, model.family).values,
        points.variable.chunk().data,
        (n_states,),
        _COST_OF_A_KEPT_CELL * n_states,
    )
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
