"""Tables made from other tables, row by row."""

from collections.abc import Iterator

from tmi_xr._blocks.scheduler import compute, thread_count
from tmi_xr._blocks.table import Block
from tmi_xr._kernels.arrays import Rows


def blocks_in_turn(blocks: list[Block]) -> Iterator[Rows]:
    """Compute blocks in order, a few at a time."""
    step = min(thread_count(), 4)
    for start in range(0, len(blocks), step):
        yield from compute(block.data for block in blocks[start : start + step])
