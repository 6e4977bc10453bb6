"""Visiting the same blocks many times, with arrays that stay on the workers between visits."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call, getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.system import CPU_COUNT

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import (
    active_client,
    added,
    compute,
    memory_bytes,
    on_cluster,
    one_blas_thread,
    persist,
    reuse_freed_memory,
    shared,
    task,
    tree,
)
from tmi_xr._blocks.sparse_view import from_blocks
from tmi_xr._blocks.table import (
    SPARSE_BELOW,
    Block,
    Table,
    blocks_in_turn,
    even_slices,
    useful_threads,
)

_KEPT_SHARE = 0.3  # of the workers' memory; past it they would spill, which is slower than reading
_KEPT_DENSE_BYTES = 2**28  # on threads, which never spill
# Dask restores a lost block by repeating the steps that made it, and holds their inputs meanwhile.
_LONGEST_HISTORY = 12


def memory_load(table: Table, n_entries: int) -> float:
    """Return a table's size as a share of the memory that may hold it between passes."""
    cells, itemsize = table.shape[0] * table.shape[1], table.array.dtype.itemsize
    is_sparse = table.view is not None or n_entries < SPARSE_BELOW * cells
    size = n_entries * (itemsize + 4) if is_sparse else cells * itemsize
    if not on_cluster() and not is_sparse:
        return 0.0 if isinstance(table.array, np.ndarray) else size / _KEPT_DENSE_BYTES
    return size / (_KEPT_SHARE * memory_bytes())


