"""A table as the three arrays of CSR in a Zarr group."""

from collections.abc import Iterable
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import zarr
from scipy import sparse
from zarr.abc.store import Store
from zarr.codecs import BloscCodec, Crc32cCodec

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.canonical import canonical_csr
from tmi_xr._blocks.expressions import Expression, Plan, joined
from tmi_xr._blocks.scheduler import Delayed, task
from tmi_xr._store.guard import GuardedStore, damaged, reporting_damage

_CHUNK = 2**18  # entries: about 1 MB, which is worth a request to an object store
_BATCH = 2**22  # entries read at once, when only some of them are wanted
_ARRAYS = ("indptr", "indices", "data")


def write_csr(store: Store, group: str, blocks: Iterable[Rows]) -> None:
    """Write consecutive blocks of rows, which all have one dtype."""
    create = partial(
        zarr.create_group(store, path=group, zarr_format=3).create_array,
        chunks=(_CHUNK,),
        compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
        config={"write_empty_chunks": True},
    )
    sizes = [np.zeros(1, np.int64)]
    for at, block in enumerate(blocks):
        rows = canonical_csr(sparse.csr_array(block) if isinstance(block, np.ndarray) else block)
        if not at:
            index_type = np.int32 if rows.shape[1] < 2**31 else np.int64
            indices = create("indices", shape=(0,), dtype=index_type)
            data = create("data", shape=(0,), dtype=rows.dtype)
        indices.append(rows.indices)
        data.append(rows.data.astype(data.dtype, casting="safe", copy=False))
        sizes.append(np.diff(rows.indptr))
    create("indptr", data=np.cumsum(np.concatenate(sizes)))


class StoredSource(Expression):
    """The rows of a sparse store. It pickles as its location, so workers read for themselves."""

    def __init__(self, store: GuardedStore, group: str, shape: tuple[int, int]) -> None:
        self.store, self.location, self.group, self.shape = store, store.location, group, shape
        super().__init__(shape, self._arrays[2].dtype)
        self.in_memory = False

    def __getstate__(self) -> dict[str, object]:
        return {k: v for k, v in vars(self).items() if k not in ("_arrays", "fill", "row_sizes")}

    @cached_property
    def _arrays(self) -> tuple[zarr.Array, ...]:
        read = partial(zarr.open_array, self.store, mode="r", zarr_format=3)
        with reporting_damage(self.location):
            indptr, indices, data = (read(path=f"{self.group}/{name}") for name in _ARRAYS)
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
            starts = np.asarray(indptr[int(first) : int(stop) + 1])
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
            indices, data = (np.asarray(array[entries]) for array in self._arrays[1:])
        if indices.size and not 0 <= indices.min() <= indices.max() < self.shape[1]:
            raise damaged(self.location, f"an index is out of range for {self.shape[1]:,} states")
        indptr = (starts - starts[0]).astype(indices.dtype if indices.size < 2**31 else np.int64)
        rows = sparse.csr_array((data, indices, indptr), shape=(starts.size - 1, self.shape[1]))
        if not rows.has_canonical_format:
            raise damaged(self.location, "the indices of a row repeat or are out of order")
        return rows
