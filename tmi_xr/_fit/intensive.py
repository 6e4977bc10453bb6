"""λ as the blocks keep it. The client holds only two K×K matrices that say how to read it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import Delayed, persist, reuse_freed_memory, task
from tmi_xr._blocks.sweep import BlockArray, Sweep
from tmi_xr._passes.counts import Counts


@dataclass(frozen=True)
class Intensive:
    """λ = latest·change + earlier·earlier_change, of which the second term is the momentum's."""

    latest: BlockArray
    change: Array
    earlier: BlockArray
    earlier_change: Array

    @classmethod
    def of(cls, values: BlockArray, size: int) -> Self:
        return cls(values, np.eye(size), values, np.zeros((size, size)))

    def beyond(self, behind: Self, momentum: float) -> Self:
        """Return λ that lie `momentum` times as far again from `behind`."""
        if not momentum:
            return self
        return type(self)(
            self.latest, (1 + momentum) * self.change, behind.latest, -momentum * behind.change
        )

    def __matmul__(self, change: Array) -> Self:
        return replace(
            self, change=self.change @ change, earlier_change=self.earlier_change @ change
        )

    def calls(
        self, function: Callable[..., object], sweep: Sweep, first: object, *more: object
    ) -> list[Delayed]:
        """Return `function(first, counts, λ, *more)` for each block, lazily."""
        call = partial(_visit, function, self.change, self.earlier_change)
        tasks, name = [], function.__name__
        for (rows, data), home in zip(sweep.blocks, sweep.preferred_workers(), strict=True):
            parts = self.latest.over(rows), self.earlier.over(rows)
            tasks.append(task(call, first, data, *parts, *more, home=home, name=name))
        return tasks

    def computed(self, sweep: Sweep) -> BlockArray:
        return BlockArray(sweep.blocks, persist(self.calls(_in_float64, sweep, None)))


def _in_float64(_: None, counts: Counts, intensive: Array) -> Array:
    return intensive.astype(np.float64)


def _visit(
    function: Callable[..., object],
    change: Array,
    earlier_change: Array,
    first: object,
    counts: Counts,
    latest: Array,
    earlier: Array,
    *more: object,
) -> object:
    reuse_freed_memory()
    intensive = latest @ change.astype(latest.dtype)
    if earlier_change.any():
        intensive += earlier @ earlier_change.astype(earlier.dtype)
    return function(first, counts, intensive, *more)
