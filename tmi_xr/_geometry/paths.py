"""Shortest paths between pinned ends, for any metric, by damped Newton steps on equation 14."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from tmi_xr._arrays import Array

FIRST_SEGMENTS, _MOST_SEGMENTS = 16, 512  # most paths are resolved at once, or in one doubling
_MOST_STEPS = 300  # of Newton's, for a path in a bottleneck
TOLERANCE = 1e-6  # of the energy, in the fall that a Newton step promises
_RESOLVED = 1e-3  # of the length, in what is lost by leaving out every second node
_SLIGHT_DAMPING = 1e-6  # under which a small promise is not due to the damping
_LEAST_DAMPING, _MOST_DAMPING = 1e-13, 1e8  # beyond these, more of a change does nothing
_ROUNDING = 1e-14  # a length below this is noise, and so is this share of a block's trace
_UNEVEN, _LEAP = 1.25, 3  # times the mean, for a segment that cuts a corner or skips a region
_CUTS = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])[:, None]  # to either side of a bottleneck


class Derivatives(NamedTuple):
    """Of half the energy, at the n − 1 free nodes. The Hessian is block tridiagonal."""

    gradient: Array  # (n − 1, K)
    diagonal: Array  # (n − 1, K, K): of the Gauss-Newton matrix, which is never indefinite
    beside: Array  # the same, with rows for a node and columns for the next
    curvature: Array  # what the exact Hessian adds to the diagonal
    damping: Array  # the metric with √q for q, which minds the rare states that a step could raise


class PathEnergy(Protocol):
    """Equation 14 on a path of n + 1 nodes, as the sum of its squared segments.

    A segment is measured by how q differs between its ends, not by the metric at some point on it,
    so a path cannot look short by striding over a costly region.
    """

    def squares(self, nodes: Array) -> Array:
        """Return the squared segments of paths of the shape (..., n + 1, K)."""

    def derivatives(self, nodes: Array) -> Derivatives:
        """Return the derivatives for one path."""


class Path(NamedTuple):
    nodes: Array  # (n + 1, K)
    lengths: Array  # (n,), of the segments
    converged: bool


def shortest_path(
    energy: PathEnergy, nodes: Array, quickly: Callable[[Array], Path] | None = None
) -> Path:
    """Relax a path, doubling its nodes until its length is resolved.

    `quickly` takes the place of `relax`, and gets no second try.
    """
    tries = 1 if quickly else 2
    while True:
        path = quickly(nodes) if quickly else relax(energy, nodes)
        tries -= not path.converged
        lengths, correction = _extrapolated(energy, path.nodes, path.lengths)
        # A geodesic has constant speed, so a long segment is measured again, along its line.
        cut, long = 0.0, np.flatnonzero(_longer(lengths, _UNEVEN))
        if long.size:
            lengths[long] = line_lengths(energy, path.nodes[long], path.nodes[long + 1])
            cut = (lengths - path.lengths)[long].sum()
        resolved = max(correction, cut / 2) <= _RESOLVED * path.lengths.sum() + _ROUNDING
        if resolved or not tries or len(lengths) >= _MOST_SEGMENTS:
            return Path(path.nodes, lengths, bool(path.converged and resolved))
        if not long.size:
            nodes = _halved(energy, path.nodes)
        else:
            # A leap pays only while segments are few, and the path that took it is a bad guess.
            nodes = _spread(energy, nodes if _longer(path.lengths, _LEAP).any() else path.nodes)


def with_segments(energy: PathEnergy, path: Path, n_segments: int) -> Path:
    """Return the same path, of the same length, cut into this many equal segments."""
    every = -(-len(path.lengths) // n_segments)
    count = every * n_segments if n_segments <= _MOST_SEGMENTS else _MOST_SEGMENTS
    fine = path
    if count != len(path.lengths):
        fine = relax(energy, resample(path.nodes, path.lengths, count))
    if n_segments > _MOST_SEGMENTS:
        nodes, lengths = resample(fine.nodes, fine.lengths, n_segments), np.ones(n_segments)
    else:
        nodes, lengths = fine.nodes[::every], fine.lengths.reshape(-1, every).sum(axis=1)
    scale = path.lengths.sum() / max(lengths.sum(), np.finfo(float).tiny)
    # A cut path that is much shorter has leapt over something.
    return Path(nodes, lengths * scale, path.converged and fine.converged and bool(scale < 1.02))


def line_lengths(energy: PathEnergy, starts: Array, ends: Array) -> Array:
    """Return the lengths of straight lines, to about a part in a thousand."""
    result, pending = np.zeros(len(starts)), np.arange(len(starts))
    for n in (2, 4, 8, 16, 32, 64):
        nodes = np.linspace(starts[pending], ends[pending], n + 1, axis=1)
        lengths, correction = _extrapolated(energy, nodes, np.sqrt(energy.squares(nodes)))
        result[pending] = total = lengths.sum(axis=1)
        pending = pending[(correction > 3e-3 * total) | (lengths.max(axis=1) > 0.6 * total)]
        if not pending.size:
            break
    return result


def resample(nodes: Array, lengths: Array, n_segments: int) -> Array:
    """Return nodes that cut a broken line into nearly equal lengths."""
    arc = np.concatenate([[0], np.cumsum(lengths + _ROUNDING)])
    places = np.interp(np.arange(n_segments + 1) / n_segments * arc[-1], arc, np.arange(len(nodes)))
    before = np.minimum(places.astype(int), len(nodes) - 2)
    share = (places - before)[:, None]
    return (1 - share) * nodes[before] + share * nodes[before + 1]


def _extrapolated(energy: PathEnergy, nodes: Array, lengths: Array) -> tuple[Array, Array]:
    """Return an even number of segments free of their error in h², and the size of that error."""
    pairs = lengths[..., ::2] + lengths[..., 1::2]
    missed = (pairs - np.sqrt(energy.squares(nodes[..., ::2, :]))) / 3
    factors = 1 + (missed / np.maximum(pairs, _ROUNDING)).clip(-1 / 3, 1 / 3)
    return lengths * np.repeat(factors, 2, axis=-1), np.abs(missed).sum(axis=-1)


def _longer(lengths: Array, times_mean: float) -> Array:
    return lengths > times_mean * lengths.sum() / lengths.size + _ROUNDING


def _with_midpoints(nodes: Array) -> Array:
    twice = np.repeat(nodes, 2, axis=0)
    return (twice[:-1] + twice[1:]) / 2


def _halved(energy: PathEnergy, nodes: Array) -> Array:
    """Cut each segment in two: at its middle in λ, unless that lies in a bottleneck."""
    nodes = _with_midpoints(nodes)
    costs = energy.squares(nodes).reshape(-1, 2).sum(axis=1)
    for i in 2 * np.flatnonzero(_longer(np.sqrt(costs), _UNEVEN)):
        tries = np.tile(nodes[i : i + 3], (len(_CUTS), 1, 1))
        tries[:, 1] = nodes[i] + _CUTS * (nodes[i + 2] - nodes[i])
        nodes[i + 1] = tries[np.nan_to_num(energy.squares(tries).sum(1), nan=np.inf).argmin(), 1]
    return nodes


def _spread(energy: PathEnergy, nodes: Array) -> Array:
    """Return twice as many segments, spread by their lengths so that leaps are filled in."""
    nodes = _with_midpoints(nodes)
    for _ in range(4):
        lengths = np.sqrt(energy.squares(nodes))
        if not _longer(lengths, _UNEVEN).any():
            break
        nodes = resample(nodes, lengths, len(lengths))
    return nodes


def relax(energy: PathEnergy, nodes: Array) -> Path:
    """Minimise the energy over all nodes but the ends, by Levenberg and Marquardt's method."""
    squares, damping = energy.squares(nodes), _SLIGHT_DAMPING
    for _ in range(_MOST_STEPS):
        local, total = energy.derivatives(nodes), squares.sum()
        negligible = TOLERANCE * total + _ROUNDING**2
        while True:
            step, promised = _newton_step(local, damping)
            done = promised <= negligible
            if done and damping > _SLIGHT_DAMPING:
                done = _newton_step(local, _SLIGHT_DAMPING)[1] <= negligible
            trial = nodes.copy()
            trial[1:-1] += step
            tried = energy.squares(trial)
            if (gain := total - tried.sum()) > 0:
                nodes, squares = trial, tried
            if done or damping > _MOST_DAMPING:
                return Path(nodes, np.sqrt(squares), done)
            if gain > 0:
                break
            damping *= 10
        # Damp less after a step that kept its promise, and more after a poor one.
        change = 0.1 if gain > 0.7 * promised else 1 if gain > 0.25 * promised else 3
        damping = max(damping * change, _LEAST_DAMPING)
    return Path(nodes, np.sqrt(squares), False)


def _newton_step(local: Derivatives, damping: float) -> tuple[Array, float]:
    """Return Newton's step (Gauss-Newton's if the Hessian is indefinite) and the promised fall."""
    n, k = local.gradient.shape
    damped = local.diagonal + damping * local.damping
    diagonal = np.einsum("nkk->nk", damped)
    diagonal += _ROUNDING * diagonal.sum(axis=1, keepdims=True) + 1e-200
    # LAPACK wants each column from its diagonal entry down: pad the rows, and shear them.
    padded = np.zeros((n, k * (3 * k + 1)))
    rows = padded[:, : 3 * k * k].reshape(n, k, 3 * k)
    band = padded.reshape(n * k, 3 * k + 1)[:, : 2 * k]
    rows[:, :, k : 2 * k], downhill = local.beside, -local.gradient.ravel()
    for blocks in (damped + local.curvature, damped):
        rows[:, :, :k] = blocks
        _, step, failed = lapack.dpbsv(band.T, downhill, lower=1)
        if not failed and np.isfinite(promised := float(downhill @ step)):
            return step.reshape(n, k), promised
    return np.zeros((n, k)), np.inf
