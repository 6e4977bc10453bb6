"""The plain likelihoods. A sample's loss is w·(free energy + Σ x·λY + Σ data_terms(x))."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import log_softmax, xlogy

from tmi_xr._arrays import Array

LOG_RANGE = 600.0  # logs are kept within this, so that products stay finite and never subnormal


class Family(ABC):
    name: str  # as users give it, and as models store it
    # Whether q sums to 1. Then x is a sample over its total, a constant in a row of Y is part of
    # the gauge, and the metric is taken about ⟨Y⟩.
    normalised: bool
    dispersion = 0.0  # φ, which is above 0 only in an `Overdispersed` family
    saturation = 0.0  # s, where a cell's curvature weight is q/(1 + s·q)

    @property
    def plain(self) -> "Family":
        """The family with the same q and no dispersion."""
        return self

    @abstractmethod
    def log_values(self, energy: Array) -> Array:
        """Return ln q, however small, for energies λY along the last axis."""

    @abstractmethod
    def total(self, log_z: Array) -> Array:
        """Return Σₐ q, given the log of Z = Σₐ exp(−λY)."""

    @abstractmethod
    def free_energy(self, log_z: Array) -> Array:
        """Return the part of a sample's loss in which its counts have no say."""

    @abstractmethod
    def data_terms(self, x: Array) -> Array:
        """Return each cell's part of the loss in which the model has no say."""

    def centred(self, extensive: Array, profile: Array | None = None) -> Array:
        """Remove from each row of Y its mean, under `profile` if given, where Z absorbs that."""
        if not self.normalised:
            return extensive
        mean = extensive.mean(axis=1) if profile is None else extensive @ profile
        return extensive - mean[:, None]

    def mass(self, weight: Array, totals: Array) -> Array:
        """Return Σₐ w·x for samples with these totals."""
        return weight if self.normalised else weight * totals

    def inflation(self, totals: Array, n_states: int) -> Array:
        """Return about how many of each sample's counts tell as much as one independent count."""
        return np.ones_like(totals)


class Gibbs(Family):
    """q = softmax(−λY), under the KL divergence: the multinomial likelihood."""

    name, normalised = "gibbs", True

    def log_values(self, energy: Array) -> Array:
        """Equations 1 and 2."""
        return log_softmax(-energy, axis=-1)

    def total(self, log_z: Array) -> Array:
        return np.ones_like(log_z)

    def free_energy(self, log_z: Array) -> Array:
        """The ln Z of equation 6."""
        return log_z

    def data_terms(self, x: Array) -> Array:
        """What equation 4 drops."""
        return xlogy(x, x)


class Poisson(Family):
    """q = exp(−λY), under the generalised KL divergence: the Poisson likelihood."""

    name, normalised = "poisson", False

    def log_values(self, energy: Array) -> Array:
        """Equation B2."""
        return -energy

    def total(self, log_z: Array) -> Array:
        # Capped where a step has gone wild, so that it is merely a very bad one.
        return np.exp(np.minimum(log_z, LOG_RANGE))

    def free_energy(self, log_z: Array) -> Array:
        """The Σₐ q of equation B3."""
        return self.total(log_z)

    def data_terms(self, x: Array) -> Array:
        """What equation B3 drops."""
        return xlogy(x, x) - x


GIBBS, POISSON = Gibbs(), Poisson()
