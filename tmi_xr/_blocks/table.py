"""Any 2-D array as blocks of whole rows: one code path for NumPy, sparse and Dask input."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import getitem
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._blocks.expressions import BLOCK_ENTRIES
from tmi_xr._blocks.scheduler import compute, held_by_workers, shared, task, thread_count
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

    def blocks(self, most_cells: int | None = None, threads: int | None = None) -> list[Block]:
        """Return lazy blocks. Pass `most_cells` if the work on a block is going to be dense."""
        slices = row_slices(*self.shape, most_cells or self.block_cells(), threads)
        if self.view is not None:
            tasks = [self.view.block(rows) for rows in slices]
        elif isinstance(self.array, da.Array):
            tasks = rows_from_chunks(self.array, slices)
        else:
            tasks = [task(compact, self.array[rows]) for rows in slices]
        return [Block(rows, data) for rows, data in zip(slices, tasks, strict=True)]

    def block_cells(self, by_entries: bool = False) -> int:
        """Return the size of a block. Work that goes `by_entries` alone can take more cells."""
        if self.view is None:
            return _DENSE_BLOCK_CELLS
        entries = int(self.view.row_sizes.sum())
        cells_per_entry = self.shape[0] * self.shape[1] // max(1, entries)
        cells = BLOCK_ENTRIES * max(1, cells_per_entry)
        return cells if by_entries else min(cells, _SPARSE_BLOCK_CELLS)


def picked(
    blocks: list[Block], positions: Array, take: Callable[[Rows, Array], object] = getitem
) -> list[Block]:
    """Return blocks of the rows at these rising positions. Blocks without any are left out."""
    pieces = []
    for block in blocks:
        first, last = np.searchsorted(positions, [block.rows.start, block.rows.stop]).tolist()
        if last - first == block.rows.stop - block.rows.start:
            pieces.append(Block(slice(first, last), block.data))
        elif first < last:
            own = shared(positions[first:last] - block.rows.start)
            pieces.append(Block(slice(first, last), task(take, block.data, own)))
    return pieces


def gathered(blocks: list[Block], most_rows: int) -> list[Block]:
    """Join neighbouring blocks, up to `most_rows`."""
    groups: list[list[Block]] = []
    for block in blocks:
        if not groups or block.rows.stop - groups[-1][0].rows.start > most_rows:
            groups.append([])
        groups[-1].append(block)
    return [
        Block(slice(g[0].rows.start, g[-1].rows.stop), task(_stack, *(b.data for b in g)))
        if len(g) > 1
        else g[0]
        for g in groups
    ]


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


def _stack(*parts: Rows) -> Rows:
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.vstack(parts)


def compact(rows: Rows) -> Rows:
    """Return the rows as CSR if that is the smaller form, or if they are sparse already."""
    if sparse.issparse(rows):
        return sparse.csr_array(rows)
    rows = np.asarray(rows)
    if rows.dtype == np.float16 or not rows.dtype.isnative:  # SciPy takes neither
        rows = rows.astype(np.float64)
    return sparse.csr_array(rows) if np.count_nonzero(rows) < SPARSE_BELOW * rows.size else rows


def rows_from_chunks(array: da.Array, slices: list[slice]) -> list[Delayed]:
    # Blocks that share a band of chunks hold it in memory together. A band that is too tall for
    # that, as when a table is chunked by columns, is read anew for each block.
    band_bytes = max(array.chunks[0]) * array.shape[1] * array.dtype.itemsize
    held = held_by_workers(array)
    if band_bytes > _TALL_BAND_BYTES and array.numblocks[1] > 1 and not held:
        return [task(_read_alone, array[rows]) for rows in slices]
    edges = np.cumsum((0, *array.chunks[0]))
    chunks = array.to_delayed(optimize_graph=not held)  # which would hide the futures
    tasks = []
    for rows in slices:
        first = np.searchsorted(edges, rows.start, side="right") - 1
        parts = []
        for band in range(first, np.searchsorted(edges, rows.stop)):
            within = slice(max(0, rows.start - edges[band]), rows.stop - edges[band])
            parts += [task(_cut, chunk, within) for chunk in chunks[band]]
        tasks.append(task(_assemble, array.numblocks[1], *parts))
    return tasks


def _read_alone(rows: da.Array) -> Rows:
    return compact(rows.compute(scheduler=dask.get))


def _cut(chunk: Rows, rows: slice) -> Rows:
    part = compact(chunk[rows])
    # A view would keep the whole chunk alive.
    return part.copy() if part.shape != chunk.shape else part


def _assemble(per_band: int, *parts: Rows) -> Rows:
    bands = [parts[first : first + per_band] for first in range(0, len(parts), per_band)]
    if all(map(sparse.issparse, parts)):
        return sparse.block_array(bands, format="csr")
    return compact(np.block([[dense(part) for part in band] for band in bands]))
