"""Newton's steps for many points at once, with exact curvature or with that of the entries.

A sample's curvature is the spread of Y under its q (equation A1), and a state's is the second
moment of λ (equation A11). Exact curvature costs K² a cell.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from tmi_xr._arrays import Array, Rows, at_entries, pair_of, row_sums
from tmi_xr._model.prior import Penalty
from tmi_xr._passes.counts import CURVATURE_ENTRIES
from tmi_xr._passes.evaluation import Evaluation

_COUNTS_SHARE = 0.5  # of an entry's weight; its fitted value, which lags the counts, has the rest
_CERTAIN = 0.8  # the q above which 4·(1 − q) is less than q
_SOFT_LIMIT = 3.0  # logits that would move by δ move by 3·ln(1 + δ/3), as exp is no parabola


def softened(change: Array) -> Array:
    """Return the share to take of steps that would move logits by so much."""
    scaled = np.maximum(change, 1e-6) / _SOFT_LIMIT
    return np.log1p(scaled) / scaled


def from_pairs(pairs: Array, size: int, dtype: type[np.floating]) -> Array:
    """Return matrices from sums of `pair_products`, safe from rounding errors in this type."""
    matrices = pairs.astype(np.float64).take(pair_of(size), axis=1)
    diagonal = np.einsum("nkk->nk", matrices)
    diagonal *= 1 + 8 * float(np.finfo(dtype).eps)
    diagonal += 1e-14 * diagonal.sum(axis=1, keepdims=True) + 1e-200
    return matrices


def solve(matrices: Array, vectors: Array) -> Array:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def entry_weights(found: Evaluation, *, for_states: bool = False) -> tuple[Array, Array]:
    """Return each entry's curvature weight, and how far that is above the one that its cell had.

    A q near 1 has the curvature q·(1 − q), so q would stall confident predictions. For states it
    gets four times that, since their separate steps overshoot together.
    """
    entries, share, ratio = found.counts.entries, found.entries.share, found.entries.curvature_ratio
    plain = share * at_entries(entries, np.minimum(found.samples.mass, 1e15).astype(share.dtype))
    if for_states and (certain := np.flatnonzero(share > _CERTAIN)).size:
        ratio = ratio.copy()
        ratio[certain] *= np.clip(4 * (1 - share[certain]) / share[certain], 1e-4, 1)
    weights = plain * ratio
    return weights, weights - plain


def drawn_entries(found: Evaluation, weights: Array, of_rows: Array, of_columns: Array) -> Rows:
    """Return some entries, with weights that stand in for the curvature of all cells.

    Counts are draws from q, so they show where its mass lies. The last two arguments each hold a
    factor of the whole weight that is to be thinned, and of a uniform random number.
    """
    from tmi_xr._cpu.entries import thinned

    entries = found.counts.entries
    scale = at_entries(entries, (_COUNTS_SHARE * found.counts.scale).astype(np.float32))
    values = (scale * found.entries.information + (1 - _COUNTS_SHARE) * weights).astype(np.float32)
    factors = (of_rows / [CURVATURE_ENTRIES, 1]).astype(np.float32), of_columns.astype(np.float32)
    return sparse.csr_array(
        thinned(entries.indptr, entries.indices, values, *factors), entries.shape
    )


class EntryCurvature(NamedTuple):
    """Steps at a cost of K for each entry. The whole table's spread stands in for the other cells.

    It works in a basis where that spread and a usual point's curvature are both diagonal.
    """

    basis: Array
    points: Array  # of the other factor
    diagonals: Array  # of the spread, and of the penalty's two parts

    @classmethod
    def of(cls, points: Array, spread: Array, penalty: Penalty, usual_mass: float) -> Self:
        from tmi_xr._cpu.lanes import padded

        usual = usual_mass * (spread + penalty.slope) + penalty.base
        floor = 1e-7 * (usual.diagonal() + usual_mass * np.mean(points[:256] ** 2, axis=0)) + 1e-30
        basis = linalg.eigh(spread, usual + np.diag(floor))[1]
        parts = spread, penalty.base, penalty.slope
        diagonals = np.stack([np.maximum(np.sum(basis * (m @ basis), axis=0), 0) for m in parts])
        basis = padded(basis)
        return cls(basis, points.astype(np.float32, copy=False) @ basis, padded(diagonals))

    def solve(
        self,
        entries: Rows,
        mass: Array,
        information: Array,
        mean: Array,
        vectors: Array,
        *,
        centred: bool,
    ) -> Array:
        """Return H⁻¹·vector for each row of `entries`, given its whole weight and the mean."""
        from tmi_xr._cpu.entries import solve_scattered
        from tmi_xr._cpu.lanes import zeros_in_lanes

        listed, mass = row_sums(entries, entries.data), np.minimum(mass, 1e15)
        rest = np.maximum(mass - listed, 0.1 * mass / (1 + np.diff(entries.indptr)))
        factors = np.column_stack([rest, np.ones(len(rest)), information]).astype(np.float32)
        scratch = zeros_in_lanes(np.diff(entries.indptr).max() + 7, len(self.basis))
        solution = vectors.astype(np.float32, copy=False) @ self.basis
        centres = mean.astype(np.float32, copy=False) @ self.basis
        outer = ((not centred) * mass).astype(np.float32)
        matrix = entries.indptr, entries.indices, entries.data
        diagonals = factors @ self.diagonals
        solve_scattered(*matrix, self.points, centres, outer, diagonals, solution, scratch)
        return solution @ self.basis.T
