"""Newton's steps in time linear in K, with the table's own entries standing in for the curvature.

A sample's curvature is the spread of Y under its q, and its counts are draws from that q. Likewise
for a state and λ. Where there are few counts, the spread over the whole table makes up the rest.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from tmi_xr._arrays import Array, Rows
from tmi_xr._cpu.entries import solve_scattered
from tmi_xr._cpu.products import padded

_ENTRIES_OF_EVEN_TRUST = 40  # with which a row's own spread counts as much as the table's


class Spread(NamedTuple):
    """Points in a basis where their covariance and the prior's curvature are both diagonal."""

    basis: Array
    points: Array
    variances: Array
    damping: Array

    @classmethod
    def of(cls, points: Array, moments: Array, mass: float, precision: Array) -> "Spread":
        """`moments` are the points' `second_moments`, and `mass` is that of a usual row."""
        mean = moments[0, 1:] / moments[0, 0]
        covariance = moments[1:, 1:] / moments[0, 0] - np.outer(mean, mean)
        typical = mass * covariance + precision
        floor = 1e-6 * (np.trace(typical) + mass * mean @ mean) / len(mean) + 1e-30
        basis = linalg.eigh(covariance, typical + floor * np.eye(len(mean)))[1]
        diagonals = (
            np.maximum(np.sum(basis * (m @ basis), axis=0), 0) for m in (covariance, precision)
        )
        return cls(basis, points.astype(np.float32, copy=False) @ padded(basis), *diagonals)

    def solve(
        self,
        entries: Rows,
        rows: Array,
        mass: Array,
        mean: Array,
        gradient: Array,
        *,
        centred: bool,
    ) -> Array:
        """Return the steps of these `rows` of `entries`, given Σ w·q and the mean under it."""
        count = entries.indptr[rows + 1] - entries.indptr[rows]
        trust = count / (count + _ENTRIES_OF_EVEN_TRUST)
        scales = np.column_stack([trust * mass, (not centred) * mass])
        basis = padded(self.basis)
        diagonals = np.column_stack([(1 - trust) * mass, np.ones(len(mass))]).astype(np.float32)
        both = padded(np.stack([self.variances, self.damping]))
        vectors = (
            mean.astype(np.float32) @ basis,
            diagonals @ both,
            gradient.astype(np.float32) @ basis,
        )
        pattern = entries.indptr, entries.indices
        found = solve_scattered(pattern, entries.data, rows, self.points, scales, *vectors)
        return (found @ -basis.T).astype(np.float64)
