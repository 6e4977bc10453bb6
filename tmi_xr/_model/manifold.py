"""All the distributions of one model, in float64."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._model.family import LOG_RANGE, Family
from tmi_xr._model.missing import Missing

_TILE_CELLS, _FEWEST_ROWS = 2**17, 16  # so that a tile stays in cache


class Tile(NamedTuple):
    """Some rows of q = factor·cells."""

    cells: Array
    factor: Array
    log_z: Array

    @property
    def values(self) -> Array:
        return self.cells * self.factor[:, None]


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
        cells = self.energy(points, -1)
        if missing:
            cells[missing.mask()] = -np.inf
        highest = cells.max(axis=1)
        cells -= highest[:, None]
        sums = np.exp(np.maximum(cells, -LOG_RANGE, out=cells), out=cells).sum(axis=1)
        log_z = np.log(sums) + highest
        return Tile(cells, self.family.total(log_z) / sums, log_z)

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

    def mean(self, points: Array, most: int) -> Array:
        """Return the mean profile of an even spread of at most so many of the points."""
        total = self.summed(points[:: 1 + len(points) // most])
        return total / total.sum()
