"""A randomised PCA of a table's logarithm, block by block."""

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows, at_entries, dense, with_values
from tmi_xr._fit.problem import Problem
from tmi_xr._model import Family
from tmi_xr._model.gauge import root
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.products import product

_SPARE_MODES, _POWER_STEPS = 10, 3  # as Halko et al. (2011) advise


def leading_modes(problem: Problem, profile: Array | None) -> tuple[Array, Array, Array]:
    """Return the mean, scores and modes of the table's `_log`, weighted by information."""
    sweep, family, n_states = problem.sweep, problem.family, problem.shape.n_states
    dtype, weight = problem.plan.dtype, problem.sample_mass
    weight = weight / family.inflation(problem.totals, n_states)
    lacked = problem.missing.transposed_times(weight) if problem.missing else 0
    seen = np.maximum(weight.sum() - lacked, 1e-9 * weight.sum())
    mean = sweep.total(_weighted_sums, common=[family, profile]) / seen
    width = min(problem.prior.n_free + _SPARE_MODES, n_states)
    image = np.random.default_rng(problem.seed).standard_normal((n_states, width), dtype)
    basis, common = image[problem.state_ranks], [family, profile, mean.astype(dtype)]
    for _ in range(_POWER_STEPS):
        image = sweep.total(_projected, common=[*common, basis, True])
        squares = image.T.astype(np.float64) @ image
        basis = image @ np.linalg.inv(root(squares)).T.astype(dtype)
    basis = np.ascontiguousarray(basis[:, : -1 - problem.prior.n_free : -1])
    return mean, np.vstack(sweep.gather(_projected, common=[*common, basis, False])), basis


def _log(counts: Counts, family: Family, profile: Array | None, dtype: np.dtype) -> Rows:
    """Return A = ln(1 + x/c)·√c, with the mean profile c, which is as sparse as the data.

    Without a profile it is ln x, for a table without zeros. That has rank K if the model is exact.
    """
    rows = counts.rows
    if profile is None:
        values = dense(rows).astype(np.float64) + counts.pseudocount
        return family.centred(np.log(values)).astype(dtype)
    inverse, roots = (1 / profile).astype(dtype), np.sqrt(profile).astype(dtype)
    if not sparse.issparse(rows):
        return np.log1p((rows / counts.totals[:, None]).astype(dtype) * inverse) * roots
    shares = (rows.data / at_entries(rows, counts.totals)).astype(dtype)
    return with_values(rows, np.log1p(shares * inverse[rows.indices]) * roots[rows.indices])


def _weighted_sums(counts: Counts, family: Family, profile: Array | None) -> Array:
    return counts.information(family) @ _log(counts, family, profile, np.dtype(np.float64))


def _projected(
    counts: Counts, family: Family, profile: Array | None, mean: Array, basis: Array, back: bool
) -> Array:
    """Return the scores S = (A − mean)·basis or, going `back`, Aᵀ·W·S with the information W.

    A missing cell gets its state's mean, or the leading modes would be those of the gaps.
    """
    matrix, missing = _log(counts, family, profile, basis.dtype), counts.missing
    scores = product(matrix, basis) - mean @ basis
    if missing:
        scores += missing.times(mean[:, None] * basis)
    if not back:
        return scores
    weighted = (counts.information(family)[:, None] * scores).astype(basis.dtype)
    image = product(matrix, weighted, transposed=True)
    if missing:
        image += mean[:, None] * missing.transposed_times(weighted)
    return image
