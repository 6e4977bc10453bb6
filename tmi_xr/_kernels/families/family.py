"""The model's distributions, in float64."""

import numpy as np
from scipy.special import log_softmax

from tmi_xr._kernels.arrays import Array


def log_model(intensive: Array, extensive: Array, offset: Array, family: str) -> Array:
    """Return ln q for λ of shape (..., K): equation 1, or B2 for the Poisson family.

    `offset` is the energy that known components add to each state.
    """
    logits = -(intensive @ extensive + offset)
    return logits if family == "poisson" else log_softmax(logits, axis=-1)


def model_values(intensive: Array, extensive: Array, offset: Array, family: str) -> Array:
    """Return q for λ of shape (..., K)."""
    return np.exp(log_model(intensive, extensive, offset, family))
