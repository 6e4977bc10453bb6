"""Which worker is asked to visit each block.

Left to itself, Dask moves blocks to the worker that has Y first, and the others wait for that one.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from dask.delayed import Delayed

from tmi_xr._blocks.scheduler import active_client


def workers_for(persisted: Sequence[Delayed]) -> Sequence[str | None]:
    """Return a worker for each value, if there is a cluster."""
    client = active_client()
    if not client or not (threads := running_threads(client)):
        return [None] * len(persisted)
    holders = client.sync(client.scheduler.who_has, keys=[each.key for each in persisted])
    return shared_out([holders[each.key] for each in persisted], threads)


def running_threads(client: Any) -> dict[str, int]:
    """Count those of the workers that take tasks, which one that is short of memory does not."""
    return client.sync(client.scheduler.ncores_running)


def shared_out(holders: Sequence[Collection[str]], threads: dict[str, int]) -> list[str | None]:
    """Leave each block with one of its holders, but for those past a worker's fair share.

    A block that is still being read gets no home.
    """
    rounds = -(-len(holders) // sum(threads.values()))
    taken: Counter[str] = Counter()
    homes: list[str | None] = [None] * len(holders)
    unplaced = []

    def give(block: int, workers: Collection[str]) -> None:
        homes[block] = home = min(workers, key=lambda w: (taken[w] / threads[w], w))
        taken[home] += 1

    for block in sorted(range(len(holders)), key=lambda block: len(holders[block])):
        if free := [w for w in holders[block] if taken[w] < rounds * threads.get(w, 0)]:
            give(block, free)
        elif holders[block]:
            unplaced.append(block)
    for block in unplaced:
        give(block, threads)
    return homes
