"""Sparse rows shown as an ordinary lazy dense array."""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import dask.array as da
import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows

_DENSE_CHUNK_CELLS = 2**22


class RowSource(Protocol):
    """A sparse table, in memory or in a store."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def read(self, rows: Array) -> Rows:
        """Return the rows at these positions, which may repeat or be out of order, as CSR."""

    def part(self, rows: Array) -> tuple["RowSource", Array]:
        """Return what a worker needs to read these rows: a source, and their positions in it."""

    def row_sizes(self) -> Array:
        """Return the number of stored entries in each row."""


def read_in_batches(
    source: RowSource, rows: Array, batches: Callable[[Array], Iterable[Rows]]
) -> Rows:
    """Read any rows, given `batches`, which yields distinct rising rows a few at a time."""
    if not rows.size:
        return sparse.csr_array((0, source.shape[1]), dtype=source.dtype)
    rising = (np.diff(rows) > 0).all()
    distinct, order = (rows, None) if rising else np.unique(rows, return_inverse=True)
    parts = list(batches(distinct))
    matrix = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
    return matrix if rising else matrix[order]


class MemorySource:
    def __init__(self, matrix: Rows) -> None:
        self._matrix = sparse.csr_array(matrix)
        self.shape = self._matrix.shape
        self.dtype = self._matrix.dtype

    def read(self, rows: Array) -> Rows:
        if rows.size and (np.diff(rows) == 1).all():
            whole = rows.size == self.shape[0]
            return self._matrix if whole else self._matrix[rows[0] : rows[-1] + 1]
        return self._matrix[rows]

    def part(self, rows: Array) -> tuple[RowSource, Array]:
        return MemorySource(self.read(rows)), np.arange(rows.size)

    def row_sizes(self) -> Array:
        return np.diff(self._matrix.indptr)


@dataclass(frozen=True, eq=False)
class SparseView:
    """Some rows and columns of a source. Slicing it gives dense values, as Dask expects."""

    source: RowSource
    rows: Array
    columns: Array
    ndim = 2

    @classmethod
    def whole(cls, source: RowSource) -> "SparseView":
        return cls(source, np.arange(source.shape[0]), np.arange(source.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.size, self.columns.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def select(self, rows: Any = slice(None), columns: Any = slice(None)) -> "SparseView":
        return replace(self, rows=self.rows[rows], columns=self.columns[columns])

    def row_sizes(self) -> Array:
        """Return a bound on the number of entries in each row."""
        return self.source.row_sizes()[self.rows]

    def detached(self) -> "SparseView":
        """Return the same view, holding no more than its own rows need."""
        source, rows = self.source.part(self.rows)
        return replace(self, source=source, rows=rows)

    def read(self) -> Rows:
        """Return the view as CSR. It may share memory with the source, so do not change it."""
        matrix = self.source.read(self.rows)
        if np.array_equal(self.columns, np.arange(matrix.shape[1])):
            return matrix
        matrix = matrix[:, self.columns]
        matrix.sort_indices()
        return matrix

    def __getitem__(self, key: tuple[Any, Any]) -> Array:
        # Each axis is indexed by itself, and an integer drops its axis.
        rows, columns = self.rows[key[0]], self.columns[key[1]]
        view = replace(self, rows=np.atleast_1d(rows), columns=np.atleast_1d(columns))
        return view.read().toarray().reshape(np.shape(rows) + np.shape(columns))


def dense_chunks(shape: tuple[int, int]) -> tuple[int, int]:
    """Return the chunk shape in which a sparse table is shown."""
    return max(1, _DENSE_CHUNK_CELLS // max(1, shape[1])), max(1, shape[1])


class _SparseBacked(da.Array):
    """A Dask array that selects from its view.

    Dask's own way of reordering rows makes a task for each pair of chunks.
    """

    __slots__ = ()

    def __getitem__(self, key: Any) -> da.Array:
        view = self.dask.layers.get(f"original-{self.name}")  # gone after an assignment
        parts = key if isinstance(key, tuple) else (key,)
        parts += (slice(None),) * (2 - len(parts))
        lists = [part for part in parts if not isinstance(part, slice)]
        if view is None or len(parts) != 2 or len(lists) > 1 or not all(map(_is_list, lists)):
            return super().__getitem__(key)
        if all(isinstance(part, slice) and part == slice(None) for part in parts):
            return self.copy()
        return lazy_dense(view[f"original-{self.name}"].select(*parts))

    def copy(self) -> da.Array:
        return _SparseBacked(self.dask, self.name, self.chunks, meta=self._meta)

    def __reduce__(self) -> tuple[Any, ...]:
        return _SparseBacked, super().__reduce__()[1]


def _is_list(key: Any) -> bool:
    return isinstance(key, np.ndarray) and key.ndim == 1 and key.dtype.kind in "biu"


def lazy_dense(view: SparseView) -> da.Array:
    """Show a view as a Dask array, beneath which `Table` finds the sparse rows again."""
    array = da.from_array(
        view,
        chunks=dense_chunks(view.shape),
        name=f"sparse-table-{uuid.uuid4().hex}",
        fancy=False,
        asarray=False,
        meta=np.empty((0, 0), view.dtype),
    )
    return _SparseBacked(array.dask, array.name, array.chunks, meta=array._meta)


def lazy_from_sparse(matrix: Rows) -> da.Array:
    """Show a SciPy matrix, free of duplicate entries, as a Dask array."""
    return lazy_dense(SparseView.whole(MemorySource(matrix)))


def dense_chunk(chunk: Rows) -> Array:
    """Turn a chunk of a user's Dask array, on which xarray cannot work while it is SciPy's."""
    return chunk.toarray()
