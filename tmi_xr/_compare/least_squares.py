"""A linear model's columns, and least squares on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows

Compares = Literal["samples", "inside", "between"]  # the last two, of groups
_EXPLAINED = 1e-9  # a direction with less than this share of its square left has none
_PIECE = 32  # columns that are dense at one time


def summing(codes: Array, weights: Array) -> Rows:
    """Return the matrix that adds up the weighted rows of each code."""
    return sparse.csr_array((weights, (codes, np.arange(len(codes)))))


def averaging(codes: Array, weights: Array) -> Rows:
    return summing(codes, weights / np.bincount(codes, weights)[codes])


@dataclass(frozen=True, eq=False)
class Design:
    """Its rows are observations: samples, or the means of groups.

    Each stratum has an intercept of its own, which is in no column.
    """

    columns: Rows  # sparse: the covariates, and then those that are tested
    n_tested: int
    strata: Array  # a code for each row
    weights: Array
    merge: Rows  # from samples to observations
    compares: Compares

    def centred(self, values: Array) -> Array:
        return values - (averaging(self.strata, self.weights) @ values)[self.strata]

    @cached_property
    def bases(self) -> tuple[Array, Array]:
        """Mixtures of the columns that are orthonormal once they are centred.

        The first span the covariates, and the second what the tested columns add to those.
        """
        weighted = sparse.diags_array(self.weights) @ self.columns
        means = averaging(self.strata, self.weights) @ self.columns
        sums = summing(self.strata, self.weights) @ self.columns
        raw = (self.columns.T @ weighted).toarray()
        gram = raw - (sums.T @ means).toarray()
        units = np.diag(1 / np.sqrt(np.where(raw.diagonal() > 0, raw.diagonal(), 1)))
        known = _orthonormal(units[:, : -self.n_tested], gram)
        tested = units[:, -self.n_tested :]
        return known, _orthonormal(tested - known @ (known.T @ gram @ tested), gram)

    @property
    def n_strata(self) -> int:
        return int(self.strata.max()) + 1

    @property
    def tested_freedom(self) -> int:
        return self.bases[1].shape[1]

    @property
    def residual_freedom(self) -> int:
        return len(self.strata) - self.n_strata - sum(basis.shape[1] for basis in self.bases)

    @property
    def precision(self) -> float:
        """One over the mean variance of the tested coefficients, at a residual variance of 1."""
        return self.tested_freedom / np.sum(self.bases[1][-self.n_tested :] ** 2)

    @property
    def leverages(self) -> Array:
        """Each row's part in the tested sum of squares, which add up to `tested_freedom`."""
        pieces = np.array_split(self.bases[1], -(-self.tested_freedom // _PIECE), axis=1)
        squares = (np.sum(self.centred(self.columns @ piece) ** 2, axis=1) for piece in pieces)
        return self.weights * sum(squares)

    def residuals(self, values: Array) -> Array:
        """Return what the strata and the covariates leave unexplained."""
        known, values = self.bases[0], self.centred(values)
        sums = self.columns.T @ (self.weights[:, None] * values)
        return values - self.centred(self.columns @ (known @ (known.T @ sums)))

    def unexplained(self, values: Array) -> Array:
        """Return what the tested columns too leave unexplained."""
        fitted = self.columns @ (self.bases[1] @ self.tested_sums(values))
        return self.residuals(values) - self.centred(fitted)

    def tested_sums(self, values: Array) -> Array:
        """Return coordinates whose squares add up to what the tested columns explain."""
        return self.bases[1].T @ (self.columns.T @ (self.weights[:, None] * self.centred(values)))

    def contrast(self) -> Array:
        """Return a, such that aᵀy is the coefficient of the last column."""
        return self.weights * self.centred(self.columns @ (self.bases[1] @ self.bases[1][-1]))


def _orthonormal(mixtures: Array, gram: Array) -> Array:
    squares, turn = np.linalg.eigh(mixtures.T @ gram @ mixtures)
    left = squares > _EXPLAINED
    return mixtures @ turn[:, left] / np.sqrt(squares[left])
