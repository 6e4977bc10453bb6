"""The samples' weights, and what one count weighs."""

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._model import Family
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.data import with_labels

Weights = str | xr.DataArray  # a rule, a sample coord's name, or the values
RULES = ("total", "equal")
# Values that are not counts begin as if they had been counted this deeply. Past the second depth,
# their noise would be that of float32.
_FIRST_DEPTH, _MOST_DEPTH = 1e4, 1e8


def sample_weights(weights: Weights, samples: Samples, family: Family) -> Array:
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


def count_weight(samples: Samples, mass: Array) -> tuple[float, float | None]:
    """Return what one count weighs in a usual sample, given each sample's Σ w·x.

    For values that are not counts, this is a first guess, and the second result is the least that
    it can be. A sample with zeros is taken to hold one count in its smallest entry.
    """
    survey, per_unit = samples.survey, mass / samples.totals
    if survey.of_counts:
        return float(np.median(per_unit)), None
    finest, usual = float(np.median(per_unit * survey.smallest)), float(np.median(mass))
    least = max(finest * (np.median(survey.n_positive) < samples.width), usual / _MOST_DEPTH)
    return max(least, usual / _FIRST_DEPTH), least
