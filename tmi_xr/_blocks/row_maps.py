"""Tables made from other tables, a fixed group of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import getitem

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._blocks.expressions import BLOCK_ENTRIES, Expression, Plan, joined
from tmi_xr._blocks.scheduler import compute, shared, task
from tmi_xr._blocks.sparse_view import from_blocks, lazy_dense, lazy_from_sparse
from tmi_xr._blocks.table import Table, row_slices

# A group fits in a dense block. Other values would change what each seed draws.
_GROUP_CELLS, _GROUP_ROWS = 2**23, 1024


@dataclass(frozen=True)
class RowMap:
    """`function(rows, number)` gives the new rows for a group of rows and its number.

    Groups depend on the table's shape alone, so a function that seeds its random numbers with
    `number` gives the same table however that is chunked, stored or scheduled.
    """

    function: Callable[[Rows, int], Rows]
    n_columns: int
    dtype: np.dtype

    def apply(self, rows: Rows, numbers: Array) -> Rows:
        """Map whole groups, one below the other."""
        rows, size = sparse.csr_array(rows), _group_size(rows.shape[1])
        groups = (rows[start : start + size] for start in range(0, rows.shape[0], size))
        return joined(0, self.dtype, *map(self.function, groups, numbers.tolist()))


def _group_size(n_columns: int) -> int:
    return int(np.clip(_GROUP_CELLS // n_columns, 1, _GROUP_ROWS))


class _Mapped(Expression):
    def __init__(self, table: Table, row_map: RowMap, row_sizes: Array) -> None:
        views = [] if table.view is None else [table.view]
        super().__init__((table.shape[0], row_map.n_columns), row_map.dtype, *views)
        self.table, self.row_map, self.row_sizes = table.view or table, row_map, row_sizes

    def task_for(self, rows: Array, plan: Plan) -> Delayed:
        # Scattered rows need all of their groups, which are read a block's worth at a time.
        size = _group_size(self.table.shape[1])
        groups = np.unique(rows // size)
        entries = np.add.reduceat(self.row_sizes, np.arange(0, self.shape[0], size))[groups]
        batch = (np.cumsum(entries) - entries) // BLOCK_ENTRIES
        row_map, blocks = shared(self.row_map), []
        for numbers in np.split(groups, np.flatnonzero(np.diff(batch)) + 1):
            needed = (numbers[:, None] * size + np.arange(size)).ravel()
            needed = needed[needed < self.shape[0]]
            block = plan(self.inputs[0], needed) if self.inputs else self.table.block(needed)
            mapped = task(RowMap.apply, row_map, block, numbers)
            blocks.append(task(getitem, mapped, np.isin(needed, rows)))
        return task(joined, 0, self.dtype, *blocks)


def map_rows(table: Table, row_map: RowMap, row_sizes: Array) -> Array | da.Array:
    """Return the mapped table, held as the table is. `row_sizes` counts each row's non-zeros.

    What is in memory is mapped at once. What is not stays lazy, and sparse if it was.
    """
    mapped, size = _Mapped(table, row_map, row_sizes), _group_size(table.shape[1])
    if table.view is not None and not table.view.in_memory:
        return lazy_dense(mapped)
    # Blocks of whole groups, so that none is mapped twice.
    height = size * -(-row_slices(*table.shape, table.block_cells())[0].stop // size)
    pieces = np.split(np.arange(table.shape[0]), range(height, table.shape[0], height))
    if table.view is None and isinstance(table.array, da.Array):
        parts = [(task(dense, mapped.block(rows)), (rows.size, mapped.shape[1])) for rows in pieces]
        return from_blocks(parts, mapped.dtype)
    matrix = joined(0, mapped.dtype, *compute(map(mapped.block, pieces)))
    return matrix.toarray() if table.view is None else lazy_from_sparse(matrix)
