"""All the distributions of one model, in float64."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._model.family import EXCLUDED, Family, Tile
from tmi_xr._model.missing import Missing

_TILE_CELLS, _FEWEST_ROWS = 2**17, 16  # so that a tile stays in cache


@dataclass(frozen=True, eq=False)
class Manifold:
    """Its methods take points λ of shape (n, K)."""

    extensive: Array
    offset: Array  # the energy that known components add to each state
    family: Family

    @cached_property
    def rows(self) -> Array:
        return np.vstack([self.extensive, self.offset])

    def energy(self, points: Array, sign: float = 1.0) -> Array:
        """Return ±(λY + offset), in one product."""
        return sign * np.concatenate([points, np.ones((*points.shape[:-1], 1))], -1) @ self.rows

    def log_values(self, points: Array) -> Array:
        return self.family.log_values(self.energy(points))

    def values(self, points: Array) -> Array:
        """Return q, with tails that may underflow. Those of a tile never do."""
        return np.exp(self.log_values(points))

    def tile(self, points: Array, missing: Missing | None = None) -> Tile:
        energy = self.energy(points)
        if missing:
            missing.fill(energy, EXCLUDED)
        return self.family.tile(energy, np.ones(len(points)))

    def tiles(self, points: Array, missing: Missing | None = None) -> Iterator[Tile]:
        height = max(_FEWEST_ROWS, _TILE_CELLS // self.offset.size)
        for start in range(0, len(points), height):
            rows = slice(start, start + height)
            yield self.tile(points[rows], missing and missing.take(rows))

    def mean_extensive(self, points: Array) -> Array:
        """Return m = Σₐ q·Y for each point."""
        tiles = self.tiles(points)
        return np.vstack([t.factor[:, None] * (t.cells @ self.extensive.T) for t in tiles])

    def summed(self, points: Array) -> Array:
        """Return Σ q over the points."""
        return sum((t.factor @ t.cells for t in self.tiles(points)), np.zeros(self.offset.size))