class Sweep:
    """Calls `function(block, *each, *common)` on every block.

    `each` are arrays over all rows, of which a call gets its own. No call depends on an earlier
    sweep's tasks, so the graph never grows, and a lost worker costs only its share of one sweep.
    """

    def __init__(self, blocks: Sequence[Block], load: float = math.inf) -> None:
        """The blocks stay with the workers that read them if their `memory_load` allows."""
        self._load = load
        self._hold(blocks)

    def _hold(self, blocks: Sequence[Block]) -> None:
        self.blocks = list(blocks)
        if self._load <= 1:
            held = persist(block.data for block in blocks)
            self.blocks = [Block(b.rows, data) for b, data in zip(blocks, held, strict=True)]

    def preferred_workers(self) -> Sequence[str | None]:
        """Return the worker to ask for each block. One that is read anew is Dask's to place.

        Left to itself, Dask moves blocks to the worker that has Y first, and the others wait.
        """
        client = active_client() if self._load <= 1 else None
        # A worker that is short of memory takes no tasks, and so is not running.
        if not client or not (threads := client.sync(client.scheduler.ncores_running)):
            return [None] * len(self.blocks)
        keys = [block.data.key for block in self.blocks]
        holders = client.sync(client.scheduler.who_has, keys=keys)
        return shared_out([holders[key] for key in keys], threads)

    def share_out(self, cells: int, take: Callable[[Any, slice], Any]) -> None:
        """Cut the blocks finer if workers have joined that would have none."""
        count = -(-useful_threads(cells) // len(self.blocks))
        if count > 1 and on_cluster():
            self._hold(
                [
                    Block(slice(rows.start + s.start, rows.start + s.stop), task(take, data, s))
                    for rows, data in self.blocks
                    for s in even_slices(rows.stop - rows.start, count)
                ]
            )

    def mapped(
        self, function: Callable[..., Any], each: Iterable[Array], common: Iterable[Any]
    ) -> "Sweep":
        """Return a sweep over what the function makes of each block."""
        calls = zip(self.blocks, self.calls(function, each, common), strict=True)
        return Sweep([Block(block.rows, data) for block, data in calls], self._load)

    def calls(
        self, function: Callable[..., Any], each: Iterable[Array], common: Iterable[Any]
    ) -> list[Delayed]:
        # Dask would move the blocks to a larger input, if it saw the size of that.
        each, visit = tuple(each), shared(partial(_visit, function, tuple(common)))
        return [
            task(call, visit, data, *(array[rows] for array in each), name=function.__name__)
            for rows, data in self.blocks
        ]

    def gather(
        self, function: Callable[..., Any], each: Iterable[Array] = (), common: Iterable[Any] = ()
    ) -> list[Any]:
        return compute(self.calls(function, each, common))

    def total(
        self, function: Callable[..., Array], each: Iterable[Array] = (), common: Iterable[Any] = ()
    ) -> Array:
        return compute([tree(added, self.calls(function, each, common))])[0]

    def rows_and_total(
        self,
        function: Callable[..., tuple[Array, Any]],
        each: Iterable[Array],
        common: Iterable[Any],
    ) -> tuple[Array, Any]:
        """For a function that returns a pair: join the first parts, and add up the second."""
        rows, parts = unpaired(self.calls(function, each, common))
        total, *rows = compute([tree(added, parts), *rows])
        return np.concatenate(rows), total


def unpaired(pairs: list[Delayed]) -> tuple[list[Delayed], list[Delayed]]:
    """Return the first and the second parts of lazy pairs."""
    return [task(getitem, pair, 0) for pair in pairs], [task(getitem, pair, 1) for pair in pairs]


def _visit(function: Callable[..., object], common: tuple[object, ...], *own: object) -> object:
    reuse_freed_memory()
    return function(*own, *common)


def map_here(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map on this process's cores, for work that is smaller than its inputs' journey would be."""
    if len(items) == 1:
        return [function(items[0])]
    threads = dask.config.get("num_workers", None) or CPU_COUNT
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


class BlockArray:
    """An array over all rows, block by block."""

    def __init__(self, like: Iterable[Block], parts: Iterable[Delayed], history: int = 0) -> None:
        self.blocks = [Block(block.rows, part) for block, part in zip(like, parts, strict=True)]
        self._history = history  # the steps since its values were last in the graph itself

    @classmethod
    def of(cls, like: list[Block], values: Array) -> "BlockArray":
        return cls(like, persist(shared(values[block.rows]) for block in like))

    def over(self, rows: slice) -> Delayed:
        """Return a block, or a part of one."""
        place = bisect_right(self.blocks, rows.start, key=lambda block: block.rows.start) - 1
        whole, data = self.blocks[place]
        if whole == rows:
            return data
        return task(getitem, data, slice(rows.start - whole.start, rows.stop - whole.start))

    def made_from(self, *sources: "BlockArray") -> "BlockArray":
        """Note what persisted blocks were made from. A long history is cut, through the client."""
        self._history = 1 + max(source._history for source in sources)
        if self._history < _LONGEST_HISTORY or not on_cluster():
            return self
        return BlockArray(self.blocks, persist(map(shared, blocks_in_turn(self.blocks))))

    def values(self, width: int) -> Array:
        values = np.empty((self.blocks[-1].rows.stop, width))
        for block, part in zip(self.blocks, blocks_in_turn(self.blocks), strict=True):
            values[block.rows] = part[:, :width]
        return values

    def lazy(self, width: int) -> da.Array:
        """Join blocks of float64 into a Dask array of even chunks, as Zarr wants them."""
        parts = [(data, (rows.stop - rows.start, width)) for rows, data in self.blocks]
        array = from_blocks(parts, np.dtype(np.float64))
        return array.rechunk(array.chunksize)


def shared_out(holders: Sequence[Collection[str]], threads: dict[str, int]) -> list[str | None]:
    """Leave each block with one of its holders, but for those past a worker's fair share.

    A block that is still being read gets no home.
    """
    rounds = -(-len(holders) // sum(threads.values()))
    room = Counter({worker: rounds * count for worker, count in threads.items()})
    homes = {}
    for block in sorted(range(len(holders)), key=lambda block: len(holders[block])):
        if free := [worker for worker in holders[block] if room[worker]]:
            homes[block] = max(free, key=room.__getitem__)
            room[homes[block]] -= 1
    spare = room.elements()
    return [homes.get(block) or next(spare) if held else None for block, held in enumerate(holders)]
