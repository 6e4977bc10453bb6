"""λ as the blocks keep it. The client holds only two K×K matrices that say how to read it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import persist, reuse_freed_memory, task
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
        self, function: Callable[..., Any], sweep: Sweep, first: Any, *more: Any
    ) -> list[Any]:
        """Return `function(first, counts, λ, *more)` for each block, lazily."""
        call = _WithIntensive(function, self.change, self.earlier_change)
        return [
            task(call, first, data, self.latest.over(rows), self.earlier.over(rows), *more, home=at)
            for (rows, data), at in zip(sweep.blocks, sweep.preferred_workers(), strict=True)
        ]

    def computed(self, sweep: Sweep) -> BlockArray:
        return BlockArray(sweep.blocks, persist(self.calls(_in_float64, sweep, None)))


def _in_float64(_: None, counts: Counts, intensive: Array) -> Array:
    return intensive.astype(np.float64)


@dataclass(frozen=True, eq=False)
class _WithIntensive:
    """Puts a block's λ together, and calls a function with it."""

    function: Callable[..., Any]
    change: Array
    earlier_change: Array

    @property
    def __name__(self) -> str:
        return self.function.__name__

    def __call__(
        self, first: Any, counts: Counts, latest: Array, earlier: Array, *more: Any
    ) -> Any:
        reuse_freed_memory()
        intensive = latest @ self.change.astype(latest.dtype)
        if self.earlier_change.any():
            intensive += earlier @ self.earlier_change.astype(earlier.dtype)
        return self.function(first, counts, intensive, *more)
