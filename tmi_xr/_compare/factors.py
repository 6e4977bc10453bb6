"""Noise that many states share, and the part of their changes that it explains by chance.

States rise and fall together from sample to sample. Two groups differ by chance along those
factors, and taking that difference away leaves smaller errors (Wang, Zhao, Hastie and Owen 2017).
But a real change often lies along a factor too, so no more is taken away than chance could give.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from tmi_xr._arrays import Array
from tmi_xr._compare.least_squares import Design

_MOST_FACTORS = 10  # real tables have few more that a hundred samples can show
_OBSERVATIONS_EACH, _STATES_EACH = 5, 15  # for each factor, so that its loadings are known well
_HUBER, _ROUNDS = 1.345, 10  # the usual bound on residuals, and enough reweightings to settle


def with_factors(design: Design, values: Array, freedom: float) -> tuple[Design, Array]:
    """Put the principal components of the residuals first among the columns, and return them too.

    They have unit variance and are orthogonal to the other columns, so they change no contrast.
    """
    roots, n_free = np.sqrt(design.weights)[:, None], design.residual_freedom
    left = roots * design.unexplained(values)
    norms = np.linalg.norm(left, axis=0)
    left = left[:, varying := norms > 1e-9] / norms[varying]
    most = min(_MOST_FACTORS, int(freedom / _OBSERVATIONS_EACH), left.shape[1] // _STATES_EACH)
    if not most:
        return design, left[:, :0]
    scores, singular, _ = svds(left, most, rng=0)
    # Independent states give values up to the edge of Marchenko and Pastur's law.
    scores = scores[:, singular > 1 + np.sqrt(left.shape[1] / n_free)] * np.sqrt(n_free) / roots
    columns = sparse.hstack([sparse.csr_array(scores), design.columns], format="csr")
    return replace(design, columns=columns), scores


def chance_part(
    change: Array, variance: Array, loadings: Array, freedom: float
) -> tuple[Array, Array]:
    """Return what chance shifts of the factors add to each change, and the variance without that.

    `variance` is each state's own, and `loadings` are the changes for a shift of one standard
    error. The shifts come from a robust regression over the states, since some truly change.
    """
    errors, weights = np.sqrt(variance), np.ones(len(change))
    x, z = np.column_stack([loadings, weights]) / errors[:, None], change / errors
    for _ in range(_ROUNDS):
        covariance = np.linalg.pinv(x.T * weights @ x)
        fitted = covariance @ (x.T * weights @ z)
        weights = _HUBER / np.maximum(np.abs(z - x @ fitted), _HUBER)
    share = 1 / np.maximum(fitted[:-1] ** 2, 1)  # chance gives a shift a mean square of 1
    shifts = share * fitted[:-1]
    # The loadings and the shifts are estimates too.
    of_loadings, used = variance * (shifts @ shifts) / freedom, loadings * share
    of_shifts = np.sum(used @ covariance[:-1, :-1] * used, axis=1)
    return loadings @ shifts, variance + loadings**2 @ (1 - share) + of_loadings + of_shifts
