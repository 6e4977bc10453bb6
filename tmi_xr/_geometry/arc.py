"""A first guess at a geodesic: the geodesic among all distributions, as the model best fits it.

That fit is convex. The straight line in λ is a poor guess, since it passes through the normalised
product of the ends, which can be far from both and lead to a longer geodesic.
"""

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._geometry.fisher import SecondMoments, outer
from tmi_xr._model import Manifold

_MOST_STEPS = 60
_TOLERANCE = 1e-4  # of the KL that a Newton step promises, in squared chords


def projected_arc(roots: Array, flattest: Array, manifold: Manifold, n_segments: int) -> Array:
    """Return the λ between the ends whose q are nearest, by KL, to the line between their √q.

    Newton's method lowers a state safely but overshoots in raising one, so it starts from
    `flattest`, a λ at which no state is very rare.
    """
    extensive, normalised = manifold.extensive, manifold.family.normalised
    moments = SecondMoments(extensive)
    share = np.linspace(0, 1, n_segments + 1)[1:-1, None]
    targets = np.square(np.hstack([1 - share, share]) @ roots)
    if normalised:
        targets /= targets.sum(axis=1, keepdims=True)
    aims, negligible = targets @ extensive.T, _TOLERANCE * np.square(roots[1] - roots[0]).sum()

    def cost(points: Array) -> tuple[Array, Array]:
        """Return equation 6, or B3, for each point, and q."""
        tile = manifold.tile(points)
        return (points * aims).sum(axis=1) + manifold.family.free_energy(tile.log_z), tile.values

    points = np.tile(flattest, (len(aims), 1))
    costs, q = cost(points)
    moving = np.ones(len(aims), bool)
    for _ in range(_MOST_STEPS):
        mean, metrics = q @ extensive.T, moments(q)
        diagonal = np.einsum("nkk->nk", metrics)
        diagonal += 1e-14 * diagonal.sum(axis=1, keepdims=True) + 1e-200
        if normalised:
            metrics -= outer(mean, mean)
        step = np.linalg.solve(metrics, (mean - aims)[..., None])[..., 0]
        moving &= ((mean - aims) * step).sum(axis=1) > negligible
        if not moving.any():
            break
        step *= moving[:, None]
        for _ in range(20):
            tried, q = cost(points + step)
            if not (worse := moving & ~(tried < costs)).any():
                break
            step[worse] /= 4
        moving &= ~worse
        points, costs = points + step * ~worse[:, None], tried
    return points
