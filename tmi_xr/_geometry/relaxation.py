"""Shortest paths between pinned ends, by damped Newton steps on the discrete form of equation 14.

A path is its nodes, of shape (n + 1, K), and its energy is the sum of its squared segments. A
segment is measured by how q differs between its ends, not by the metric at some point on it, so a
path cannot look short by stepping over a costly region.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from tmi_xr._arrays import Array

FIRST_SEGMENTS, _MOST_SEGMENTS = 16, 512  # 16 resolve most geodesics between fitted samples
_MOST_STEPS = 500  # at each number of segments; 5 are usual, and 100 under friction
_RESOLVED = 1e-3  # the documented accuracy of a length
_TOLERANCE = 1e-6  # of the energy, so that the iteration's error is far below that
_SLIGHT_DAMPING = 1e-6  # at which a small step means a minimum, and not merely caution
_ROUNDING = 1e-14  # of a length, or of a sum of float64 numbers


class Derivatives(NamedTuple):
    """Of half the energy, at each free node. The Hessian is block tridiagonal."""

    gradient: Array
    diagonal: Array  # of the Gauss-Newton matrix, which is never indefinite
    beside: Array  # of the same, with rows for a node and columns for the next
    curvature: Array  # what the exact Hessian adds to the diagonal
    damping: Array  # the metric with √q for q, which restrains steps that would raise rare states


class Energy(Protocol):
    def squares(self, nodes: Array) -> Array:
        """Return the squared segments of paths (..., n + 1, K)."""

    def derivatives(self, nodes: Array) -> Derivatives:
        """Return the derivatives for one path."""


class Path(NamedTuple):
    nodes: Array
    lengths: Array  # of the segments
    converged: bool


def refined(energy: Energy, nodes: Array) -> Path:
    """Relax a path, doubling its segments until its length is resolved."""
    failures = 0
    while True:
        path = relax(energy, nodes)
        failures += not path.converged
        lengths, correction = _extrapolated(energy, path.nodes)
        # A geodesic has constant speed, so a long segment cuts a corner or steps over something.
        long = np.flatnonzero(_longer(lengths, 1.25))
        lengths[long] = line_lengths(energy, path.nodes[long], path.nodes[long + 1])
        error = max(correction, (lengths - path.lengths)[long].sum() / 2)
        resolved = error <= _RESOLVED * path.lengths.sum() + _ROUNDING
        if resolved or failures > 1 or len(lengths) >= _MOST_SEGMENTS:
            return Path(path.nodes, lengths, bool(path.converged and resolved))
        # A very long step pays only while segments are few, so that path is a bad start.
        nodes = _doubled(energy, nodes if _longer(path.lengths, 3).any() else path.nodes)


def in_equal_steps(energy: Energy, path: Path, n_segments: int) -> Path:
    """Return the same path, of the same length, cut into this many equal segments."""
    count = min(-(-len(path.lengths) // n_segments) * n_segments, _MOST_SEGMENTS)
    fine = relax(energy, _resampled(path.nodes, path.lengths, count))
    length = path.lengths.sum()
    return Path(
        _resampled(fine.nodes, fine.lengths, n_segments),
        np.full(n_segments, length / n_segments),
        path.converged and fine.converged and bool(length <= 1.02 * fine.lengths.sum()),
    )


def line_lengths(energy: Energy, starts: Array, ends: Array) -> Array:
    """Return the lengths of straight lines, to about a part in a thousand."""
    result, pending = np.zeros(len(starts)), np.arange(len(starts))
    for n in (2, 4, 8, 16, 32, 64):
        if pending.size:
            nodes = np.linspace(starts[pending], ends[pending], n + 1, axis=1)
            lengths, correction = _extrapolated(energy, nodes)
            result[pending] = total = lengths.sum(axis=1)
            pending = pending[(correction > 3e-3 * total) | (lengths.max(axis=1) > 0.6 * total)]
    return result


def _extrapolated(energy: Energy, nodes: Array) -> tuple[Array, Array]:
    """Return an even number of segments by Richardson's extrapolation, and that correction."""
    lengths = np.sqrt(energy.squares(nodes))
    pairs = lengths[..., ::2] + lengths[..., 1::2]
    missed = (pairs - np.sqrt(energy.squares(nodes[..., ::2, :]))) / 3
    factors = 1 + (missed / np.maximum(pairs, _ROUNDING)).clip(-1 / 3, 1 / 3)
    return lengths * np.repeat(factors, 2, axis=-1), np.abs(missed).sum(axis=-1)


