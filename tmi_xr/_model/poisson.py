"""q = exp(−λY), under the generalised KL divergence: the Poisson likelihood."""

import numpy as np
from scipy.special import xlogy

from tmi_xr._arrays import Array
from tmi_xr._model.family import LOG_RANGE, Family, Tile, boltzmann


class Poisson(Family):
    name, normalised, log_linear = "poisson", False, True

    def log_values(self, energy: Array) -> Array:
        """Equation B2."""
        return -energy

    def tile(self, energy: Array, weight: Array) -> Tile:
        """The Σₐ w·q of equation B3."""
        lowest, sums = boltzmann(energy)
        # Capped where a step has gone wild, so that it is merely a very bad one.
        factor = np.exp(np.minimum(np.log(weight) - lowest, LOG_RANGE))
        return Tile(energy, factor, factor * sums, factor * sums, np.log(sums) - lowest)

    def data_terms(self, x: Array) -> Array:
        """What equation B3 drops."""
        return xlogy(x, x) - x


POISSON = Poisson()
