"""What Y's step and the gauge need to know of λ, in a size that does not depend on N."""

from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._passes.tile import leverage

_PROBES = 128


def second_moments(points: Array, mass: Array | float = 1) -> Array:
    """Return Σ mass·(1, p)(1, p)ᵀ over the points p."""
    rows = np.empty((len(points), 1 + points.shape[1]))
    rows[:, 0] = np.sqrt(mass)
    np.multiply(points, rows[:, :1], out=rows[:, 1:])
    return rows.T @ rows


class Outline(NamedTuple):
    n_samples: int
    gram: Array  # λᵀλ
    moments: Array  # `second_moments` under the samples' mass
    first: Array  # the λ of lowest rank, which are a spread of all
    outermost: Array
    distances: Array  # of the outermost
    marked: Array  # the λ of the samples whose entries stand in for Y's curvature

    @classmethod
    def of(
        cls, intensive: Array, mass: Array, ranks: Array, whiten: Array, marks: Array | None = None
    ) -> "Outline":
        """`whiten` speaks of the whole table, so the blocks have no say in what is outermost."""
        sums = len(ranks), intensive.T @ intensive, second_moments(intensive, mass)
        far = _farthest(intensive, leverage(intensive, whiten))
        marked = intensive[:0] if marks is None else intensive[marks]
        return cls(*sums, intensive[ranks < _PROBES], *far, marked.astype(np.float32))

    @classmethod
    def joined(cls, parts: "tuple[Outline, ...]") -> "Outline":
        count, gram, moments, first, outermost, distances, marked = zip(*parts, strict=True)
        far = _farthest(np.vstack(outermost), np.concatenate(distances))
        sums = sum(count), np.sum(gram, 0), np.sum(moments, 0)
        return cls(*sums, np.vstack(first), *far, np.vstack(marked))

    @property
    def probes(self) -> Array:
        """The λ at which a step of Y is tried."""
        return np.vstack([self.outermost, self.first])


def _farthest(points: Array, distances: Array) -> tuple[Array, Array]:
    chosen = np.argpartition(-distances, min(_PROBES, len(points)) - 1)[:_PROBES]
    return points[chosen], distances[chosen]
