"""Lazy sparse tables: one in memory, and selections, joins and cellwise functions of others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import getitem

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from tmi_xr._arrays import Array, Rows, with_values
from tmi_xr._blocks.scheduler import compute, shared, task

BLOCK_ENTRIES = 2**22  # about 50 MB of CSR, so that every thread can hold a few blocks
_MOST_VALUES = 2**24  # 128 MB; a fill with more is not worth telling from a dense table
Index = Array | slice
Function = Callable[..., Array]  # of arrays, cell by cell
Plan = Callable[["Expression", Array], Delayed]


class NoFillError(Exception):
    """The cells that are not stored differ too much to be described."""


@dataclass(frozen=True, eq=False)
class Fill:
    """What a table holds where it stores nothing: at (i, j), `values[rows[i], columns[j]]`.

    One number would not do: `reindex` fills some columns with NaN, which `fillna(0)` then undoes.
    """

    values: Array
    rows: Array
    columns: Array

    @classmethod
    def of(cls, values: Array, rows: Array, columns: Array) -> "Fill":
        """Keep only the rows and columns of `values` that are in use, and each of them once."""
        for _ in range(2):
            if len(values) > 1:
                used, rows = np.unique(rows, return_inverse=True)
                values = np.ascontiguousarray(values[used])
                as_bytes = values.view(f"V{values[0].nbytes}").ravel()  # so that NaN equals NaN
                _, first, same = np.unique(as_bytes, return_index=True, return_inverse=True)
                values, rows = values[first], same[rows]
            values, rows, columns = values.T, columns, rows
        return cls(values, rows, columns)

    @classmethod
    def broadcast(cls, values: Array, shape: tuple[int, int]) -> "Fill":
        """Spread one row, one column or one cell over a table."""
        return cls.of(values, *(np.arange(n) % m for n, m in zip(shape, values.shape, strict=True)))

    def at(self, rows: Array, columns: Array) -> Array:
        return self.values[self.rows[rows], self.columns[columns]]

    def select(self, rows: Array, columns: Array | slice = slice(None)) -> "Fill":
        return Fill.of(self.values, self.rows[rows], self.columns[columns])

    def transposed(self) -> "Fill":
        return Fill(self.values.T, self.columns, self.rows)


def _combined(function: Function, fills: Sequence[Fill]) -> Fill:
    """Return `function(*fills)`, cell by cell."""
    some_rows, rows = _distinct([fill.rows for fill in fills])
    some_columns, columns = _distinct([fill.columns for fill in fills])
    if some_rows.size * some_columns.size > _MOST_VALUES:
        raise NoFillError
    cells = np.ix_(some_rows, some_columns)
    return Fill.of(function(*(fill.at(*cells) for fill in fills)), rows, columns)


def _concatenated(fills: Sequence[Fill], axis: int) -> Fill:
    """Join fills along an axis."""
    if axis:
        return _concatenated([fill.transposed() for fill in fills], 0).transposed()
    some_columns, columns = _distinct([fill.columns for fill in fills])
    starts = np.cumsum([0, *(len(fill.values) for fill in fills)])
    if starts[-1] * some_columns.size > _MOST_VALUES:
        raise NoFillError
    values = np.vstack([fill.values[:, fill.columns[some_columns]] for fill in fills])
    rows = np.concatenate([fill.rows + start for fill, start in zip(fills, starts, strict=False)])
    return Fill.of(values, rows, columns)


def _distinct(labellings: Sequence[Array]) -> tuple[Array, Array]:
    """Return a position for each distinct combination of labels, and each position's number."""
    first, joint = np.zeros(1, np.intp), np.zeros_like(labellings[0])
    for labels in filter(np.any, labellings):
        pairs = joint * (labels.max() + 1) + labels
        _, first, joint = np.unique(pairs, return_index=True, return_inverse=True)
    return first, joint


class Expression:
    """A table whose rows are read as CSR with sorted indices. Its other cells hold `fill`."""

    ndim = 2  # which `dask.array.from_array` asks for

    def __init__(self, shape: tuple[int, int], dtype: np.dtype, *inputs: "Expression") -> None:
        self.shape, self.dtype, self.inputs = shape, dtype, inputs
        self.depth: int = 1 + max((each.depth for each in inputs), default=0)
        self.in_memory: bool = all(each.in_memory for each in inputs)
        self.needs_compute: bool = any(each.needs_compute for each in inputs)  # to know `fill`

    def task_for(self, rows: Array, plan: Plan) -> Delayed:
        """Return the task that reads distinct rising rows. `plan` gives those of the inputs."""
        raise NotImplementedError

    @cached_property
    def fill(self) -> Fill:
        return Fill.broadcast(np.zeros((1, 1), self.dtype), self.shape)

    @cached_property
    def row_sizes(self) -> Array:
        """A bound on the number of entries in each row."""
        return np.minimum(sum(each.row_sizes for each in self.inputs), self.shape[1])

    def is_sparse(self) -> bool:
        try:
            return not self.fill.values.any()
        except NoFillError:
            return False

    def select(self, rows: Index = slice(None), columns: Index = slice(None)) -> "Expression":
        return _Selection(self, np.arange(self.shape[0])[rows], np.arange(self.shape[1])[columns])

    def block(self, rows: Array) -> Delayed:
        """Return distinct rising rows, lazily. An input that is used twice is read once."""
        planned: dict[tuple[int, bytes], Delayed] = {}

        def plan(table: Expression, rows: Array) -> Delayed:
            if (key := (id(table), rows.tobytes())) not in planned:
                make = table.task_for if rows.size else partial(_no_entries, table)
                planned[key] = make(rows, plan)
            return planned[key]

        return plan(self, rows)

    def read(self, rows: slice = slice(None)) -> Rows:
        """Read in this thread. The result may share memory with the table, so do not change it."""
        block = self.block(np.arange(*rows.indices(self.shape[0])))
        return dask.get(block.dask, block.key)


