"""The samples' weights, and the ridge that goes with them."""

from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._model import Family
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.data import with_labels

RULES = ("total", "equal")
_RIDGE_IN_COUNTS = 3.0
_LEAST_DEPTH_OF_FRACTIONS = 1e4


def sample_weights(weights: Any, samples: Samples, family: Family) -> Array:
    """Return w for a rule, a sample coord's name or a DataArray."""
    is_rule = isinstance(weights, str) and weights in RULES
    if not family.normalised:
        if not is_rule:
            raise InputError(
                f"The {family.name.title()} family gives every sample the weight 1: omit weights=."
            )
        return np.ones_like(samples.totals)
    if is_rule:
        return samples.totals if weights == "total" else np.ones_like(samples.totals)
    if isinstance(weights, str):
        if weights not in samples.points:
            raise InputError(
                f"weights={weights!r} is not 'total', 'equal' or a sample coord. The coords are "
                f"{name_some(list(samples.points.coords), 20)}."
            )
        weights = samples.points[weights]
    if not isinstance(weights, xr.DataArray) or weights.dims != ("sample",):
        raise InputError(
            "weights must be 'total', 'equal', the name of a sample coord, or a DataArray over "
            "'sample', such as xr.DataArray(values, dims='sample')."
        )
    return _by_label(weights, samples)


def _by_label(weights: xr.DataArray, samples: Samples) -> Array:
    labels = samples.labels
    if weights.dtype.kind not in "biuf":
        raise InputError(f"weights must be numbers, not {weights.dtype}. Use .astype(float).")
    if "sample" not in weights.coords:
        if weights.size != samples.table.shape[0]:
            raise InputError(
                f"There are {weights.size:,} weights for {samples.table.shape[0]:,} samples. "
                "Give one for each, or label them."
            )
        values = weights.values[samples.rows].astype(np.float64)
    else:
        values = with_labels(weights, "sample").to_series().reindex(labels).to_numpy(np.float64)
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise InputError(
            f"These samples lack a positive, finite weight: {name_some(labels[bad])}. "
            "Give them one, or leave them out with .drop_sel(sample=...)."
        )
    return values


def usual_depth(samples: Samples) -> float:
    """Return how many counts lie behind a sample. Other values are judged by their smallest."""
    survey, added = samples.survey, samples.reading.pseudocount
    if survey.whole and added.is_integer():
        return samples.totals.mean()
    has_zero = survey.n_positive < samples.width
    smallest = np.where(has_zero & (added > 0), 0, survey.smallest) + added
    with np.errstate(over="ignore"):
        return max(np.median(samples.totals / smallest), _LEAST_DEPTH_OF_FRACTIONS)


def automatic_ridge(samples: Samples, mean_weight: float, n_components: int) -> float:
    """Return the ridge that weighs as much as three counts do.

    With more components than a sample has counts, λ could copy any sample. The ridge then grows
    as √K, which holds the prior's spread of a logit, √K/ridge, where it was.
    """
    depth = usual_depth(samples)
    return float(_RIDGE_IN_COUNTS * mean_weight / depth * np.sqrt(max(1, n_components / depth)))
