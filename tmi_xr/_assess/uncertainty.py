"""How far counting noise moves each sample's λ."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._assess.overdispersion import caution
from tmi_xr._blocks.points import map_points
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._geometry.fisher import Fisher, SecondMoments
from tmi_xr._model import Manifold, Overdispersed
from tmi_xr._model.missing import Missing
from tmi_xr._model.prior import Prior
from tmi_xr._samples.missing import missing_of
from tmi_xr._schema.arguments import non_negative
from tmi_xr._schema.model import Model, as_model

Depth = float | str | xr.DataArray  # counts behind each sample, or a sample coord's name
_UNRECORDED = "This model does not record how many counts its samples had."


def standard_error(
    obj: xr.Dataset | xr.DataArray, depth: Depth | None, missing: xr.DataArray | None
) -> xr.DataArray:
    model = as_model(obj)
    points, manifold = model.own_factors()
    counts = _counted_depth(model) if depth is None else _given_depth(model, depth)
    totals, weight = (np.asarray(model.dataset.get(n, counts)) for n in ("fit_total", "fit_weight"))
    if model.family.normalised:
        # With a weight w other than the depth n, the ridge is worth n/w times as much.
        of_metric, of_ridge = counts, counts / weight
    elif depth is None or "fit_total" in model.dataset:
        # Its metric holds the depth already, unless the table was not in counts.
        of_metric = of_ridge = counts / totals
    else:
        raise InputError(f"{_UNRECORDED} Leave depth= out.")
    if warning := caution(model.dataset, None if depth is None else counts):
        warn(f"These errors are too small. {warning}")
    shape, gaps = points.shape[:-1], _gaps(model, missing)
    places = np.arange(math.prod(shape)).reshape(shape)
    inflation = model.likelihood.inflation(totals, len(model.states))
    information = model.family.mass(weight, totals) / inflation
    parts = of_metric, of_ridge, information, places
    factors = [np.broadcast_to(part, shape)[..., None] for part in parts]
    manifold = replace(manifold, family=model.likelihood)
    values = map_points(
        partial(_errors, manifold=manifold, prior=model.prior, gaps=gaps),
        np.concatenate([points.values, *factors], axis=-1),
        (model.prior.n_free,),
        Fisher(manifold).cost,
    )
    if model.has_learned_prior:
        values = values * np.sqrt(1 + _leverage(model, information))[..., None]
    result = model.intensive.copy(data=values).drop_encoding().rename("standard_error")
    result.attrs = {"long_name": "standard error of λ"}
    return result


def _errors(rows: Array, manifold: Manifold, prior: Prior, gaps: Missing | None) -> Array:
    """Return √diag (I + P)⁻¹, with Fisher's information I and the prior's precision P.

    A row is λ, known λ, how many times q its counts are, how many times the prior's base and its
    slope count, and its place in `gaps`.
    """
    k, points, (depth, of_base, of_slope, places) = prior.n_free, rows[:, :-4], rows[:, -4:].T
    if gaps or manifold.family.dispersion:
        own_gaps = gaps and gaps.take(places.astype(int))
        information = _information(manifold, points, depth, own_gaps, k)
    else:
        information = depth[:, None, None] * Fisher(manifold).metric(points)[:, :k, :k]
    information += of_base[:, None, None] * prior.on_samples.precisions(of_slope)
    size = np.sqrt(np.maximum(np.einsum("nkk->nk", information), 0))
    size[size == 0] = 1
    values, vectors = np.linalg.eigh(information / size[:, :, None] / size[:, None, :])
    # A λ that takes part in a direction which neither data nor ridge pin down could be anything.
    flat = values < 1e-13
    loose = ((vectors**2 > 1e-10) & flat[:, None, :]).any(axis=2)
    variance = np.einsum("nkj,nj->nk", vectors**2, 1 / np.where(flat, np.inf, values))
    return np.where(loose, np.inf, np.sqrt(variance) / size)


def _information(
    manifold: Manifold, points: Array, depth: Array, gaps: Missing | None, n_free: int
) -> Array:
    """Return Σₐ Iₐ·δY·δYᵀ, where Iₐ is the information about one cell's logit."""
    family, free = manifold.family, manifold.family.centred(manifold.extensive[:n_free])
    moments, parts, done = SecondMoments(free), [], 0
    for tile in Manifold(manifold.extensive, manifold.offset, family.plain).tiles(points, gaps):
        q = tile.values
        own, done = depth[done : done + len(q)], done + len(q)
        cells = (
            family.information(q, own) if isinstance(family, Overdispersed) else own[:, None] * q
        )
        mean = family.normalised * q @ free.T
        cross = mean[:, :, None] * (cells @ free.T - cells.sum(axis=1)[:, None] * mean / 2)[:, None]
        parts.append(moments(cells) - cross - cross.swapaxes(1, 2))
    return np.concatenate(parts)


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


def _counted_depth(model: Model) -> Array:
    if "fit_total" not in model.dataset:
        if model.family.normalised:
            raise InputError(f"{_UNRECORDED} Pass it as depth=.")
        return np.ones(())
    if not model.holds_counts:
        raise InputError(
            "The model was fitted to values that are not counts, so their noise is unknown. Pass "
            "the number of counts behind each sample as depth=: a number, or a sample coord's name."
        )
    return model.dataset["fit_total"].values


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
