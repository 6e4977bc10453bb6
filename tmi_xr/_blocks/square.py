"""A lazy square array, tile by tile."""

from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from tmi_xr._blocks.table import Block


def lazy_square(tile: Callable[..., Any], blocks: Sequence[Block]) -> da.Array:
    """Return the float64 array whose tile (i, j) is `tile(data_i, data_j, first_i, first_j)`."""
    sizes = tuple(block.rows.stop - block.rows.start for block in blocks)
    # One chunk for each block, whatever that holds. Dask expands the tiles only when asked.
    name = f"blocks-{blocks[0].data.key}"
    layer: Any = {(name, i): (_with_start, b.data.key, b.rows.start) for i, b in enumerate(blocks)}
    graph = HighLevelGraph.from_collections(name, layer, [block.data for block in blocks])
    rows = da.Array(graph, name, (sizes,), meta=np.empty(0, object))
    return da.blockwise(
        _tile, "ij", tile, None, rows, "i", rows, "j", meta=np.empty((0, 0)), align_arrays=False
    )


def _with_start(data: Any, start: int) -> tuple[Any, int]:
    return data, start


def _tile(tile: Callable[..., Any], a: tuple[Any, int], b: tuple[Any, int]) -> Any:
    return tile(a[0], b[0], a[1], b[1])
