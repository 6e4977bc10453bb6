"""The data's part in the objective. They enter only through products, so they stay sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._model import Family
from tmi_xr._model.missing import Missing


class Counts(NamedTuple):
    """Some rows of the weighted table w·x = scale·(rows + pseudocount)."""

    rows: Rows
    weight: Array
    scale: Array
    mass: Array  # Σₐ w·x
    pseudocount: float
    held: bool = False  # the λ of these samples stay as they are
    missing: Missing | None = None  # cells that hold 0 in `rows`, and get no pseudocount

    def times(self, extensive: Array) -> Array:
        """Return Σₐ w·x·Y for each sample: the data's side of equation 7."""
        product = self.rows @ np.ascontiguousarray(extensive.T)
        return self.scale[:, None] * (product + self.added_times(extensive))

    def added_times(self, extensive: Array) -> Array:
        """Return Σₐ pseudocount·Y for each sample."""
        lacked = self.missing.times(extensive.T) if self.pseudocount and self.missing else 0
        return self.pseudocount * (extensive.sum(axis=1) - lacked)

    def transposed_times(self, intensive: Array) -> Array:
        """Return Σ w·x·λ over samples, of shape (K, d): the data's side of equation 8."""
        scaled = self.scale[:, None] * intensive
        return (self.rows.T @ scaled + self.added_transposed_times(scaled)).T

    def added_transposed_times(self, values: Array) -> Array:
        """Return Σ pseudocount·values over samples, for each state."""
        lacked = self.missing.transposed_times(values) if self.pseudocount and self.missing else 0
        return self.pseudocount * (values.sum(axis=0, keepdims=True) - lacked)

    def take(self, keep: Array | slice) -> "Counts":
        rows, weight, scale, mass = (part[keep] for part in self[:4])
        missing = self.missing and self.missing.take(keep)
        return self._replace(rows=rows, weight=weight, scale=scale, mass=mass, missing=missing)


def on_columns(counts: Counts, columns: Array, weight_and_mass: tuple[Array, Array]) -> Counts:
    weight, mass = weight_and_mass
    return counts._replace(rows=counts.rows[:, columns], weight=weight, mass=mass)


def state_sums(counts: Counts) -> Array:
    return counts.transposed_times(np.ones((len(counts.weight), 1)))[0]


def profile_cost(counts: Counts, profile: Array, family: Family) -> Array:
    """Return each sample's loss but for `data_term`, under this profile at its own total."""
    present = np.maximum(1 - counts.missing.times(profile), 1e-300) if counts.missing else 1
    log_scale = np.log(counts.mass / counts.weight / present)
    free_energy = 0 if family.normalised else counts.mass
    return free_energy - counts.times(np.log(profile)[None])[:, 0] - counts.mass * log_scale


def data_term(counts: Counts, family: Family) -> Array:
    """Return the part of each sample's loss in which the model has no say."""
    rows, extra = counts.rows, counts.pseudocount
    unit = counts.scale / counts.weight
    if sparse.issparse(rows):
        stored = np.diff(rows.indptr)
        x = (rows.data.astype(np.float64) + extra) * np.repeat(unit, stored)
        owner = np.repeat(np.arange(len(unit)), stored)
        sums = np.bincount(owner, family.data_terms(x), len(unit))
        sums = sums + (rows.shape[1] - stored) * family.data_terms(extra * unit)
    else:
        sums = family.data_terms((rows.astype(np.float64) + extra) * unit[:, None]).sum(axis=1)
    if counts.missing:
        sums = sums - counts.missing.counts * family.data_terms(extra * unit)
    return counts.weight * sums
