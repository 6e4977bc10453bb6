"""A prior as a model stores it: as matrices that a change of gauge multiplies as it does Y."""

import numpy as np
import xarray as xr
from scipy.linalg import polar

from tmi_xr._arrays import Array
from tmi_xr._model.gauge import root
from tmi_xr._model.prior import KNOWN_SHARE, USUAL_RIDGE, Penalty, Prior, Ridge


def prior_variables(
    prior: Prior, change: Array, back: Array
) -> dict[str, tuple[tuple[str, ...], Array]]:
    """Return the dims and values of a prior's variables, after λ → λ·change and Y → back·Y."""
    dims = "component", "ridge_axis"
    if isinstance(prior, Ridge):
        return {"ridge_factor": (dims, np.sqrt(prior.strength) * back)}
    base, slope = (back @ _symmetric_root(part) for part in prior.on_samples)
    of_states = [back @ np.linalg.inv(_symmetric_root(part)) for part in prior.on_free_states]
    return {
        "ridge_factor": (dims, base),
        "prior_factor": (("prior_term", *dims), np.stack([slope, *of_states])),
    }


def _symmetric_root(matrix: Array) -> Array:
    """Of all roots, this one does not jump when the matrix changes by rounding."""
    return polar(root(matrix), side="left")[1]


def stored_prior(model: xr.Dataset, size: int) -> Prior:
    """Return a model's prior in its present gauge. One without any has a ridge of 0."""
    weight = float(model["extensive"].attrs.get("tmi_count_weight", 1))
    if "ridge_factor" not in model:
        return Ridge.of(size, 0.0, weight)
    factor = model["ridge_factor"].transpose("component", ...).values
    base, none = factor @ factor.T, np.zeros((size, size))
    if "prior_factor" not in model:
        ridge = float(model.attrs.get("ridge", 0))
        on_states = Penalty(ridge**2 * np.linalg.pinv(base, hermitian=True), none)
        return Prior(Penalty(base, none), on_states, KNOWN_SHARE * ridge, weight)
    slope, *others = model["prior_factor"].transpose("prior_term", "component", ...).values
    inverses = [np.linalg.pinv(each, rcond=0) for each in others]
    on_states = Penalty(*(inverse.T @ inverse for inverse in inverses))
    return Prior(
        Penalty(base, slope @ slope.T), on_states, KNOWN_SHARE * USUAL_RIDGE * weight, weight
    )
