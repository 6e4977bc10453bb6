"""A table as the three arrays of CSR in a Zarr group."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import zarr
from scipy import sparse
from zarr.abc.store import Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.sync import sync

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.canonical import canonical_csr
from tmi_xr._blocks.expressions import Expression, Plan, joined
from tmi_xr._blocks.scheduler import Delayed, task
from tmi_xr._store.guard import GuardedStore, damaged, reporting_damage
from tmi_xr._store.layout import METADATA
from tmi_xr._store.location import Location

_CHUNK = 2**18  # entries: about 1 MB, which is worth a request to an object store
_BATCH = 2**22  # entries read at once, when only some of them are wanted
_ARRAYS = ("indptr", "indices", "data")


class _Column:
    """A 1-D array that grows by whole chunks, and takes a wider dtype when values need one."""

    def __init__(self, store: Store, path: str) -> None:
        self.store, self.path = store, path
        self.waiting: list[Array] = []
        self.n_waiting = 0
        self.array: Any = None

    def add(self, values: Array) -> None:
        self.waiting.append(values)
        self.n_waiting += values.size
        if self.n_waiting >= 4 * _CHUNK:
            self.write(self.n_waiting // _CHUNK * _CHUNK)

    def write(self, count: int | None = None) -> None:
        values = np.concatenate(self.waiting)
        if self.array is None:
            self.array = self._create(values.dtype, 0)
        elif (dtype := np.result_type(self.array.dtype, values.dtype)) != self.array.dtype:
            self._widen(dtype)
        count = values.size if count is None else count
        self.array.append(values[:count].astype(self.array.dtype, copy=False))
        self.waiting, self.n_waiting = [values[count:].copy()], values.size - count

    def _widen(self, dtype: np.dtype) -> None:
        """Write each chunk again in its place. The old handle still reads the narrow ones."""
        narrow = self.array
        sync(self.store.delete(f"{self.path}/{METADATA}"))
        self.array = self._create(dtype, narrow.shape[0])
        for start in range(0, narrow.shape[0], _BATCH):
            self.array[start : start + _BATCH] = narrow[start : start + _BATCH].astype(dtype)

    def _create(self, dtype: np.dtype, size: int) -> zarr.Array:
        return zarr.create_array(
            self.store,
            name=self.path,
            shape=(size,),
            chunks=(_CHUNK,),
            dtype=dtype,
            compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
            zarr_format=3,
            config={"write_empty_chunks": True},
        )


def write_csr(store: Store, group: str, blocks: Iterable[Rows]) -> tuple[int, int]:
    """Write consecutive blocks of rows. Return the number of rows, and the greatest width."""
    zarr.create_group(store, path=group, zarr_format=3)
    columns = indptr, indices, data = [_Column(store, f"{group}/{name}") for name in _ARRAYS]
    indptr.add(np.zeros(1, np.int64))
    n_rows = n_entries = width = 0
    for block in blocks:
        rows = canonical_csr(sparse.csr_array(block) if isinstance(block, np.ndarray) else block)
        indptr.add(rows.indptr[1:].astype(np.int64) + n_entries)
        indices.add(rows.indices.astype(np.int32 if rows.shape[1] < 2**31 else np.int64))
        data.add(rows.data)
        n_rows, n_entries = n_rows + rows.shape[0], n_entries + rows.nnz
        width = max(width, rows.shape[1])
    for column in columns:
        column.waiting = column.waiting or [np.empty(0, np.int32)]
        column.write()
    return n_rows, width


class StoredSource(Expression):
    """The rows of a sparse store. It pickles as its location, so workers read for themselves."""

    def __init__(self, location: Location, stamp: str, group: str, shape: tuple[int, int]) -> None:
        self.location, self.stamp, self.group, self.shape = location, stamp, group, shape
        super().__init__(shape, self._arrays[2].dtype)
        self.in_memory = False

    def __getstate__(self) -> dict[str, object]:
        return {k: v for k, v in vars(self).items() if k not in ("_arrays", "fill", "row_sizes")}

    @cached_property
    def _arrays(self) -> tuple[Any, ...]:
        paths = [f"{self.group}/{name}" for name in _ARRAYS]
        store = GuardedStore(self.location, self.stamp, paths)
        with reporting_damage(self.location):
            arrays = [zarr.open_array(store, path=path, mode="r", zarr_format=3) for path in paths]
        indptr, indices, data = arrays
        if (
            indptr.shape != (self.shape[0] + 1,)
            or indices.shape != data.shape
            or {indptr.dtype.kind, indices.dtype.kind} != {"i"}
        ):
            raise damaged(self.location, f"its arrays do not make a table of shape {self.shape}")
        return indptr, indices, data

    @cached_property
    def row_sizes(self) -> Array:
        return np.diff(self._starts(0, self.shape[0]))

    def task_for(self, rows: Array, plan: Plan) -> Delayed:
        return task(self._read, rows)

    def _read(self, rows: Array) -> Rows:
        first, *rest = self._batches(rows)
        return joined(0, self.dtype, first, *rest) if rest else first

    def _batches(self, rows: Array) -> Iterable[Rows]:
        """Read rising rows, and skip the chunks that hold none of them."""
        starts = self._starts(rows[0], rows[-1] + 1)
        rows = rows - rows[0]
        begins, ends = starts[rows], starts[rows + 1]
        apart = begins[1:] // _CHUNK > ends[:-1] // _CHUNK + 1
        if rows.size <= rows[-1]:
            apart |= np.diff(begins // _BATCH) > 0
        for first, stop in pairwise([0, *(np.flatnonzero(apart) + 1), rows.size]):
            wanted = rows[first:stop]
            span = self._span(starts[wanted[0] : wanted[-1] + 2])
            yield span if span.shape[0] == wanted.size else span[wanted - wanted[0]]

    def _starts(self, first: int, stop: int) -> Array:
        indptr, indices, _ = self._arrays
        with reporting_damage(self.location):
            starts = indptr[int(first) : int(stop) + 1]
        n_entries = indices.shape[0]
        if (
            (np.diff(starts, prepend=0, append=n_entries) < 0).any()
            or (first == 0 and starts[0] != 0)
            or (stop == self.shape[0] and starts[-1] != n_entries)
        ):
            raise damaged(self.location, f"indptr does not rise from 0 to {n_entries:,}")
        return starts

    def _span(self, starts: Array) -> Rows:
        entries = slice(int(starts[0]), int(starts[-1]))
        with reporting_damage(self.location):
            indices, data = (array[entries] for array in self._arrays[1:])
        if indices.size and not 0 <= indices.min() <= indices.max() < self.shape[1]:
            raise damaged(self.location, f"an index is out of range for {self.shape[1]:,} states")
        indptr = (starts - starts[0]).astype(indices.dtype if indices.size < 2**31 else np.int64)
        rows = sparse.csr_array((data, indices, indptr), shape=(starts.size - 1, self.shape[1]))
        if not rows.has_canonical_format:
            raise damaged(self.location, "the indices of a row repeat or are out of order")
        return rows
