"""Shortest paths between pinned ends, by damped Newton steps on a discrete energy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tmi_xr._arrays import Array
from tmi_xr._geometry.path_energy import Derivatives, PathEnergy, QuickFisherEnergy, Ruler

FIRST_SEGMENTS, _MOST_SEGMENTS = 16, 512
_MOST_STEPS = 300  # at each number of segments
_TOLERANCE = 1e-6  # of the energy, in the fall that a Newton step promises
_RESOLVED = 1e-3  # of the length, in what is lost by leaving out every second node
_FIRST_DAMPING, _SLIGHT_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-4, 1e-6, 1e-13, 1e8
_RIDGE = 1e-14  # of a block's trace: its rounding error
_LEAST_EASY_CHORD, _LONGEST_EASY = 1e-4, 1.6
_LINE = np.linspace([1, 0], [0, 1], FIRST_SEGMENTS + 1)
_CUTS = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])[:, None]
_ROUNDING = 1e-14  # a length below this is noise


class Path(NamedTuple):
    nodes: Array  # (n + 1, K)
    lengths: Array  # (n,), of the segments
    converged: bool


def resample(nodes: Array, lengths: Array, n_segments: int) -> Array:
    """Return nodes that cut a broken line into nearly equal lengths."""
    arc = np.concatenate([[0], np.cumsum(lengths + _ROUNDING)])
    places = np.interp(np.arange(n_segments + 1) / n_segments * arc[-1], arc, np.arange(len(nodes)))
    before = np.minimum(places.astype(int), len(nodes) - 2)
    share = (places - before)[:, None]
    return (1 - share) * nodes[before] + share * nodes[before + 1]


def extrapolated(energy: Ruler, nodes: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the segments' lengths free of their error in h², and the size of that correction.

    Paths have the shape (..., n + 1, K), for an even n.
    """
    pairs = lengths[..., ::2] + lengths[..., 1::2]
    missed = (pairs - np.sqrt(energy.squares(nodes[..., ::2, :]))) / 3
    factors = 1 + (missed / np.maximum(pairs, _ROUNDING)).clip(-1 / 3, 1 / 3)
    return lengths * np.repeat(factors, 2, axis=-1), np.abs(missed).sum(axis=-1)


def easy_path(energy: QuickFisherEnergy, ends: Array, n_segments: int | None) -> Path | None:
    """Return the geodesic if plain Newton steps from the straight line clearly find it."""

    def settle(nodes: Array) -> Path:
        if not (path := Path(*energy.settle(nodes, _TOLERANCE))).converged:
            raise _NotEasy
        return path

    chord = np.sqrt(energy.squares(ends)[0])
    if not chord > _LEAST_EASY_CHORD:
        return None
    line = _LINE @ ends
    if not np.isfinite(lengths := np.sqrt(energy.squares(line))).all():
        return None
    try:
        path = shortest_path(energy, settle, resample(line, lengths, FIRST_SEGMENTS), n_segments)
    except _NotEasy:
        return None
    # No path is shorter than the chord. One far longer may be the wrong one of several geodesics.
    return path if path.converged and path.lengths.sum() < _LONGEST_EASY * chord else None


class _NotEasy(Exception):
    pass


def shortest_path(
    energy: Ruler, settle: Callable[[Array], Path], nodes: Array, n_segments: int | None
) -> Path:
    """Settle a path, doubling its nodes until its length is resolved; then cut it as asked."""
    failures = 0
    while True:
        path = settle(nodes)
        failures += not path.converged
        lengths, correction = extrapolated(energy, path.nodes, path.lengths)
        # A geodesic has constant speed, so a long segment cuts a corner or leaps over something.
        cut, long = 0.0, np.flatnonzero(_longer(lengths, 1.25))
        if long.size:
            lengths[long] = line_lengths(energy, path.nodes[long], path.nodes[long + 1])
            cut = (lengths - path.lengths)[long].sum()
        resolved = max(correction, cut / 2) <= _RESOLVED * path.lengths.sum() + _ROUNDING
        if resolved or failures > 1 or len(lengths) >= _MOST_SEGMENTS:
            break
        if not long.size:
            nodes = _halved(energy, path.nodes)
        else:
            # A leap pays only while segments are few, and the path that took it is a bad guess.
            nodes = _spread(energy, nodes if _longer(path.lengths, 3).any() else path.nodes)
    path = Path(path.nodes, lengths, bool(path.converged and resolved))
    return path if n_segments is None else _with_steps(settle, path, n_segments)


def _longer(lengths: Array, times_mean: float) -> Array:
    return lengths > times_mean * lengths.sum() / lengths.size + _ROUNDING


def _with_midpoints(nodes: Array) -> Array:
    twice = np.repeat(nodes, 2, axis=0)
    return (twice[:-1] + twice[1:]) / 2


