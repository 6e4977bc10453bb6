"""Values that stay with the workers from one graph to the next."""

from asyncio import CancelledError
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from tmi_xr._arrays import Array
from tmi_xr._blocks.homes import running_threads
from tmi_xr._blocks.scheduler import active_client, persist, shared, task
from tmi_xr._blocks.table import Block

_PATIENCE = 1  # seconds between looks at which workers are left
_REPLAY_SECONDS, _REPLAY_STEPS = 10, 10  # of work that a lost block may have to repeat


class Kept:
    """An array over all rows, block by block."""

    def __init__(self, like: Iterable[Block], parts: Iterable[Delayed]) -> None:
        self._blocks = [Block(block.rows, part) for block, part in zip(like, parts, strict=True)]
        self._cutting: Thread | None = None
        self._replay = 0.0  # the work since its last copies, as a share of what is allowed
        self._copies: dict[Any, Any] = {}  # Dask keeps them for as long as their futures are held
        self.n_rows = self._blocks[-1].rows.stop

    @property
    def blocks(self) -> list[Block]:
        if self._cutting:
            self._cutting.join()
        return self._blocks

    @classmethod
    def of(cls, like: list[Block], values: Array) -> "Kept":
        return cls(like, persist(shared(values[block.rows]) for block in like))

    def over(self, rows: slice) -> Delayed:
        """Return a block, or a part of one."""
        place = bisect_right(self.blocks, rows.start, key=lambda block: block.rows.start) - 1
        whole, data = self.blocks[place]
        if whole == rows:
            return data
        return task(_cut, data, slice(rows.start - whole.start, rows.stop - whole.start))

    def made_from(self, sources: list["Kept"], seconds: float) -> "Kept":
        """Keep the history of persisted blocks short, given what they were made from, and how fast.

        Once it is long, a block's only history becomes a copy on another worker, from which Dask
        restores it. If both workers are lost, it computes to None.
        """
        own = max(seconds / _REPLAY_SECONDS, 1 / _REPLAY_STEPS)
        self._replay = own + max(source._replay for source in sources)
        self._copies = {key: copy for source in sources for key, copy in source._copies.items()}
        if self._replay >= 1 and (client := active_client()):
            # The workers copy while the client chooses the next Y.
            self._cutting = Thread(target=self._cut_off, args=[client], daemon=True)
            self._cutting.start()
        return self

    def _cut_off(self, client: Any) -> None:
        # If a worker has left, the next cut makes up for this one. Worse faults end the next pass.
        with suppress(Exception, CancelledError):
            copies, back = _copied(client, [block.data for block in self._blocks])
            if all(future.type is not type(None) for future in back):
                # Both are held, since later passes may move the block to the copy's worker.
                self._replay, self._copies = 0, {copy.key: copy for copy in (*copies, *back)}
                self._blocks = Kept(self._blocks, map(dask.delayed, back)).blocks


def _copied(client: Any, parts: list[Delayed]) -> tuple[list[Any], list[Any]]:
    """Return the futures of copies on other workers, and of those copies brought home."""
    from distributed import futures_of

    made = [futures_of(part)[0] for part in parts]
    holders, workers = client.who_has(made), sorted(running_threads(client))
    homes = [min({*holders.get(f.key, ())} & {*workers}, default=workers[0]) for f in made]
    # Half way round the addresses is another machine, if there is one.
    opposite = dict(zip(workers, np.roll(workers, len(workers) // 2).tolist(), strict=True))
    places = [opposite[home] for home in homes]
    sent = _on_workers(client, _carried, made, places)
    copies = _on_workers(client, _call, [partial(_recall, f.key) for f in sent], places)
    # A relay travels in its place. Of a copy on two workers, Dask might keep only the one at home.
    relays = _on_workers(client, _carried, copies, places)
    back = _on_workers(client, _carried, relays, homes)
    # From here on, any worker may restore them.
    anywhere: dict[Any, Any] = {future.key: [] for future in (*copies, *relays, *back)}
    client.sync(client.scheduler.set_restrictions, worker=anywhere)
    _require(client, [*places, *homes])
    return copies, back


def _cut(values: Array | None, rows: slice) -> Array | None:
    return None if values is None else values[rows]


def _on_workers(client: Any, function: Any, items: list[Any], workers: list[str]) -> list[Any]:
    """Call the function on each item at its worker, and return the futures once they are done."""
    from distributed import wait

    groups = defaultdict(list)
    futures: dict[int, Any] = {}
    for place, worker in enumerate(workers):
        groups[worker].append(place)
    for worker, places in groups.items():
        found = client.map(function, [items[p] for p in places], workers=[worker], pure=False)
        futures.update(zip(places, found, strict=True))
    while True:
        with suppress(TimeoutError):
            wait(list(futures.values()), timeout=_PATIENCE)
            return [futures[place] for place in range(len(items))]
        _require(client, workers)


def _require(client: Any, workers: list[str]) -> None:
    """A task that is tied to a worker would wait for good once that has left."""
    if not set(workers) <= running_threads(client).keys():
        raise ConnectionError("A worker has left.")


def _carried(values: Array | None) -> Array | None:
    return values


def _call(function: Callable[[], Any]) -> Any:
    return function()


def _recall(key: Any) -> Any:
    """Take a value from this worker's memory, which makes no dependency."""
    from distributed import get_worker

    return get_worker().data.get(key)


def as_lazy(blocks: list[Block], width: int) -> da.Array:
    """Join blocks of float64 into a Dask array of even chunks, as Zarr wants them."""
    parts = [
        da.from_delayed(data, (rows.stop - rows.start, width), meta=np.empty((0, 0)))
        for rows, data in blocks
    ]
    return da.concatenate(parts).rechunk((max(map(len, parts)), width))
