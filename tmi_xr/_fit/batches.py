"""Lining up batches that hold different kinds of sample.

Adding a shift to the λ of one batch, and taking its effect out of the batch's Y, leaves q alone.
A fit gives every batch the same mean λ, which splits a kind of sample if the batches' make-up
differs. Here the shifts bring mutual nearest neighbours together (Haghverdi et al., 2018).
"""

import numpy as np
import xarray as xr
from scipy.spatial.distance import cdist

from tmi_xr._arrays import Array
from tmi_xr._fit.known import columns_of
from tmi_xr._model.gauge import root
from tmi_xr._model.prior import Moments
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import variable

_MOST_SAMPLES = 1500  # that are compared; more do not place a batch better
_NEIGHBOURS = 15  # as is usual for graphs of cells
_REACHES = [1] * 5 + [3] * 7  # of the pairs that count in each round, over the median's
_CLEAR_GAIN = 1.15  # in mixing; batches of the same make-up gain less, by chance


def aligned(dataset: xr.Dataset) -> xr.Dataset:
    """Return a model whose batches are shifted, if that mixes them clearly better."""
    model, levels = as_model(dataset), np.array([bool(c.level) for c in columns_of(dataset)])
    if not (model.has_learned_prior and levels.any()):
        return dataset
    points, extensive = model.intensive.values, model.extensive.values
    # Chosen by their λ, so that the order of the samples has no say.
    some = np.argsort(points[:, 0])[:: 1 + len(points) // _MOST_SAMPLES]
    known = (dataset["known_intensive"] - dataset["known_mean"]).values[some] * levels
    batch = np.unique(known, axis=0, return_inverse=True)[1].ravel()
    others = batch[:, None] != batch
    if not others.any():
        return dataset
    metric = root(Moments.of(extensive.T, model.mean_profile).spread(len(extensive), centred=True))

    def distances(shift: Array) -> Array:
        placed = (points[some] + known @ shift) @ metric
        return cdist(placed, placed, "sqeuclidean")

    def mixing(shift: Array) -> float:
        return float(others[_nearest(distances(shift))].mean())

    # It starts where the batches' effects look the least like the components.
    weights = np.sqrt(dataset["fit_information"].values)
    both = model.family.centred(
        np.vstack([extensive, model.known_extensive]), weights / weights.sum()
    )
    own, effects = np.split((both * np.sqrt(weights)).T, [len(extensive)], axis=1)
    shift = np.linalg.lstsq(own, effects)[0].T * levels[:, None]
    for reach in _REACHES:
        between = np.where(others, distances(shift), np.inf)
        mutual = (near := _nearest(between) & others) & near.T
        # Kinds that the other batch lacks have mutual neighbours too, but distant ones.
        first, second = np.nonzero(mutual & (between <= reach * np.median(between[mutual])))
        apart = known[first] - known[second]
        gaps = points[some[first]] - points[some[second]] + apart @ shift
        shift -= np.linalg.lstsq(apart, gaps, rcond=1e-6)[0]
    return shifted(dataset, shift) if mixing(shift) > _CLEAR_GAIN * mixing(0 * shift) else dataset


def _nearest(distances: Array) -> Array:
    """Mark the least few in each row."""
    count = min(_NEIGHBOURS, len(distances) // 4)
    return distances <= np.partition(distances, count, axis=1)[:, count, None]


def shifted(model: xr.Dataset, shift: Array) -> xr.Dataset:
    """Add (known λ − their mean)·shift to λ. `known_shift` keeps the sum, as the prior's mean."""
    mean, effect = model["known_mean"].values, shift @ as_model(model).extensive.values
    effect[0] -= mean @ effect  # the baseline takes the part that all samples share
    moved = xr.dot(
        model["known_intensive"] - mean,
        xr.DataArray(shift, dims=("known", "component")),
        dim="known",
    )
    whole = shift + np.asarray(model.get("known_shift", 0))
    return model.assign(
        intensive=model["intensive"].copy(data=(model["intensive"] + moved).values),
        known_extensive=model["known_extensive"].copy(
            data=model["known_extensive"].values - effect
        ),
        known_shift=variable("known_shift", ("known", "component"), whole),
    )


def unshifted(model: xr.Dataset) -> xr.Dataset:
    """Return the same q, with λ about the prior's mean, as the fit had them."""
    if "known_shift" not in model:
        return model
    return shifted(model, -model["known_shift"].values).drop_vars("known_shift")
