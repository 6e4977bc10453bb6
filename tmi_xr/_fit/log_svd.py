"""A first guess, from the leading modes of a table's logarithm."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._model import Family
from tmi_xr._model.gauge import balancing
from tmi_xr._passes.counts import Counts


class SoftLog(NamedTuple):
    """A = ln(1 + x/c)·√c, with the mean profile c. It is as sparse as the data."""

    profile: Array
    filling: Array | None = None  # of each state's missing cells

    def __call__(self, counts: Counts, totals: Array) -> Rows:
        matrix, missing, filling = self._of_entries(counts, totals), counts.missing, self.filling
        if not missing or filling is None:
            return matrix

        def times(right: Array) -> Array:
            return matrix @ right + missing.times(filling[:, None] * right)

        def transposed(left: Array) -> Array:
            return matrix.T @ left + filling[:, None] * missing.transposed_times(left)

        return LinearOperator(matrix.shape, times, transposed, times, np.float64, transposed)

    def _of_entries(self, counts: Counts, totals: Array) -> Rows:
        rows, profile = counts.rows, self.profile
        if sparse.issparse(rows):
            ratio = rows.data / np.repeat(totals, np.diff(rows.indptr)) / profile[rows.indices]
            values = np.log1p(ratio) * np.sqrt(profile)[rows.indices]
            return sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)
        matrix = rows / totals[:, None]
        matrix /= profile
        np.log1p(matrix, out=matrix)
        matrix *= np.sqrt(profile)
        return matrix


class PlainLog(NamedTuple):
    """A = ln x, for a table without zeros. It has rank K if the model is exact."""

    family: Family

    def __call__(self, counts: Counts, totals: Array) -> Rows:
        values = dense(counts.rows).astype(np.float64) + counts.pseudocount
        return self.family.centred(np.log(values))


def weighted_product(
    counts: Counts, totals: Array, scores: Array, log: SoftLog | PlainLog
) -> Array:
    """Return Aᵀ·W·scores, with the samples' weights W."""
    return log(counts, totals).T @ ((counts.scale * totals)[:, None] * scores)


def covariance_product(
    counts: Counts, totals: Array, log: SoftLog | PlainLog, mean: Array, basis: Array
) -> Array:
    """Return Aᵀ·W·(A − mean)·basis."""
    matrix = log(counts, totals)
    return matrix.T @ ((counts.scale * totals)[:, None] * (matrix @ basis - mean @ basis))


def scores_of(
    counts: Counts, totals: Array, log: SoftLog | PlainLog, mean: Array, basis: Array
) -> Array:
    """Return (A − mean)·basis."""
    return log(counts, totals) @ basis - mean @ basis


def leading_part(
    intensive: Array, extensive: Array, share: Array, profile: Array, size: int, family: Family
) -> tuple[Array, Array]:
    """Return the `size` components of λY that matter most, judged where the data have mass."""
    seen = family.centred(extensive, profile)
    change = balancing((intensive.T * share) @ intensive, (seen * profile) @ seen.T)
    return intensive @ change[:, :size], np.linalg.solve(change, extensive)[:size]


def new_directions(guess: Array, present: Array, state_mass: Array, count: int) -> Array:
    """Return the `count` strongest directions in the rows of `guess` that `present` lacks."""
    root = np.sqrt(state_mass)
    overlap = np.linalg.lstsq((present * root).T, (guess * root).T, rcond=None)[0]
    rest = guess - overlap.T @ present
    return np.linalg.svd(rest * root, full_matrices=False)[0][:, :count].T @ rest


def company(counts: Counts, extensive: Array) -> Array:
    """Return Σ w·x·Ȳ for each state, where Ȳ is the mean Y of a sample's counts."""
    return counts.transposed_times(counts.times(extensive) / counts.mass[:, None])


def level(moments: Array) -> Array:
    """Return the change of a state's Y that comes nearest to adding 1 to all of its energies.

    `moments` are the `second_moments` of λ.
    """
    return np.linalg.lstsq(moments[1:, 1:], moments[0, 1:])[0]
