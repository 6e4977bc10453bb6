"""Samples whose counts are gone. They enter Y's objective through Σ w·x·λ alone."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.wide import WideManifold


class Held(NamedTuple):
    """What they contribute. Only a change of gauge moves their λ."""

    data_moments: Array  # in the gauge of the start
    state_mass: Array
    constant: float  # the part of their loss in which the model has no say

    def moments(self, change: Array) -> Array:
        """Return Σ w·x·λ after λ → λ·change."""
        return change.T @ self.data_moments

    def cost(self, change: Array, extensive: Array) -> float:
        return float(np.vdot(self.moments(change), extensive)) + self.constant


def held_counts(weight_and_mass: tuple[Array, Array], n_states: int) -> Counts:
    weight, mass = weight_and_mass
    return Counts(sparse.csr_array((len(weight), n_states)), weight, weight, mass, 0.0, held=True)


def model_moments(counts: Counts, intensive: Array, manifold: WideManifold) -> Array:
    """Return each state's Σ w·q·(λ, 1), with the samples' free energy as a last row."""
    moments = np.zeros_like(manifold.points)
    free_energy = manifold.sums(intensive, counts.weight, moments=moments).free_energy.sum()
    return np.vstack([moments[:, : manifold.size + 1], np.full(manifold.size + 1, free_energy)])
