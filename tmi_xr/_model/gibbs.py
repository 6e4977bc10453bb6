"""q = softmax(−λY), under the KL divergence: the multinomial likelihood."""

import numpy as np
from scipy.special import log_softmax, xlogy

from tmi_xr._arrays import Array
from tmi_xr._model.family import Family, Tile, boltzmann


class Gibbs(Family):
    name, normalised, log_linear = "gibbs", True, True

    def log_values(self, energy: Array) -> Array:
        """Equation 1."""
        return log_softmax(-energy, axis=-1)

    def tile(self, energy: Array, weight: Array) -> Tile:
        """Equation 2, and the w·ln Z of equation 6."""
        lowest, sums = boltzmann(energy)
        log_z = np.log(sums) - lowest
        return Tile(energy, weight / sums, weight.copy(), weight * log_z, log_z)

    def data_terms(self, x: Array) -> Array:
        """What equation 4 drops."""
        return xlogy(x, x)


GIBBS = Gibbs()
