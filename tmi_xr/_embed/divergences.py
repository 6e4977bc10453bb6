"""Squared distances between two blocks of rows, in float64. Sparse rows stay sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax

from tmi_xr._arrays import Array, Rows, at_entries, dense, with_values
from tmi_xr._arrays.reading import Reading
from tmi_xr._embed.scaling import Product

_LEAST_SHARE = 1e-300  # products of smaller roots would be subnormal, which is slow
_TRUSTED_OVERLAP = 1e-130  # above this, leaving those out cannot matter
_CACHE_CELLS = 2**17  # 1 MB
_DENSIFY_CELLS = 2**23  # 64 MB
_DENSIFY_ABOVE = 0.1  # share of non-zeros from which BLAS beats a sparse product


def probabilities(rows: Rows, reading: Reading) -> Array:
    """Return p, or a Poisson model's rates, over (row, factor × state)."""
    values = dense(rows).reshape(rows.shape[0], reading.n_factors, -1)
    if reading.form == "log_rates":
        return np.exp(rows)
    if reading.form == "logits":
        return softmax(values, axis=-1).reshape(rows.shape)
    values = values + reading.pseudocount
    return (values / values.sum(axis=-1, keepdims=True)).reshape(rows.shape)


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
    return with_values(rows, rows.data / at_entries(rows, totals)), pseudocount / totals


def _inner_products(a: Rows, b: Rows) -> Array:
    cells = [rows.shape[0] * rows.shape[1] for rows in (a, b)]
    if max(cells) <= _DENSIFY_CELLS and min(a.size / cells[0], b.size / cells[1]) > _DENSIFY_ABOVE:
        a, b = dense(a), dense(b)
    return dense(a @ b.T)


class Roots(NamedTuple):
    """√p = values + floor, over (row, factor × state), of some rows."""

    values: Rows
    floor: Array  # of each row
    rows: Rows
    reading: Reading

    @classmethod
    def of(cls, rows: Rows, reading: Reading) -> "Roots":
        if _stays_sparse(rows, reading):
            shares, floor = _sparse_shares(rows, reading.pseudocount)
            beneath = at_entries(rows, floor)
            values = with_values(rows, np.sqrt(shares.data + beneath) - np.sqrt(beneath))
            return cls(values, np.sqrt(floor), rows, reading)
        shares = probabilities(rows, reading)
        shares[shares < _LEAST_SHARE] = 0
        return cls(np.sqrt(shares, out=shares), np.zeros(len(shares)), rows, reading)


def _overlaps(a: Roots, b: Roots) -> Iterator[Array]:
    """Yield BC = Σ√(pq) over (factor, a, b), for a few factors at a time."""
    n_a, n_b, n_factors = len(a.floor), len(b.floor), a.reading.n_factors
    if n_factors == 1:
        overlap = _inner_products(a.values, b.values)
        if a.floor.any() or b.floor.any():
            overlap += np.outer(a.floor, b.values.sum(axis=1) + b.floor * b.values.shape[1])
            overlap += np.outer(a.values.sum(axis=1), b.floor)
        yield overlap[None]
        return
    left = a.values.reshape(n_a, n_factors, -1).transpose(1, 0, 2)
    right = b.values.reshape(n_b, n_factors, -1).transpose(1, 2, 0)
    step = max(1, _CACHE_CELLS // (n_a * n_b))
    for first in range(0, n_factors, step):
        yield left[first : first + step] @ np.ascontiguousarray(right[first : first + step])


def log_overlap(a: Roots, b: Roots) -> Array:
    """Return ln BC, which adds over independent factors. What underflows is summed as logs."""
    total = np.zeros((len(a.floor), len(b.floor)))
    lost = np.zeros(total.shape, bool)
    for overlap in _overlaps(a, b):
        lost |= (overlap < _TRUSTED_OVERLAP).any(axis=0)
        with np.errstate(divide="ignore"):
            total += np.log(overlap, out=overlap).sum(axis=0)
    if "logits" in (a.reading.form, b.reading.form) and lost.any():
        pairs, step = np.argwhere(lost), max(1, _CACHE_CELLS // a.values.shape[1])
        for i, j in (pairs[start : start + step].T for start in range(0, len(pairs), step)):
            logs = log_probabilities(a.rows[i], a.reading) + log_probabilities(b.rows[j], b.reading)
            total[i, j] = logsumexp(logs / 2, axis=-1).sum(axis=1)
    return total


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
            logs = with_values(rows, np.log1p(rows.data / reading.pseudocount))
        else:
            logs = with_values(rows, np.log(np.where(shares.data > 0, shares.data, 1)))
        parts = [shares, floor[:, None], logs, logs.sum(axis=1)[:, None]]
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    logs = log_probabilities(rows, reading).reshape(rows.shape)
    values, logs[logs == -np.inf] = np.exp(logs), 0
    return np.column_stack([values, np.zeros(len(logs)), logs, logs.sum(axis=1)])


def paired(z: Array) -> Array:
    """The metric under which [u, v] has the square u·v."""
    return np.roll(z, len(z) // 2, axis=0) / 2


def quadratic_form(a: Rows, b: Rows, *, halves: bool) -> Array:
    """Return |Δf|² between all rows of `a` and of `b`, or with `halves` Δu·Δv for f = [u, v]."""
    if not sparse.issparse(a) and not sparse.issparse(b):
        origin = a.mean(axis=0)  # far from it, the expanded square would cancel
        a, b = a - origin, b - origin
    half = a.shape[1] // 2
    (ua, va), (ub, vb) = ((f[:, :half], f[:, half:]) if halves else (f, f) for f in (a, b))
    cross = _inner_products(ua, vb)
    cross += _inner_products(va, ub) if halves else cross
    return (ua * va).sum(axis=1)[:, None] + (ub * vb).sum(axis=1) - cross


@dataclass(frozen=True)
class Divergence:
    """A squared distance: `features` prepares a block once, and `between` compares two."""

    kind: Literal["bhattacharyya", "skl", "euclidean"]
    replicas: float = 0.0

    @property
    def metric(self) -> Product | None:
        """z ↦ Mz for the M in D = Δf·M·Δf, unless that is 1."""
        return paired if self.kind == "skl" else None

    def features(self, rows: Rows, reading: Reading) -> Roots | Rows:
        if self.kind == "skl":
            return skl_features(rows, reading)
        if self.kind == "bhattacharyya":
            return np.exp(rows / 2) if reading.form == "log_rates" else Roots.of(rows, reading)
        return rows if reading.form == "counts" else probabilities(rows, reading)

    def between(self, a: Roots | Rows, b: Roots | Rows) -> Array:
        if isinstance(a, Roots):
            result = per_replica(log_overlap(a, b), self.replicas)
        else:
            result = quadratic_form(a, b, halves=self.kind == "skl")
            if self.kind == "bhattacharyya":  # of Poisson counts: ln BC = −½ Σ(√μ − √ν)²
                result = per_replica(-result / 2, self.replicas)
        return np.maximum(result, 0, out=result)  # rounding may leave −1e-16
