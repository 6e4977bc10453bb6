"""The Dirichlet-multinomial likelihood, with parameters q/φ.

But for a constant, ln L = Σₐ Σ_{i<x} ln(q + iφ) − Σ_{i<n} ln(1 + iφ), to which zeros add nothing.
"""

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._model.family import Family, Tile
from tmi_xr._model.gibbs import GIBBS
from tmi_xr._model.overdispersed import Entries, Overdispersed, rising

_SHAPES = np.exp(np.linspace(-9, 9, 37))  # q/φ, at which the information is worked out
_LOG_TIMES = np.linspace(-20, 13, 67)


class DirichletMultinomial(Overdispersed):
    usual_dispersion = 0.005

    @property
    def plain(self) -> Family:
        return GIBBS

    def tile(self, energy: Array, weight: Array) -> Tile:
        return GIBBS.tile(energy, weight)

    def meet(self, entries: Entries, rows: Array) -> Array:
        return _meet(*entries, rows, self.dispersion)

    def information(self, values: Array, totals: Array) -> Array:
        """a²·E[ψ′(a) − ψ′(a + x)] for a = q/φ, taking x as negative binomial with the mean n·q.

        That is a²·∫ t·exp(−at)·(1 − E exp(−xt))/(1 − exp(−t)) dt, which is smooth in ln a.
        """
        times, spread = np.exp(_LOG_TIMES), totals * self.dispersion
        gone = -np.expm1(-times)
        kernel = _SHAPES[:, None] * times**2 * np.exp(-_SHAPES[:, None] * times) / gone
        places = np.log(np.maximum(values / self.dispersion, 1e-300))
        result = np.empty_like(values)
        for row, theta in enumerate(spread):
            seen = -np.expm1(-_SHAPES[:, None] * np.log1p(theta * gone))
            per_shape = (kernel * seen).sum(axis=1) * (_LOG_TIMES[1] - _LOG_TIMES[0])
            result[row] = np.interp(places[row], np.log(_SHAPES), per_shape)
        return result * values * (1 + 1 / self.dispersion)

    def inflation(self, totals: Array, n_states: int) -> Array:
        spread = np.maximum(totals * self.dispersion, 1e-30)
        return spread / np.log1p(spread)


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
    losses = np.empty(len(rows))
    for i, row in enumerate(rows):
        gain, total, worth = 0.0, 0.0, 1e-9
        for j in range(pointers[row], pointers[row + 1]):
            log, working[j], information[j] = rising(counts[j], log_values[j], dispersion)
            gain, total, worth = gain + log, total + counts[j], worth + working[j]
        losses[i] = rising(total, 0.0, dispersion)[0] - gain
        # The true curvature can be negative, so it is kept to the least that is ever expected.
        least = min(1.0, total / (1 + total * dispersion) / worth)
        for j in range(pointers[row], pointers[row + 1]):
            excess = working[j] - information[j]
            bend[j] = max(1 - excess * np.exp(-log_values[j]) / worth, least) if excess > 0 else 1
    return losses
