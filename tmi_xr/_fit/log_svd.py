"""The products of a randomised SVD of a table's logarithm, block by block."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows, at_entries, dense, with_values
from tmi_xr._model import Family
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.products import product


class SoftLog(NamedTuple):
    """A = ln(1 + x/c)·√c, with the mean profile c. It is as sparse as the data."""

    profile: Array
    filling: Array | None = None  # of each state's missing cells

    def __call__(self, counts: Counts, dtype: np.dtype) -> Rows:
        rows, inverse = counts.rows, (1 / self.profile).astype(dtype)
        roots = np.sqrt(self.profile).astype(dtype)
        if not sparse.issparse(rows):
            return np.log1p((rows / counts.totals[:, None]).astype(dtype) * inverse) * roots
        shares = (rows.data / at_entries(rows, counts.totals)).astype(dtype)
        return with_values(rows, np.log1p(shares * inverse[rows.indices]) * roots[rows.indices])


class PlainLog(NamedTuple):
    """A = ln x, for a table without zeros. It has rank K if the model is exact."""

    family: Family
    filling: None = None

    def __call__(self, counts: Counts, dtype: np.dtype) -> Rows:
        values = dense(counts.rows).astype(np.float64) + counts.pseudocount
        return self.family.centred(np.log(values)).astype(dtype)


def scores_and_image(
    counts: Counts, log: SoftLog | PlainLog, family: Family, mean: Array, basis: Array
) -> tuple[Array, Array]:
    """Return the scores S = (A − mean)·basis and Aᵀ·W·S, with the samples' information as W."""
    matrix, missing = log(counts, basis.dtype), counts.missing
    scores = product(matrix, basis) - mean @ basis
    if missing and log.filling is not None:
        scores += missing.times(log.filling[:, None] * basis)
    weighted = (counts.information(family)[:, None] * scores).astype(basis.dtype)
    image = product(matrix, weighted, transposed=True)
    if missing and log.filling is not None:
        image += log.filling[:, None] * missing.transposed_times(weighted)
    return scores, image


def image(counts: Counts, *args: object) -> Array:
    return scores_and_image(counts, *args)[1]  # type: ignore[arg-type]


def weighted_sums(counts: Counts, log: SoftLog | PlainLog, family: Family) -> Array:
    """Return Aᵀ·W·1, without the missing cells."""
    return counts.information(family) @ log(counts, np.dtype(np.float64))
