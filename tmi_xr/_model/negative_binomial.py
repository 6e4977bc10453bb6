"""The negative binomial likelihood, with the mean q and the variance q + φq².

But for a constant, a cell's ln L = x·ln q − (x + 1/φ)·ln(1 + φq) + Σ_{i<x} ln(1 + iφ).
"""

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._model.family import Family, Tile
from tmi_xr._model.overdispersed import Entries, Overdispersed, rising
from tmi_xr._model.poisson import POISSON

_RANGE = 50.0  # of ln q, within which float32 stays finite and normal


class NegativeBinomial(Overdispersed):
    usual_dispersion = 0.3

    def __init__(self, dispersion: float) -> None:
        super().__init__(dispersion)
        self.saturation = dispersion

    @property
    def plain(self) -> Family:
        return POISSON

    def tile(self, energy: Array, weight: Array) -> Tile:
        """What each cell would cost if it were zero."""
        beyond = np.maximum(-_RANGE - energy.min(axis=1), 0)  # so that no wild step comes free
        values = np.exp(np.negative(energy.clip(-_RANGE, _RANGE, energy), energy), energy)
        crowding = np.maximum(values * energy.dtype.type(self.dispersion), 1e-20)
        free_energy = np.einsum("na,na->n", values, np.log1p(crowding) / crowding, dtype=float)
        crowding += 1
        sums = np.divide(values, crowding, out=values).sum(axis=1, dtype=float)
        free_energy = weight * (free_energy + beyond / self.dispersion)
        return Tile(values, weight.copy(), weight * sums, free_energy, np.log(sums))

    def meet(self, entries: Entries, rows: Array) -> Array:
        return _meet(*entries, rows, self.dispersion)

    def information(self, values: Array, totals: Array) -> Array:
        means = totals[:, None] * values
        return means / (1 + self.dispersion * means)

    def inflation(self, totals: Array, n_states: int) -> Array:
        return 1 + self.dispersion * totals / n_states


@compiled()
def _meet(
    pointers: Array,
    counts: Array,
    log_values: Array,
    working: Array,
    information: Array,
    bend: Array,
    rows: Array,
    dispersion: float,
) -> Array:
    losses = np.zeros(len(rows))
    for i, row in enumerate(rows):
        for j in range(pointers[row], pointers[row + 1]):
            x, log_q = counts[j], log_values[j]
            crowding = dispersion * np.exp(min(log_q, _RANGE))
            losses[i] += (
                x * (np.log1p(crowding) - min(log_q, _RANGE)) - rising(x, 0.0, dispersion)[0]
            )
            working[j] = information[j] = x / (1 + crowding)
            # The larger of the expected curvature and the observed one.
            bend[j] = max(1.0, (1 + dispersion * x) / (1 + crowding))
    return losses
