"""What a likelihood must say. A sample's loss is free energy + Σ w·x·λY + Σ w·data_terms(x)."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array

LOG_RANGE = 600.0  # logs are kept within this, so that products stay finite and never subnormal
EXCLUDED = 1e30  # the energy of a missing cell


class Tile(NamedTuple):
    """Some rows of w·q = factor·cells, a cell's curvature weight. Its residual is w·(x − q)."""

    cells: Array
    factor: Array
    mass: Array  # Σₐ w·q
    free_energy: Array
    log_z: Array

    @property
    def values(self) -> Array:
        return self.cells * self.factor[:, None]

    @property
    def noise(self) -> Array:
        """The rounding error to expect in `free_energy`."""
        of_cells = 4 * float(np.finfo(self.cells.dtype).eps) * self.mass * (2 + abs(self.log_z))
        return of_cells + 4e-15 * abs(self.free_energy)

    def take(self, mask: Array) -> "Tile":
        return self if mask.all() else Tile(*(part[mask] for part in self))

    def put(self, rows: Array, other: "Tile") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[rows] = theirs


class Family(ABC):
    name: str  # as users give it, and as models store it
    # Whether q sums to 1. Then x is a sample over its total, a constant in a row of Y is part of
    # the gauge, and the metric is taken about ⟨Y⟩.
    normalised: bool
    # Whether q ∝ exp(−λY) and the free energy depends on Z alone, so that an estimate of Z serves.
    log_linear = False
    dispersion = 0.0  # φ, which is above 0 only in an `Overdispersed` family
    saturation = 0.0  # s, where a tile's cells are q/(1 + s·q) and its free energy follows suit

    @property
    def plain(self) -> "Family":
        """The family with the same q and no dispersion."""
        return self

    @abstractmethod
    def log_values(self, energy: Array) -> Array:
        """Return ln q, however small, for energies λY along the last axis."""

    @abstractmethod
    def tile(self, energy: Array, weight: Array) -> Tile:
        """Turn rows of energies into a tile, in place."""

    @abstractmethod
    def data_terms(self, x: Array) -> Array:
        """Return each cell's part of the loss in which the model has no say."""

    def centred(self, extensive: Array, profile: Array | None = None) -> Array:
        """Remove from each row of Y its mean, under `profile` if given, where Z absorbs that."""
        if not self.normalised:
            return extensive
        mean = extensive.mean(axis=1) if profile is None else extensive @ profile
        return extensive - mean[:, None]

    def inflation(self, totals: Array, n_states: int) -> Array:
        """Return about how many of each sample's counts tell as much as one independent count."""
        return np.ones_like(totals)

    def mass(self, weight: Array, totals: Array) -> Array:
        """Return Σₐ w·x for samples with these totals."""
        return weight if self.normalised else weight * totals


def boltzmann(energy: Array) -> tuple[Array, Array]:
    """Turn energies into exp(lowest − energy) in place. Return each row's lowest, and its sum."""
    if energy.dtype == np.float32:
        from tmi_xr._cpu.compiled import boltzmann_rows

        lowest, sums = np.empty((2, len(energy)))
        boltzmann_rows(energy, lowest, sums)
        return lowest, sums
    lowest = energy.min(axis=1)
    np.subtract(lowest[:, None], energy, out=energy)
    np.exp(np.maximum(energy, -LOG_RANGE, out=energy), out=energy)
    return lowest, energy.sum(axis=1)
