"""PERMANOVA (Anderson 2001) on coordinates whose signed squares add up to the distances.

The sums of squares of the N×N distances are then those of the coordinates, signed and added.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.sweep import map_here
from tmi_xr._compare.least_squares import Design
from tmi_xr._compare.series import FEWEST_SERIES
from tmi_xr._errors import InputError

_BATCH_VALUES = 2**18  # fit the cache. A batch has its own seed, so threads make no difference
_TIE = 1e-9  # permutations that differ by rounding alone


def pseudo_f(points: Array, signs: Array, design: Design) -> tuple[float, float, float]:
    """Return F, and the tested and total sums of squares.

    Distances that are not Euclidean can give a negative sum of squares, which counts as 0.
    """
    total = _signed_square(design.centred(points), signs)
    if total <= 1e-20 * np.vdot(points, points):
        raise InputError(
            "The squared distances between these samples add up to zero or less, so there is "
            "nothing to explain. Check that the samples differ."
        )
    tested = np.clip(_signed_square(design.tested_sums(points), signs), 0, total)
    left = _signed_square(design.residuals(points), signs)
    odds = tested / (left - tested) if left > tested else np.inf if tested else 0.0
    return odds * design.residual_freedom / design.tested_freedom, float(tested), float(total)


class _Permuted:
    """The points less what the covariates explain, which Freedman and Lane (1983) permute.

    If there are enough strata, the residuals of each keep their order and change sign as a whole,
    which is valid however they depend on each other.
    """

    def __init__(self, points: Array, signs: Array, design: Design) -> None:
        # With strata of one size side by side, each size takes one call to shuffle.
        sizes = np.bincount(design.strata)[design.strata]
        order = np.lexsort((design.strata, sizes))
        self._sizes, self._starts = np.unique(sizes[order], return_index=True)
        self._flipped = design.strata[order] if design.n_strata >= FEWEST_SERIES else None
        self._points, self._signs = design.residuals(design.merge @ points)[order], signs
        self._columns, self._bases = sparse.csr_array(design.columns[order].T), design.bases
        self._total = max(float(_signed_square(self._points, signs)), 0)
        self._spreads = np.maximum(self._points**2 @ signs, 0)
        self._leverages = design.leverages[order]
        self.observed = self._shares(np.arange(len(order))[None], np.ones((1, len(order)))).item()
        # The numbers that one permutation holds.
        self.cost = len(order) + self._columns.nnz + self._columns.shape[0] * len(signs)
        # Where parts are added, each share is scaled to a mean of 1, and weighed by its precision.
        freedom = design.tested_freedom + design.residual_freedom
        scale = freedom / design.tested_freedom / (self._total or np.inf)
        self.weight = scale * design.precision * freedom

    def _shares(self, orders: Array, flips: Array) -> Array:
        """Return tested/(tested + residual), which rises with F, for each order of the rows.

        A small group that is spread widely would raise it with no shift of its centre. So it is
        divided by the spread that the tested columns meet, much as in Anderson et al. (2017).
        """
        # Renumbering the rows that each column adds up moves no point in memory.
        columns, count = self._columns, len(orders)
        ends = np.cumsum(np.tile(np.diff(columns.indptr), count))
        entries, rows = (values.take(columns.indices, axis=1) for values in (flips, orders))
        moved = (entries * columns.data).ravel(), rows.ravel(), np.append(0, ends)
        adding = sparse.csr_array(moved, (len(ends), len(self._points)))
        sums = (adding @ self._points).reshape(count, -1, len(self._signs))
        known, tested = (_signed_square(basis.T @ sums, self._signs) for basis in self._bases)
        tested = np.maximum(tested, 0)
        shares = tested / np.where(tested, np.maximum(self._total - known, tested), 1)
        met = self._spreads[orders] @ self._leverages / self._leverages.sum()
        return shares * self._spreads.mean() / np.where(met, met, np.inf)

    def drawn(self, permutations: int, rng: np.random.Generator) -> Array:
        """Return the shares of random permutations inside the strata, or of random flips."""
        orders = np.tile(np.arange(len(self._points)), (permutations, 1))
        if self._flipped is not None:
            flips = rng.choice([-1.0, 1.0], (permutations, self._flipped.max() + 1))
            return self._shares(orders, flips[:, self._flipped])
        for size, part in zip(self._sizes, np.hsplit(orders, self._starts[1:]), strict=True):
            strata = part.reshape(permutations, -1, size)
            rng.permuted(strata, axis=2, out=strata)
        return self._shares(orders, np.ones(orders.shape))


class Permutations(NamedTuple):
    n: int
    seed: int
    progress: bool | None

    def p_value(self, points: Array, signs: Array, designs: list[Design]) -> float:
        """The designs inside and between groups are permuted apart, and their statistics added."""
        if not self.n:
            return np.nan
        parts = [_Permuted(points, signs, design) for design in designs]
        least = sum(part.weight * (part.observed * (1 - _TIE) - _TIE**2) for part in parts)
        size = max(1, _BATCH_VALUES // sum(part.cost for part in parts))
        bar = progress_bar(self.progress, total=self.n, desc="permanova", unit=" permutations")

        def count_as_large(start: int) -> int:
            length, rng = min(size, self.n - start), np.random.default_rng([self.seed, start])
            drawn = sum(part.weight * part.drawn(length, rng) for part in parts)
            bar.update(length)
            return int(np.sum(drawn >= least))

        with bar:
            count = sum(map_here(count_as_large, range(0, self.n, size)))
        return (count + 1) / (self.n + 1)


def _signed_square(values: Array, signs: Array) -> Array:
    return np.einsum("...nk,...nk->...k", values, values) @ signs
