"""Computing independent tasks a few at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from dask.delayed import Delayed

from tmi_xr._arrays import Rows
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.scheduler import compute, thread_count
from tmi_xr._blocks.table import Block

_MOST_STEPS = 50  # since threads wait for each other at the end of a step
_MOST_BLOCKS = 4  # that the client holds at once, however large the cluster


def compute_stepwise(tasks: Sequence[Delayed], progress: bool | None, what: str) -> list[Any]:
    """Compute tasks under a progress bar."""
    results: list[Any] = []
    with progress_bar(progress, total=len(tasks), desc=what, unit=" blocks") as bar:
        step = thread_count() * -(-len(tasks) // (_MOST_STEPS * thread_count()))
        step = len(tasks) if bar.disable else step
        for start in range(0, len(tasks), step):
            results += compute(tasks[start : start + step])
            bar.update(len(results) - bar.n)
    return results


def blocks_in_turn(blocks: list[Block]) -> Iterator[Rows]:
    """Compute blocks in order, a few at a time."""
    step = min(thread_count(), _MOST_BLOCKS)
    for start in range(0, len(blocks), step):
        yield from compute(block.data for block in blocks[start : start + step])
