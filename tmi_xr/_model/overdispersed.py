"""Likelihoods whose counts vary more than a plain family's. They differ from it at the entries.

Their gradient is a plain one's, with each count replaced by a smaller working count.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._model.family import Family

_TERMS = 8  # that are taken one by one; past them Stirling's series is good to 1e-9


class Entries(NamedTuple):
    """Arrays over the entries of a CSR matrix. `meet` fills the last three."""

    pointers: Array
    counts: Array
    log_values: Array  # ln q
    working: Array
    information: Array  # about the logits; a row's sum has Fisher's as its mean
    bend: Array  # the curvature that a step should assume, over the tile's


class Overdispersed(Family):
    log_linear = True
    usual_dispersion: float  # where an estimate begins

    def __init__(self, dispersion: float) -> None:
        self.dispersion, self.name, self.normalised = (
            dispersion,
            self.plain.name,
            self.plain.normalised,
        )

    def log_values(self, energy: Array) -> Array:
        return self.plain.log_values(energy)

    def data_terms(self, x: Array) -> Array:
        """The plain family's, so that the loss becomes its loss as φ goes to 0."""
        return self.plain.data_terms(x)

    @abstractmethod
    def meet(self, entries: Entries, rows: Array) -> Array:
        """Fill in these rows' entries, and return what those add to each row's loss."""

    @abstractmethod
    def information(self, values: Array, totals: Array) -> Array:
        """Return Fisher's information about each cell's logit, for counts of the mean totals·q."""


@compiled(forceinline=True, fastmath={"contract", "arcp"})
def rising(count: float, log_q: float, step: float) -> tuple[float, float, float]:
    """Return Σ ln u, Σ q/u and Σ (q/u)² over u = q + i·step for i < count.

    These are differences of lnΓ, ψ and ψ′, in a form that stays exact as the step goes to 0.
    """
    if count <= 1:
        return count * log_q, count, count
    q, step = np.exp(log_q), max(step, 1e-30)
    product, first, second = 1.0, 0.0, 0.0  # and its derivatives in q
    for i in range(1, min(int(count), _TERMS)):
        u = q + i * step
        product, first, second = product * u, first * u + product, second * u + 2 * first
    share, log = q * first / product, log_q + np.log(product)
    shares, squares = 1 + share, 1 + share * share - q * q * second / product
    if count > _TERMS:
        r, rest = q / step, count - _TERMS
        low, high = 1 / (r + _TERMS), 1 / (r + count)
        growth, gap = np.log1p(rest * low), rest * low * high
        low2, high2 = low * low, high * high
        log += rest * (np.log(q + count * step) - 1) + (r + _TERMS - 0.5) * growth - gap / 12
        log += low * low2 * (1 / 360 - low2 / 1260) - high * high2 * (1 / 360 - high2 / 1260)
        shares += r * (growth + gap / 2 + low2 * (1 / 12 - low2 * (1 / 120 - low2 / 252)))
        shares -= r * high2 * (1 / 12 - high2 * (1 / 120 - high2 / 252))
        squares += r * r * (gap + (low2 - high2) / 2 + (low * low2 - high * high2) / 6)
    return log, shares, squares
