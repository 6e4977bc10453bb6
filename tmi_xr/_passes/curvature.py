"""The two forms in which an exact pass gathers the states' curvature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows, pair_of
from tmi_xr._cpu.compiled import append_columns
from tmi_xr._cpu.products import padded, scatter_matrices


class PairSums(NamedTuple):
    """Σ w·q·λᵢλⱼ for i ≤ j, over (pair, state)."""

    pairs: Array

    @classmethod
    def joined(cls, parts: Sequence["PairSums"]) -> "PairSums":
        return cls(sum((part.pairs for part in parts[1:]), parts[0].pairs))

    def matrices(self, states: slice, moments: Array) -> Array:
        packed = np.ascontiguousarray(self.pairs[:, states].T, np.float64)
        return packed.take(pair_of(len(moments) - 1), axis=1)


class DrawnCells(NamedTuple):
    """A random few cells of w·q, weighted to be unbiased, as CSR over (state, sample)."""

    cells: Rows
    points: Array  # the λ of those samples, `padded`

    @classmethod
    def joined(cls, parts: Sequence["DrawnCells"]) -> "DrawnCells":
        points = np.vstack([part.points for part in parts])
        return cls(side_by_side([part.cells for part in parts]), points)

    def matrices(self, states: slice, moments: Array) -> Array:
        """Mass and mean are known exactly, so the drawn cells give only the spread."""
        mass = np.maximum(moments[0], 1e-300)
        mean, pointers = (moments[1:] / mass).T, self.cells.indptr[states.start :][: len(mass) + 1]
        drawn = self.cells.data, self.cells.indices, pointers
        matrices = scatter_matrices(*drawn, self.points, padded(mean), mean.shape[1])
        matrices += (mass[:, None] * mean)[:, :, None] * mean[:, None, :]
        return matrices


def side_by_side(blocks: Sequence[Rows]) -> Rows:
    """As `sparse.hstack`, which takes a tenth of a pass on one thread, and a further copy."""
    kind = sparse.get_index_dtype(maxval=sum(block.nnz for block in blocks))
    pointers = np.sum([block.indptr for block in blocks], axis=0, dtype=kind)
    values, indices = np.empty(pointers[-1], np.float32), np.empty(pointers[-1], kind)
    places, width = pointers[:-1].copy(), 0
    for block in blocks:
        append_columns(block.data, block.indices, block.indptr, width, values, indices, places)
        width += block.shape[1]
    return sparse.csr_array((values, indices, pointers), shape=(len(places), width))
