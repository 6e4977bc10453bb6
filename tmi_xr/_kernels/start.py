"""A first guess: the log of the mean profile c, and the leading modes of ln(1 + x/c)·√c."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._kernels.counts import Counts
from tmi_xr._kernels.gauge import balancing


class Contrast(NamedTuple):
    """Some rows of A = ln(1 + x/c)·√c, as sparse as the data, and their share of the weight."""

    matrix: Rows
    share: Array


def contrast(counts: Counts, totals: Array, profile: Array) -> Contrast:
    rows, root = counts.rows, np.sqrt(profile)
    if sparse.issparse(rows):
        ratio = rows.data / np.repeat(totals, np.diff(rows.indptr)) / profile[rows.indices]
        values = np.log1p(ratio) * root[rows.indices]
        matrix = sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)
    else:
        matrix = rows / totals[:, None]
        matrix /= profile
        np.log1p(matrix, out=matrix)
        matrix *= root
    return Contrast(matrix, counts.scale * totals)


def weighted_product(counts: Counts, totals: Array, scores: Array, profile: Array) -> Array:
    """Return Aᵀ·W·scores, with the weights W."""
    matrix, share = contrast(counts, totals, profile)
    return matrix.T @ (share[:, None] * scores)


def covariance_product(
    counts: Counts, totals: Array, profile: Array, mean: Array, basis: Array
) -> Array:
    """Return Aᵀ·W·(A − mean)·basis."""
    matrix, share = contrast(counts, totals, profile)
    return matrix.T @ (share[:, None] * (matrix @ basis - mean @ basis))


def scores_of(counts: Counts, totals: Array, profile: Array, mean: Array, basis: Array) -> Array:
    """Return (A − mean)·basis."""
    return contrast(counts, totals, profile).matrix @ basis - mean @ basis


def leading_part(
    intensive: Array, extensive: Array, share: Array, profile: Array, size: int, family: str
) -> tuple[Array, Array]:
    """Return the `size` components of λY that matter most, judged where the data have mass."""
    seen = extensive if family == "poisson" else extensive - (extensive @ profile)[:, None]
    change = balancing((intensive.T * share) @ intensive, (seen * profile) @ seen.T)
    return intensive @ change[:, :size], np.linalg.solve(change, extensive)[:size]


def new_directions(guess: Array, present: Array, state_mass: Array, count: int) -> Array:
    """Return the `count` strongest directions in the rows of `guess` that `present` lacks."""
    root = np.sqrt(state_mass)
    overlap = np.linalg.lstsq((present * root).T, (guess * root).T, rcond=None)[0]
    rest = guess - overlap.T @ present
    return np.linalg.svd(rest * root, full_matrices=False)[0][:, :count].T @ rest
