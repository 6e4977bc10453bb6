"""Any 2-D array as blocks of whole rows: one code path for NumPy, sparse and Dask input."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._blocks.expressions import BLOCK_ENTRIES
from tmi_xr._blocks.scheduler import compute, futures_of, shared, task, thread_count
from tmi_xr._blocks.sparse_view import sparse_beneath

_SMALLEST_BLOCK_CELLS = 2**19  # below this a task costs more than it saves
_DENSE_BLOCK_CELLS = 2**23  # 64 MB, so that every thread can hold a few blocks
_SPARSE_BLOCK_CELLS = 2**28  # so that a visit to every cell of a block takes under a second
SPARSE_BELOW = 0.25  # share of non-zeros under which CSR takes less than half the memory
_TALL_BAND_BYTES = 2**28  # a band of chunks that a worker can hold beside its blocks
_MOST_BLOCKS = 4  # that the client holds at once, however large the cluster


class Block(NamedTuple):
    rows: slice  # where the block lies in its table
    data: Delayed  # computes to a `csr_array` or a NumPy array


def row_slices(
    n_rows: int, n_columns: int, most_cells: int = _DENSE_BLOCK_CELLS, threads: int | None = None
) -> list[slice]:
    """Cut rows into equal blocks of at most `most_cells`, the same number for each thread."""
    most_cells = dask.config.get("tmi.block-cells", None) or most_cells
    cells, threads = n_rows * n_columns, threads or thread_count()
    count = max(-(-cells // most_cells), min(threads, cells // _SMALLEST_BLOCK_CELLS))
    if count > threads:
        count += -count % threads
    return even_slices(n_rows, count)


def useful_threads(cells: int) -> int:
    return max(1, min(thread_count(), cells // _SMALLEST_BLOCK_CELLS))


def even_slices(n_rows: int, count: int) -> list[slice]:
    edges = np.linspace(0, n_rows, max(1, min(count, n_rows)) + 1).astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]


class Table:
    """A (sample, state) array. Blocks do not depend on how the array happens to be chunked."""

    def __init__(self, array: Array | da.Array) -> None:
        self.array: Rows = array
        self.shape: tuple[int, int] = self.array.shape
        self.view = sparse_beneath(array)

    def blocks(
        self, most_cells: int | None = None, threads: int | None = None, rows: Array | None = None
    ) -> list[Block]:
        """Return lazy blocks of all rows, or of these rising ones.

        Pass `most_cells` if the work on a block is going to be dense.
        """
        rows = np.arange(self.shape[0]) if rows is None else rows
        slices = row_slices(len(rows), self.shape[1], most_cells or self.block_cells(), threads)
        return [Block(own, self.block(rows[own])) for own in slices]

    def block_cells(self, by_entries: bool = False) -> int:
        """Return the size of a block. Work that goes `by_entries` alone can take more cells."""
        if self.view is None:
            return _DENSE_BLOCK_CELLS
        entries = int(self.view.row_sizes.sum())
        cells_per_entry = self.shape[0] * self.shape[1] // max(1, entries)
        cells = BLOCK_ENTRIES * max(1, cells_per_entry)
        return cells if by_entries else min(cells, _SPARSE_BLOCK_CELLS)

    def block(self, rows: Array) -> Delayed:
        """Return distinct rising rows, lazily."""
        if self.view is not None:
            return self.view.block(rows)
        index = _as_index(rows)
        if isinstance(self.array, np.ndarray) and isinstance(index, slice):
            return task(compact, self.array[index])
        if self._bands is None:
            return task(_read_alone, self.array[index])
        return _from_bands(self._bands, rows)

    @cached_property
    def _bands(self) -> dict[int, list[Delayed]] | None:
        """Each band of chunks, by its first row. Blocks that share a band hold it together.

        None if a band is too tall for that, as when a table is chunked by columns.
        """
        if isinstance(array := self.array, np.ndarray):
            return {rows.start: [shared(array[rows])] for rows in row_slices(*self.shape)}
        band_bytes, held = array.chunksize[0] * array.shape[1] * array.itemsize, futures_of(array)
        if band_bytes > _TALL_BAND_BYTES and array.numblocks[1] > 1 and not held:
            return None
        chunks = array.to_delayed(optimize_graph=not held)  # which would hide the futures
        return dict(zip(accumulate(array.chunks[0], initial=0), chunks.tolist(), strict=False))


def gathered(blocks: list[Block], rows: Array) -> Delayed:
    """Return distinct rising rows, out of consecutive blocks, as one."""
    return _from_bands({block.rows.start: [block.data] for block in blocks}, rows)


def _from_bands(bands: dict[int, list[Delayed]], rows: Array) -> Delayed:
    shares, parts = np.split(rows, np.searchsorted(rows, list(bands)[1:])), []
    for (first, chunks), own in zip(bands.items(), shares, strict=True):
        if own.size:
            parts += [task(_cut, chunk, _as_index(own - first)) for chunk in chunks]
    return task(_assemble, len(chunks), *parts)


def blocks_in_turn(blocks: list[Block]) -> Iterator[Rows]:
    """Compute blocks in order, a few at a time."""
    step = min(thread_count(), _MOST_BLOCKS)
    for start in range(0, len(blocks), step):
        yield from compute(block.data for block in blocks[start : start + step])


def lazy_square(tile: Callable[[Block, Block], Array], blocks: list[Block]) -> da.Array:
    """Return the float64 array whose tiles are `tile(a, b)`, for blocks with computed data."""
    parts = (
        da.from_delayed(task(Block, rows, data), (rows.stop - rows.start,), object)
        for rows, data in blocks
    )
    side = da.concatenate(list(parts))
    return da.blockwise(tile, "ij", side, "i", side, "j", meta=np.empty((0, 0)), align_arrays=False)


def compact(rows: Rows) -> Rows:
    """Return the rows as CSR if that is the smaller form, or if they are sparse already."""
    if sparse.issparse(rows):
        return sparse.csr_array(rows)
    rows = np.asarray(rows)
    if rows.dtype == np.float16 or not rows.dtype.isnative:  # SciPy takes neither
        rows = rows.astype(np.float64)
    return sparse.csr_array(rows) if np.count_nonzero(rows) < SPARSE_BELOW * rows.size else rows


def _as_index(rows: Array) -> Array | slice:
    """Return consecutive rows as a slice, which copies nothing."""
    if not rows.size:
        return slice(0)
    return slice(int(rows[0]), int(rows[-1]) + 1) if rows[-1] - rows[0] < rows.size else rows


def _read_alone(rows: da.Array) -> Rows:
    return compact(rows.compute(scheduler=dask.get))


def _cut(chunk: Rows, rows: Array | slice) -> Rows:
    part = compact(chunk[rows])
    # A view would keep the whole chunk alive.
    return part.copy() if part.shape != chunk.shape else part


def _assemble(per_band: int, *parts: Rows) -> Rows:
    bands = [parts[first : first + per_band] for first in range(0, len(parts), per_band)]
    if all(map(sparse.issparse, parts)):
        return sparse.block_array(bands, format="csr")
    return compact(np.block([[dense(part) for part in band] for band in bands]))
