"""One geodesic in plain arrays, and the first guesses from which it is sought."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tmi_xr._arrays import Array, row_dots
from tmi_xr._geometry.fisher import Fisher, outer
from tmi_xr._geometry.friction import Friction
from tmi_xr._geometry.relaxation import (
    FIRST_SEGMENTS,
    Path,
    in_equal_steps,
    refined,
    relax,
    with_ridge,
)

Tensor: TypeAlias = Fisher | Friction
_PULLS = np.array([0, 0.15, 0.3, 0.5, 0.7, 0.9])[:, None, None]  # a coarse search is enough
_ROUGH = 1e-4  # squared chords of KL, which is near enough for a first guess
_MOST_STEPS = 60  # of Newton's, each of which lowers a state by a factor of about e


def shortest_between(tensor: Tensor, start: Array, end: Array, n_segments: int | None) -> Path:
    """Return the geodesic, in `n_segments` equal steps if given. Y's rows must be orthonormal."""
    if np.array_equal(start, end):
        count = n_segments or 1
        return Path(np.tile(start, (count + 1, 1)), np.zeros(count), True)
    manifold, nodes = tensor.manifold, np.linspace(start, end, FIRST_SEGMENTS + 1)
    ends = manifold.tile(nodes[[0, -1]]).values
    flattest = -manifold.extensive @ (manifold.offset + np.log(ends.mean()))
    # Moments about a mean near the path lose fewer digits.
    near = manifold.family.centred(manifold.extensive, ends.mean(axis=0))
    fisher = Fisher(replace(manifold, extensive=near))
    arc = np.vstack([start, _projected_arc(fisher, np.sqrt(ends), flattest), end])
    nodes = _best(fisher, np.array([nodes, arc]))  # between very close ends, the line is the better
    if isinstance(tensor, Friction):
        # Pulling the Fisher geodesic towards a flatter q opens its bottlenecks.
        nodes, times = relax(fisher, nodes).nodes, np.linspace(0, 1, len(nodes))[:, None]
        pulls = _PULLS * (4 * times * (1 - times)) ** 0.25
        nodes = _best(tensor, nodes + pulls * (flattest - nodes))
    energy = tensor if isinstance(tensor, Friction) else fisher
    path = refined(energy, nodes)
    return in_equal_steps(energy, path, n_segments) if n_segments else path


def _best(tensor: Tensor, paths: Array) -> Array:
    return paths[tensor.squares(paths).sum(axis=1).argmin()]


def _projected_arc(fisher: Fisher, roots: Array, flattest: Array) -> Array:
    """Fit λ, by KL, to the geodesic among all distributions between the ends with these √q.

    The straight line in λ passes through the normalised product of the ends, which can be far from
    both. Newton's method overshoots in raising a state, so it starts where no state is very rare.
    """
    manifold = fisher.manifold
    targets = np.linspace(roots[0], roots[1], FIRST_SEGMENTS + 1)[1:-1] ** 2
    if normalised := manifold.family.normalised:
        targets /= targets.sum(axis=1, keepdims=True)
    aims, negligible = targets @ manifold.extensive.T, _ROUGH * np.sum(np.diff(roots, axis=0) ** 2)

    def loss(points: Array) -> tuple[Array, Array]:
        """Return equation 6, or B3, for each point, and q."""
        tile = manifold.tile(points)
        q = tile.values
        return row_dots(points, aims) + (tile.log_z if normalised else q.sum(axis=1)), q

    points, moving = np.tile(flattest, (len(targets), 1)), np.ones(len(targets), bool)
    before, q = loss(points)
    for _ in range(_MOST_STEPS):
        mean = q @ manifold.extensive.T
        metrics = with_ridge(fisher.moments(q)) - normalised * outer(mean, mean)
        step = np.linalg.solve(metrics, (mean - aims)[..., None])[..., 0]
        if not (moving := moving & (row_dots(mean - aims, step) > negligible)).any():
            break
        step[~moving] = 0
        for _ in range(20):
            after, q = loss(points + step)
            if not (worse := moving & ~(after < before)).any():
                break
            step[worse] /= 4
        points, before, moving = points + step * ~worse[:, None], after, moving & ~worse
    return points
