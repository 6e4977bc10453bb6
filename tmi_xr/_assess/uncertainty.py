"""How far counting noise moves each sample's λ."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._assess.information import standard_errors
from tmi_xr._assess.overdispersion import caution
from tmi_xr._blocks.points import map_points
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._geometry.fisher import Fisher
from tmi_xr._model.missing import Missing
from tmi_xr._samples.missing import missing_of
from tmi_xr._schema.arguments import non_negative
from tmi_xr._schema.model import Model, as_model

Depth = float | str | xr.DataArray  # counts behind each sample, or a sample coord's name


def standard_error(
    obj: xr.Dataset | xr.DataArray, depth: Depth | None, missing: xr.DataArray | None
) -> xr.DataArray:
    model = as_model(obj)
    points, manifold = model.own_factors()
    counts = _counted_depth(model) if depth is None else _given_depth(model, depth)
    if not model.family.normalised:
        # Its metric holds the depth already, unless the table was not in counts.
        of_metric = of_ridge = 1.0 if depth is None else counts / _stored(model, "fit_total", None)
    else:
        # With a weight w other than the depth n, the ridge is worth n/w times as much.
        of_metric, of_ridge = counts, counts / _stored(model, "fit_weight", counts)
    if warning := caution(model.dataset, None if depth is None else counts):
        warn(f"These errors are too small. {warning}")
    shape, gaps = points.shape[:-1], _gaps(model, missing)
    places = np.arange(math.prod(shape)).reshape(shape)
    totals = np.asarray(_stored(model, "fit_total", counts), float)
    mass = model.family.mass(np.asarray(_stored(model, "fit_weight", counts)), totals)
    information = mass / model.likelihood.inflation(totals, len(model.states))
    parts = of_metric, of_ridge, information, places
    factors = [np.broadcast_to(part, shape)[..., None] for part in parts]
    manifold = replace(manifold, family=model.likelihood)
    values = map_points(
        partial(standard_errors, manifold=manifold, prior=model.prior, gaps=gaps),
        np.concatenate([points.values, *factors], axis=-1),
        (model.prior.n_free,),
        Fisher(manifold).cost,
    )
    if model.has_learned_prior:
        values = values * np.sqrt(1 + _leverage(model, information))[..., None]
    result = model.intensive.copy(data=values).drop_encoding().rename("standard_error")
    result.attrs = {"long_name": "standard error of λ"}
    return result


def _leverage(model: Model, information: Array) -> Array:
    """Return the variance that Y's own error adds to each λ, as a share of that from its counts.

    Y is a regression on the samples' λ, whose spread is the prior's, so it errs most far from them.
    """
    prior, points = model.prior, model.intensive.values
    distance = np.sum(points @ prior.on_samples.base * points, axis=-1) / prior.count_weight
    whole = max(float(model.dataset["fit_information"].sum()), np.sum(information, dtype=float))
    return np.minimum(information / whole * (model.dataset.sizes.get("known", 0) + distance), 1)


def _gaps(model: Model, missing: xr.DataArray | None) -> Missing | None:
    if missing is None:
        if model.had_missing_cells:
            warn(
                "These errors suppose that every sample has all states, and some cells were "
                "missing. Pass their mask as missing=, such as missing=data.isnull()."
            )
        return None
    points = model.listed_points()
    if isinstance(missing, str):
        raise InputError("A model holds no NaN. Pass the mask itself: missing=data.isnull().")
    return missing_of(missing, points.indexes[points.dims[0]], model.states)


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
    if not model.holds_counts:
        raise InputError(
            "The model was fitted to values that are not counts, so their noise is unknown. Pass "
            "the number of counts behind each sample as depth=: a number, or a sample coord's name."
        )
    return totals


def _given_depth(model: Model, depth: Depth) -> Array:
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
