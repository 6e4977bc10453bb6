"""How far counting noise moves each sample's λ."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._blocks.points import map_points
from tmi_xr._errors import InputError, name_some
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.fit.scoring import standard_errors
from tmi_xr._kernels.geometry.fisher import Fisher
from tmi_xr._schema.arguments import non_negative
from tmi_xr._schema.model import Model, as_model


def standard_error(obj: xr.Dataset | xr.DataArray, depth: Any) -> xr.DataArray:
    model = as_model(obj)
    points, manifold = model.own_factors()
    counts = _counted_depth(model) if depth is None else _given_depth(model, depth)
    if not model.family.normalised:
        # Its metric holds the depth already, unless the table was not in counts.
        of_metric = of_ridge = 1.0 if depth is None else counts / _stored(model, "fit_total", None)
    else:
        # With a weight w other than the depth n, the ridge is worth n/w times as much.
        of_metric, of_ridge = counts, counts / _stored(model, "fit_weight", counts)
    shape = points.shape[:-1]
    factors = [np.broadcast_to(part, shape)[..., None] for part in (of_metric, of_ridge)]
    fisher = Fisher(manifold)
    values = map_points(
        partial(standard_errors, fisher=fisher, prior=model.prior),
        np.concatenate([points.values, *factors], axis=-1),
        (model.prior.n_free,),
        fisher.cost,
    )
    result = model.intensive.copy(data=values).drop_encoding().rename("standard_error")
    result.attrs = {"long_name": "standard error of λ"}
    return result


def _stored(model: Model, name: str, default: Any) -> Any:
    if name in model.dataset:
        return model.dataset[name].values
    if default is None:
        fix = "Pass it as depth=." if model.family.normalised else "Leave depth= out."
        raise InputError(f"This model does not record how many counts its samples had. {fix}")
    return default


def _counted_depth(model: Model) -> Any:
    if not model.family.normalised and "fit_total" not in model.dataset:
        return 1.0
    totals = _stored(model, "fit_total", None)
    depths, added = model.depths, model.pseudocount * len(model.states)
    assert depths is not None
    # Exactly whole: percentages add up to 100 but for rounding.
    whole = np.abs(depths - np.rint(depths)) <= 1e-9 * added
    if not whole.all() or (totals.size and (depths < 1.5).all()):
        raise InputError(
            "The model was fitted to values that are not counts, so their noise is unknown. Pass "
            "the number of counts behind each sample as depth=: a number, or a sample coord's name."
        )
    return totals


def _given_depth(model: Model, depth: Any) -> Array:
    frame = model.intensive.isel(component=0, drop=True)
    if isinstance(depth, str):
        if depth not in model.dataset.variables:
            raise InputError(
                f"depth={depth!r} is not a coord of the model, which has "
                f"{name_some(list(frame.coords), 20)}."
            )
        depth = model.dataset[depth]
    if not isinstance(depth, xr.DataArray):
        depth = xr.DataArray(non_negative("depth, if not a coord's name or a DataArray,", depth))
    unlabelled = [dim for dim in depth.dims if dim not in depth.indexes]
    if (
        depth.dtype.kind not in "iuf"
        or not set(depth.dims) <= set(frame.dims)
        or any(depth.sizes[dim] != frame.sizes[dim] for dim in unlabelled)
    ):
        raise InputError(f"depth must be numbers over {dict(frame.sizes)}, one for each sample.")
    values = depth.reindex_like(frame).variable.set_dims(frame.sizes).values.astype(np.float64)
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        where = f" for {name_some(frame[frame.dims[0]].values[bad])}" if frame.ndim == 1 else ""
        raise InputError(f"depth is missing or not positive{where}. Give each sample's counts.")
    return values
