"""An array that stays with the workers from one graph to the next."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import getitem

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import on_cluster, persist, shared, task
from tmi_xr._blocks.stepwise import blocks_in_turn
from tmi_xr._blocks.table import Block

# Dask restores a lost block by repeating the steps that made it, and holds their inputs meanwhile.
_LONGEST_HISTORY = 12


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
        parts = [
            da.from_delayed(data, (rows.stop - rows.start, width), meta=np.empty((0, 0)))
            for rows, data in self.blocks
        ]
        return da.concatenate(parts).rechunk((max(map(len, parts)), width))
