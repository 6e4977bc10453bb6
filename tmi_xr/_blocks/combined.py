"""Sparse tables made of others, which are put together whenever their rows are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._blocks.cellwise import Call, evaluate_sparse
from tmi_xr._blocks.sparse_view import RowSource, SparseView, read_in_batches


@dataclass(frozen=True, eq=False)
class FormulaSource:
    """A function of each cell of some views, which is zero where they all are."""

    call: Call
    views: Sequence[SparseView]
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return self.views[0].shape

    def read(self, rows: Array) -> Rows:
        return evaluate_sparse(self.call.take(rows), [v.select(rows).read() for v in self.views])

    def part(self, rows: Array) -> tuple[RowSource, Array]:
        views = [view.select(rows).detached() for view in self.views]
        return FormulaSource(self.call.take(rows), views, self.dtype), np.arange(rows.size)

    def row_sizes(self) -> Array:
        return np.sum([view.row_sizes() for view in self.views], axis=0)


@dataclass(frozen=True, eq=False)
class StackedSource:
    """Views one below the other (axis 0), or side by side (axis 1)."""

    views: Sequence[SparseView]
    axis: int

    @cached_property
    def _edges(self) -> Array:
        return np.cumsum([0, *(view.shape[self.axis] for view in self.views)])

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.views[0].shape
        return (n_rows, int(self._edges[-1])) if self.axis else (int(self._edges[-1]), n_columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{view.dtype for view in self.views})

    def _selected(self, rising: Array) -> list[SparseView]:
        if self.axis:
            return [view.select(rising) for view in self.views]
        shares = np.split(rising, np.searchsorted(rising, self._edges[1:-1]))
        parts = zip(self.views, shares, self._edges, strict=False)
        return [view.select(rows - first) for view, rows, first in parts if rows.size]

    def read(self, rows: Array) -> Rows:
        return read_in_batches(self, rows, self._batches)

    def _batches(self, rows: Array) -> Iterator[Rows]:
        parts = [view.read().astype(self.dtype, copy=False) for view in self._selected(rows)]
        yield from [sparse.hstack(parts, format="csr")] if self.axis else parts

    def part(self, rows: Array) -> tuple[RowSource, Array]:
        rising, places = np.unique(rows, return_inverse=True)
        return StackedSource([v.detached() for v in self._selected(rising)], self.axis), places

    def row_sizes(self) -> Array:
        sizes = [view.row_sizes() for view in self.views]
        return np.sum(sizes, axis=0) if self.axis else np.concatenate(sizes)
