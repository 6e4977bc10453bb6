"""Tables made from other tables, a fixed group of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._blocks.scheduler import compute, shared, task, thread_count
from tmi_xr._blocks.sparse_view import (
    MemorySource,
    RowSource,
    SparseView,
    lazy_dense,
    lazy_from_sparse,
    read_in_batches,
)
from tmi_xr._blocks.table import Block, Table, rows_from_chunks

_DENSE_CELLS = 2**23
_BATCH_ENTRIES = 2**22


@dataclass(frozen=True)
class RowMap:
    """`function(rows, number)` gives the new rows for a group of rows and its number.

    Groups depend on the table's shape alone, so a function that seeds its random numbers with
    `number` gives the same table however that is chunked, stored or scheduled.
    """

    function: Callable[[Rows, int], Rows]
    n_columns: int
    dtype: np.dtype[Any]

    def apply(self, rows: Rows, numbers: Array, group_size: int) -> Rows:
        """Map consecutive groups."""
        rows = sparse.csr_array(rows)
        groups = (rows[start : start + group_size] for start in range(0, rows.shape[0], group_size))
        mapped = [self.function(g, int(n)) for g, n in zip(groups, numbers, strict=True)]
        return sparse.vstack(mapped, format="csr").astype(self.dtype, copy=False)


@dataclass(frozen=True, eq=False)
class DerivedSource:
    """Rows that are computed from a view's whenever they are read."""

    parent: SparseView
    row_map: RowMap
    group_size: int
    numbers: Array  # of the groups that `parent` holds
    sizes: Array  # entries in each row of `parent`, which bound those made from it

    @property
    def shape(self) -> tuple[int, int]:
        return self.parent.shape[0], self.row_map.n_columns

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.row_map.dtype

    def row_sizes(self) -> Array:
        return self.sizes

    def part(self, rows: Array) -> tuple[RowSource, Array]:
        return self._groups_of(rows)

    def _groups_of(self, rows: Array) -> tuple["DerivedSource", Array]:
        groups, place = np.unique(rows // self.group_size, return_inverse=True)
        needed = (groups[:, None] * self.group_size + np.arange(self.group_size)).ravel()
        needed = needed[needed < self.shape[0]]
        part = replace(
            self,
            parent=self.parent.select(needed).detached(),
            numbers=self.numbers[groups],
            sizes=self.sizes[needed],
        )
        return part, place * self.group_size + rows % self.group_size

    def read(self, rows: Array) -> Rows:
        return read_in_batches(self, rows, self._batches)

    def _batches(self, rows: Array) -> Iterator[Rows]:
        whole, rows = self._groups_of(rows)
        entries_before = np.cumsum(whole.sizes) - whole.sizes
        batch = entries_before[rows - rows % self.group_size] // _BATCH_ENTRIES
        for wanted in np.split(rows, np.flatnonzero(np.diff(batch)) + 1):
            part, wanted = whole._groups_of(wanted)
            mapped = self.row_map.apply(part.parent.read(), part.numbers, self.group_size)
            yield mapped if wanted.size == mapped.shape[0] else mapped[wanted]


def map_rows(table: Table, row_map: RowMap, sizes: Array) -> Any:
    """Return the mapped table, held as the table is. `sizes` counts each row's non-zeros.

    What is in memory is mapped at once. What is not stays lazy, and sparse if it was.
    """
    group_size = int(np.clip(_DENSE_CELLS // table.shape[1], 1, 1024))
    numbers = np.arange(-(-table.shape[0] // group_size))
    view = table.view
    if view is None and isinstance(table.array, da.Array):
        return _map_chunks(table.array, row_map, group_size, numbers)
    view = view or SparseView.whole(MemorySource(_gather(table)))
    mapped = lazy_dense(SparseView.whole(DerivedSource(view, row_map, group_size, numbers, sizes)))
    if not isinstance(view.source, MemorySource):
        return mapped
    matrix = _gather(Table(mapped))
    return matrix.toarray() if table.view is None else lazy_from_sparse(matrix)


def _gather(table: Table) -> Rows:
    blocks = compute(task(sparse.csr_array, block.data) for block in table.blocks())
    return sparse.vstack(blocks, format="csr")


def _map_chunks(array: da.Array, row_map: RowMap, group_size: int, numbers: Array) -> da.Array:
    height = group_size * max(1, _DENSE_CELLS // (group_size * array.shape[1]))
    edges = [*range(0, array.shape[0], height), array.shape[0]]
    slices = [slice(start, stop) for start, stop in pairwise(edges)]
    row_map_once, chunks = shared(row_map), []
    for rows, block in zip(slices, rows_from_chunks(array, slices), strict=True):
        own = numbers[rows.start // group_size : -(-rows.stop // group_size)]
        mapped = task(_apply_dense, row_map_once, block, own, group_size)
        shape = rows.stop - rows.start, row_map.n_columns
        chunks.append(da.from_delayed(mapped, shape, meta=np.empty((0, 0), row_map.dtype)))
    return da.concatenate(chunks)


def _apply_dense(row_map: RowMap, rows: Rows, numbers: Array, group_size: int) -> Array:
    return row_map.apply(rows, numbers, group_size).toarray()


def blocks_in_turn(blocks: list[Block]) -> Iterator[Rows]:
    """Compute blocks in order, a few at a time."""
    step = min(thread_count(), 4)
    for start in range(0, len(blocks), step):
        yield from compute(block.data for block in blocks[start : start + step])