def _longer(lengths: Array, times_mean: float) -> Array:
    return lengths > times_mean * lengths.mean() + _ROUNDING


def _resampled(nodes: Array, lengths: Array, n_segments: int) -> Array:
    """Return nodes that cut a broken line into nearly equal lengths."""
    arc = np.concatenate([[0], np.cumsum(lengths + _ROUNDING)])
    wanted = np.linspace(0, arc[-1], n_segments + 1)
    return np.column_stack([np.interp(wanted, arc, component) for component in nodes.T])


def _doubled(energy: Energy, nodes: Array) -> Array:
    """Return twice as many segments, with more of them where the path is long."""
    nodes = _resampled(nodes, np.ones(len(nodes) - 1), 2 * (len(nodes) - 1))
    for _ in range(4):
        lengths = np.sqrt(energy.squares(nodes))
        if not _longer(lengths, 1.25).any():
            break
        nodes = _resampled(nodes, lengths, len(lengths))
    return nodes


def relax(energy: Energy, nodes: Array) -> Path:
    """Minimise the energy over all nodes but the ends, by Levenberg and Marquardt's method."""
    squares, damping, local = energy.squares(nodes), 100 * _SLIGHT_DAMPING, None
    for _ in range(_MOST_STEPS):
        local = local or energy.derivatives(nodes)
        step = _newton_step(local, damping)
        promised = -np.sum(local.gradient * step)
        done = promised <= _TOLERANCE * squares.sum() + _ROUNDING**2
        trial = np.vstack([nodes[0], nodes[1:-1] + step, nodes[-1]])
        tried = energy.squares(trial) if np.isfinite(promised) else squares
        if (gain := squares.sum() - tried.sum()) > 0:
            nodes, squares, local = trial, tried, None
        if done and damping <= _SLIGHT_DAMPING:
            return Path(nodes, np.sqrt(squares), True)
        if done or gain > 0.7 * promised:
            damping = max(damping / 10, _ROUNDING)
        elif not gain > 0.25 * promised:
            damping *= 3 if gain > 0 else 10
        if damping > 1e8:  # no step is short enough to go downhill
            break
    return Path(nodes, np.sqrt(squares), False)


def _newton_step(local: Derivatives, damping: float) -> Array:
    """Return Newton's step, or the Gauss-Newton step if the Hessian is indefinite, or else NaN."""
    damped, k = with_ridge(local.diagonal + damping * local.damping), local.gradient.shape[1]
    rows = np.arange(k)[:, None]
    for diagonal in (damped + local.curvature, damped):
        # LAPACK's band holds each row of the matrix from its diagonal entry on.
        padded = np.concatenate([diagonal, local.beside, np.zeros_like(damped)], axis=2)
        band = padded[:, rows, rows + np.arange(2 * k)].reshape(-1, 2 * k)
        _, step, failed = lapack.dpbsv(band.T, -local.gradient.ravel(), lower=1)
        if not failed:
            break
    return np.where(failed, np.nan, step).reshape(-1, k)


def with_ridge(matrices: Array) -> Array:
    """Add to each diagonal the size of its rounding error, so that the matrix can be solved."""
    ridges = _ROUNDING * np.einsum("nkk->n", matrices) + 1e-200
    return matrices + ridges[:, None, None] * np.eye(matrices.shape[1])
