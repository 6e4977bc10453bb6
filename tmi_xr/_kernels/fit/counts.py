"""The data's part in the objective. They enter only through products, so they stay sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._kernels.families import Family


class Counts(NamedTuple):
    """Some rows of the weighted table w·x = scale·(rows + pseudocount)."""

    rows: Rows
    weight: Array
    scale: Array
    mass: Array  # Σₐ w·x
    pseudocount: float
    held: bool = False  # the λ of these samples stay as they are

    def times(self, extensive: Array) -> Array:
        """Return Σₐ w·x·Y for each sample: the data's side of equation 7."""
        product = self.rows @ np.ascontiguousarray(extensive.T)
        return self.scale[:, None] * (product + self.pseudocount * extensive.sum(axis=1))

    def transposed_times(self, intensive: Array) -> Array:
        """Return Σ w·x·λ over samples, of shape (K, d): the data's side of equation 8."""
        scaled = self.scale[:, None] * intensive
        return (self.rows.T @ scaled + self.pseudocount * scaled.sum(axis=0)).T

    def take(self, keep: Array | slice) -> "Counts":
        rows, weight, scale, mass = (part[keep] for part in self[:4])
        return self._replace(rows=rows, weight=weight, scale=scale, mass=mass)


def on_columns(counts: Counts, columns: Array, weight_and_mass: tuple[Array, Array]) -> Counts:
    weight, mass = weight_and_mass
    return counts._replace(rows=counts.rows[:, columns], weight=weight, mass=mass)


def state_sums(counts: Counts) -> Array:
    return counts.transposed_times(np.ones((len(counts.weight), 1)))[0]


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
    return counts.weight * sums