def _no_entries(table: Expression, rows: Array, plan: Plan) -> Delayed:
    return shared(sparse.csr_array((rows.size, table.shape[1]), dtype=table.dtype))


class InMemory(Expression):
    def __init__(self, matrix: Rows) -> None:
        super().__init__(matrix.shape, matrix.dtype)
        matrix = sparse.csr_array(matrix)
        self.matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        self.row_sizes = np.diff(matrix.indptr).astype(np.int64)

    def task_for(self, rows: Array, plan: Plan) -> Delayed:
        return shared(self.matrix if rows.size == self.shape[0] else self.matrix[rows])


class Operand(Expression):
    """A dense array that a table is computed with, all of which is fill.

    It is one row or one column, or else a mask of whole rows and columns, as `reindex` makes.
    """

    task_for = _no_entries

    def __init__(self, array: Array | da.Array, shape: tuple[int, int]) -> None:
        super().__init__(shape, array.dtype)
        self.array, self.needs_compute = array.copy(), isinstance(array, da.Array)
        self.row_sizes = np.zeros(shape[0], np.int64)

    @cached_property
    def fill(self) -> Fill:
        if 1 in self.array.shape:
            return Fill.broadcast(compute([self.array])[0], self.shape)
        mask = self.array
        rows, columns, count = compute([mask.any(1), mask.any(0), mask.sum()])
        if count != rows.sum() * columns.sum():
            raise NoFillError
        both = np.array([[False, False], [False, True]])
        return Fill.of(both, rows.astype(np.intp), columns.astype(np.intp))


class _Selection(Expression):
    def __init__(self, table: Expression, rows: Array, columns: Array) -> None:
        super().__init__((rows.size, columns.size), table.dtype, table)
        self.table, self.rows, self.columns = table, rows, columns

    def select(self, rows: Index = slice(None), columns: Index = slice(None)) -> Expression:
        return _Selection(self.table, self.rows[rows], self.columns[columns])

    def task_for(self, rows: Array, plan: Plan) -> Delayed:
        rising, order = np.unique(self.rows[rows], return_inverse=True)
        block = plan(self.table, rising)
        if not np.array_equal(self.columns, np.arange(self.table.shape[1])):
            block = task(_take_columns, block, self.columns)
        return block if np.array_equal(rising, self.rows[rows]) else task(getitem, block, order)

    @cached_property
    def fill(self) -> Fill:
        return self.table.fill.select(self.rows, self.columns)

    @cached_property
    def row_sizes(self) -> Array:
        return self.table.row_sizes[self.rows]


def _take_columns(rows: Rows, columns: Array) -> Rows:
    return rows[:, columns].sorted_indices()


class Concatenation(Expression):
    def __init__(self, tables: Sequence[Expression], axis: int) -> None:
        self.axis, self.edges = axis, np.cumsum([0, *(table.shape[axis] for table in tables)])
        (n_rows, n_columns), length = tables[0].shape, int(self.edges[-1])
        shape = (n_rows, length) if axis else (length, n_columns)
        super().__init__(shape, np.result_type(*{table.dtype for table in tables}), *tables)

    def task_for(self, rows: Array, plan: Plan) -> Delayed:
        if self.axis:
            return task(joined, 1, self.dtype, *(plan(table, rows) for table in self.inputs))
        shares = np.split(rows, np.searchsorted(rows, self.edges[1:-1]))
        parts = zip(self.inputs, shares, self.edges, strict=False)
        blocks = (plan(table, own - first) for table, own, first in parts if own.size)
        return task(joined, 0, self.dtype, *blocks)

    @cached_property
    def fill(self) -> Fill:
        return _concatenated([table.fill for table in self.inputs], self.axis)

    @cached_property
    def row_sizes(self) -> Array:
        sizes = [table.row_sizes for table in self.inputs]
        return np.sum(sizes, axis=0) if self.axis else np.concatenate(sizes)


def joined(axis: int, dtype: np.dtype, *blocks: Rows) -> Rows:
    return (sparse.hstack if axis else sparse.vstack)(blocks, format="csr", dtype=dtype)


class Cellwise(Expression):
    """`function(*tables)`, worked out at the cells that any of the tables stores."""

    def __init__(self, function: Function, dtype: np.dtype, tables: Sequence[Expression]) -> None:
        super().__init__(tables[0].shape, dtype, *tables)
        self.function = function

    def task_for(self, rows: Array, plan: Plan) -> Delayed:
        fills = [table.fill.select(rows) for table in self.inputs]
        blocks = (plan(table, rows) for table in self.inputs)
        return task(_at_entries, self.function, self.is_sparse(), fills, *blocks)

    @cached_property
    def fill(self) -> Fill:
        return _combined(self.function, [table.fill for table in self.inputs])


def _at_entries(function: Function, drop_zeros: bool, fills: list[Fill], *blocks: Rows) -> Rows:
    patterns = [with_values(block, np.ones(block.nnz, bool)) for block in blocks]
    union = sum(patterns[1:], patterns[0])

    def values(block: Rows, stored: Rows, fill: Fill) -> Array:
        if block.nnz == union.nnz:
            return block.data
        cells = union.tocoo(copy=False).coords
        return np.where(stored[cells], block[cells], fill.at(*cells))

    result = with_values(union, function(*map(values, blocks, patterns, fills))).copy()
    if drop_zeros:
        result.eliminate_zeros()
    return result