def _halved(energy: Ruler, nodes: Array) -> Array:
    """Cut each segment in two: at its middle in λ, unless that lies in a bottleneck."""
    nodes = _with_midpoints(nodes)
    costs = energy.squares(nodes).reshape(-1, 2).sum(axis=1)
    for i in 2 * np.flatnonzero(_longer(np.sqrt(costs), 1.25)):
        tries = np.tile(nodes[i : i + 3], (len(_CUTS), 1, 1))
        tries[:, 1] = nodes[i] + _CUTS * (nodes[i + 2] - nodes[i])
        nodes[i + 1] = tries[np.nan_to_num(energy.squares(tries).sum(1), nan=np.inf).argmin(), 1]
    return nodes


def _spread(energy: Ruler, nodes: Array) -> Array:
    """Return twice as many segments, spread by their lengths so that leaps are filled in."""
    nodes = _with_midpoints(nodes)
    for _ in range(4):
        lengths = np.sqrt(energy.squares(nodes))
        if not _longer(lengths, 1.25).any():
            break
        nodes = resample(nodes, lengths, len(lengths))
    return nodes


def _with_steps(settle: Callable[[Array], Path], path: Path, n_segments: int) -> Path:
    """Return the same path, of the same length, cut into this many equal segments."""
    every = -(-len(path.lengths) // n_segments)
    count = every * n_segments if n_segments <= _MOST_SEGMENTS else _MOST_SEGMENTS
    fine = path
    if count != len(path.lengths):
        fine = settle(resample(path.nodes, path.lengths, count))
    if n_segments > _MOST_SEGMENTS:
        nodes, lengths = resample(fine.nodes, fine.lengths, n_segments), np.ones(n_segments)
    else:
        nodes, lengths = fine.nodes[::every], fine.lengths.reshape(-1, every).sum(axis=1)
    scale = path.lengths.sum() / max(lengths.sum(), np.finfo(float).tiny)
    return Path(nodes, lengths * scale, path.converged and fine.converged and bool(scale < 1.02))


def line_lengths(energy: Ruler, starts: Array, ends: Array) -> Array:
    """Return the lengths of straight lines, to about a part in a thousand."""
    result, pending = np.zeros(len(starts)), np.arange(len(starts))
    for n in (2, 4, 8, 16, 32, 64):
        nodes = np.linspace(starts[pending], ends[pending], n + 1, axis=1)
        lengths, correction = extrapolated(energy, nodes, np.sqrt(energy.squares(nodes)))
        result[pending] = total = lengths.sum(axis=1)
        pending = pending[(correction > 3e-3 * total) | (lengths.max(axis=1) > 0.6 * total)]
        if not pending.size:
            break
    return result


def relax(energy: PathEnergy, nodes: Array) -> Path:
    """Minimise the energy over all nodes but the ends, by Levenberg and Marquardt's method."""
    squares, damping = energy.squares(nodes), _FIRST_DAMPING
    for _ in range(_MOST_STEPS):
        local, total, lowered = energy.derivatives(nodes), squares.sum(), False
        while True:
            if damping > _MOST_DAMPING:
                return Path(nodes, np.sqrt(squares), False)
            step = _newton_step(local, damping)
            promised = np.inf if step is None else -(local.gradient * step).sum()
            done = promised <= _TOLERANCE * total + _ROUNDING**2
            if done and damping > _SLIGHT_DAMPING and not lowered:
                # The promise may be small only because of the damping.
                damping, lowered = _SLIGHT_DAMPING, True
                continue
            gain = 0.0
            if step is not None:
                trial = nodes.copy()
                trial[1:-1] += step
                tried = energy.squares(trial)
                if (gain := total - tried.sum()) > 0:
                    nodes, squares = trial, tried
            if done and damping <= _SLIGHT_DAMPING:
                return Path(nodes, np.sqrt(squares), True)
            if gain > 0:
                break
            damping, lowered = damping * 10, True
        change = 0.1 if gain > 0.7 * promised else 1 if gain > 0.25 * promised else 3
        damping = max(damping * change, _LEAST_DAMPING)
    return Path(nodes, np.sqrt(squares), False)


def _newton_step(local: Derivatives, damping: float) -> Array | None:
    """Return Newton's step, or that of Gauss and Newton where the Hessian is indefinite."""
    damped = local.diagonal + damping * local.damping
    diagonal = np.einsum("nkk->nk", damped)
    diagonal += _RIDGE * diagonal.sum(axis=1, keepdims=True) + 1e-200
    step = _solve(damped + local.curvature, local.beside, -local.gradient)
    return _solve(damped, local.beside, -local.gradient) if step is None else step


def _solve(diagonal: Array, beside: Array, right: Array) -> Array | None:
    """Solve a symmetric block-tridiagonal system; None unless it is positive definite."""
    n, k = right.shape
    # LAPACK wants each column from its diagonal entry down: pad the rows, and shear them.
    padded = np.zeros((n, k * (3 * k + 1)))
    rows = padded[:, : 3 * k * k].reshape(n, k, 3 * k)
    rows[:, :, :k], rows[:-1, :, k : 2 * k] = diagonal, beside
    band = padded.reshape(n * k, 3 * k + 1)[:, : 2 * k]
    _, solution, failed = lapack.dpbsv(band.T, right.ravel(), lower=1)
    return None if failed or not np.isfinite(solution).all() else solution.reshape(n, k)
