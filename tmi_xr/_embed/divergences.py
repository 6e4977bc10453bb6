"""Squared distances between two blocks of rows, in float64. Sparse rows stay sparse."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._embed.eigen import Product

# Smaller roots are set to zero, because their products would be subnormal, which is slow.
_LOG_SMALLEST_ROOT = -345.0
_TRUSTED_OVERLAP = 1e-130  # above this, the roots set to zero cannot matter
_CACHE_CELLS = 2**17  # 1 MB
_SLAB = 512  # columns at least, or BLAS would be slow
_DENSIFY_CELLS = 2**23  # 64 MB
_DENSIFY_ABOVE = 0.1  # share of non-zeros from which BLAS beats a sparse product


def log_probabilities(rows: Rows, reading: Reading) -> Array:
    """Return ln p over (row, factor, state)."""
    values = dense(rows).reshape(rows.shape[0], reading.n_factors, -1)
    if reading.form == "counts":
        with np.errstate(divide="ignore"):
            values = np.log(values + reading.pseudocount)
    return values if reading.form == "log_rates" else log_softmax(values, axis=-1)


def _stays_sparse(rows: Rows, reading: Reading) -> bool:
    return sparse.issparse(rows) and reading.form == "counts" and reading.n_factors == 1


def _sparse_shares(rows: Rows, pseudocount: float) -> tuple[Rows, Array]:
    """Return p as a sparse matrix, and a floor that every cell of a row has on top of that."""
    totals = rows.sum(axis=1) + pseudocount * rows.shape[1]
    return _refilled(rows, rows.data / _per_entry(rows, totals)), pseudocount / totals


def _per_entry(rows: Rows, per_row: Array) -> Array:
    return np.repeat(per_row, np.diff(rows.indptr))


def _refilled(rows: Rows, values: Array) -> Rows:
    return sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)


def _inner_products(a: Rows, b: Rows) -> Array:
    def worth_densifying(rows: Rows) -> bool:
        cells = rows.shape[0] * rows.shape[1]
        return cells <= _DENSIFY_CELLS and rows.size > _DENSIFY_ABOVE * cells

    if worth_densifying(a) and worth_densifying(b):
        a, b = dense(a), dense(b)
    return dense(a @ b.T)


class Roots(NamedTuple):
    """√p = values + floor, over (row, factor × state)."""

    values: Rows
    floor: Array  # of each row
    n_factors: int = 1
    logs: Array | None = None  # ln √p, kept where `values` lost its tails

    def log_values(self, rows: Array, factors: Array) -> Array:
        """Return ln √p of each (row, factor) pair."""
        if self.logs is not None:
            return self.logs[rows, factors]
        if sparse.issparse(self.values):
            values = self.values[rows].toarray() + self.floor[rows, None]
        else:
            values = self.values.reshape(len(self.floor), self.n_factors, -1)[rows, factors]
        return np.log(values)


Features: TypeAlias = Roots | Rows


def roots(rows: Rows, reading: Reading) -> Roots:
    """Return the rows as points on the unit sphere."""
    n_rows = rows.shape[0]
    if _stays_sparse(rows, reading):
        shares, floor = _sparse_shares(rows, reading.pseudocount)
        beneath = _per_entry(shares, floor)
        return Roots(_refilled(shares, np.sqrt(shares.data + beneath) - beneath**0.5), floor**0.5)
    values, logs = dense(rows).reshape(n_rows, reading.n_factors, -1), None
    if reading.form == "counts":
        values = values + reading.pseudocount
        values /= values.sum(axis=-1, keepdims=True)
        np.sqrt(values, out=values)
    else:
        halves = values - values.max(axis=-1, keepdims=True)
        halves *= 0.5
        if has_tails := halves.min() < _LOG_SMALLEST_ROOT:
            values = np.exp(np.where(halves < _LOG_SMALLEST_ROOT, -np.inf, halves))
        else:
            values = np.exp(halves, out=halves)
        lengths = np.sqrt(np.einsum("ifa,ifa->if", values, values))[..., None]
        values *= 1 / lengths
        logs = halves - np.log(lengths) if has_tails else None
    return Roots(values.reshape(n_rows, -1), np.zeros(n_rows), reading.n_factors, logs)


def log_overlap(a: Roots, b: Roots) -> Array:
    """Return ln BC, where BC = Σ√(pq). Over independent factors it adds."""
    n_a, n_b, n_factors = len(a.floor), len(b.floor), a.n_factors
    if n_factors == 1:
        overlap = _inner_products(a.values, b.values)
        if a.floor.any() or b.floor.any():
            overlap += np.outer(a.floor, b.values.sum(axis=1) + b.floor * b.values.shape[1])
            overlap += np.outer(a.values.sum(axis=1), b.floor)
        return _logs(overlap[None], a, b, 0)[0]
    left = a.values.reshape(n_a, n_factors, -1).transpose(1, 0, 2)
    right = b.values.reshape(n_b, n_factors, -1).transpose(1, 2, 0)
    total, step = np.zeros((n_a, n_b)), max(1, _CACHE_CELLS // (n_a * n_b))
    for first in range(0, n_factors, step):
        some = slice(first, first + step)
        total += _logs(left[some] @ np.ascontiguousarray(right[some]), a, b, first).sum(axis=0)
    return total


def _logs(overlap: Array, a: Roots, b: Roots, first_factor: int) -> Array:
    """Take logs of BC over (factor, a, b) in place, and redo in log space what underflowed."""
    has_tails = a.logs is not None or b.logs is not None
    lost = np.argwhere(overlap < _TRUSTED_OVERLAP) if has_tails else np.empty((0, 3), int)
    step = max(1, _CACHE_CELLS * a.n_factors // a.values.shape[1])
    with np.errstate(divide="ignore"):
        np.log(overlap, out=overlap)
        for start in range(0, len(lost), step):
            factor, i, j = lost[start : start + step].T
            terms = a.log_values(i, first_factor + factor) + b.log_values(j, first_factor + factor)
            overlap[factor, i, j] = logsumexp(terms, axis=1)
    return overlap


def per_replica(log_bc: Array, replicas: float) -> Array:
    """Return −2(BCⁿ − 1)/n: Hellinger's D at n = 1, and Bhattacharyya's −2 ln BC at n = 0."""
    return -2 * log_bc if replicas == 0 else np.expm1(replicas * log_bc) * (-2 / replicas)


def skl_features(rows: Rows, reading: Reading) -> Rows:
    """Return f = [p, floor, ln p, Σ ln p], so that sKL = Δp·Δln p is Δf·paired(Δf).

    A pseudocount lives in `floor`. Logs may be off by a constant in each row, since Σ Δp = 0, and
    they are 0 where p is: the caller has checked that all rows have the same zeros.
    """
    if _stays_sparse(rows, reading):
        shares, floor = _sparse_shares(rows, reading.pseudocount)
        if reading.pseudocount:
            logs = _refilled(rows, np.log1p(rows.data / reading.pseudocount))
        else:
            logs = _refilled(rows, np.log(np.where(shares.data > 0, shares.data, 1)))
        parts = [shares, floor[:, None], logs, logs.sum(axis=1)[:, None]]
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    result = np.zeros((rows.shape[0], 2, rows.shape[1] + 1))
    step = max(1, _CACHE_CELLS // rows.shape[1])
    for some in (slice(start, start + step) for start in range(0, len(result), step)):
        logs = log_probabilities(rows[some], reading).reshape(-1, rows.shape[1])
        np.exp(logs, out=result[some, 0, :-1])
        np.copyto(result[some, 1, :-1], logs, where=logs > -np.inf)
    result[:, 1, -1] = result[:, 1].sum(axis=1)
    return result.reshape(len(result), -1)


def other_zeros(rows: Rows, reading: Reading, support: Array) -> Array:
    """Tell which rows are positive on other cells than `support`, so that their sKL is infinite."""
    if reading.pseudocount:
        return np.full(rows.shape[0], not support.all())
    positive = rows > 0 if reading.form == "counts" else dense(rows) > -np.inf
    return (positive.sum(axis=1) != support.sum()) | (positive @ ~support)


def support_of_first(rows: Rows, reading: Reading) -> Array:
    """Tell which cells of the first row are positive."""
    return log_probabilities(rows[:1], reading).ravel() > -np.inf


def paired(z: Array) -> Array:
    """The metric under which [u, v] has the square u·v."""
    return np.roll(z, len(z) // 2, axis=0) / 2


def quadratic_form(a: Rows, b: Rows, *, halves: bool) -> Array:
    """Return |Δf|² between all rows of `a` and of `b`, or with `halves` Δu·Δv for f = [u, v]."""
    width = a.shape[1] // (1 + halves)
    is_sparse, result = sparse.issparse(a) or sparse.issparse(b), np.zeros((a.shape[0], b.shape[0]))
    # The form adds over columns, so slabs of them spare copies of the whole.
    step = width if is_sparse else max(_SLAB, _CACHE_CELLS // sum(result.shape))

    def slabs(start: int, stop: int) -> tuple[Rows, Rows]:
        if is_sparse:
            return a[:, start:stop], b[:, start:stop]
        origin = a[:, start:stop].mean(axis=0)  # far from it, the expanded square would cancel
        return a[:, start:stop] - origin, b[:, start:stop] - origin

    for start in range(0, width, step):
        ua, ub = slabs(start, stop := min(start + step, width))
        va, vb = slabs(width + start, width + stop) if halves else (ua, ub)
        cross = _inner_products(ua, vb)
        result += (ua * va).sum(axis=1)[:, None] + (ub * vb).sum(axis=1)
        result -= cross + (_inner_products(va, ub) if halves else cross)
    return result


@dataclass(frozen=True)
class Divergence:
    """A squared distance: `features` prepares a block once, and `between` compares two."""

    kind: Literal["bhattacharyya", "skl", "euclidean"]
    replicas: float = 0.0

    @property
    def metric(self) -> Product | None:
        """z ↦ Mz for the M in D = Δf·M·Δf, unless that is 1."""
        return paired if self.kind == "skl" else None

    def features(self, rows: Rows, reading: Reading) -> Features:
        if self.kind == "skl":
            return skl_features(rows, reading)
        if self.kind == "bhattacharyya":
            return np.exp(rows / 2) if reading.form == "log_rates" else roots(rows, reading)
        if reading.form == "counts":
            return rows
        return np.exp(log_probabilities(rows, reading)).reshape(rows.shape)

    def between(self, a: Features, b: Features) -> Array:
        if isinstance(a, Roots):
            result = per_replica(log_overlap(a, b), self.replicas)
        else:
            result = quadratic_form(a, b, halves=self.kind == "skl")
            if self.kind == "bhattacharyya":  # of Poisson counts: ln BC = −½ Σ(√μ − √ν)²
                result = per_replica(-result / 2, self.replicas)
        return np.maximum(result, 0, out=result)  # rounding may leave −1e-16
