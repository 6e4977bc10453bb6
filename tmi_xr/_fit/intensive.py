"""λ as the blocks keep it. The client holds only a few K×K matrices that say how to read it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._blocks.kept import Kept
from tmi_xr._blocks.scheduler import reuse_freed_memory, task
from tmi_xr._blocks.sweep import Sweep
from tmi_xr._blocks.table import Block
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.passes import Pass

_REFOUND_GAIN = 1e-5


@dataclass(frozen=True)
class Intensive:
    """λ = kept·change, and then `momentum` times as far again as that lies from `behind`."""

    kept: Kept
    change: Array
    root: Array  # K rows with the same λᵀλ, but for the momentum
    origin: Kept  # where the fit began, which Dask can always make again
    turned: Array  # the change of gauge since then
    behind: "Intensive | None" = None
    momentum: float = 0.0

    @classmethod
    def of(cls, blocks: list[Block], values: Array) -> "Intensive":
        kept, same = Kept.of(blocks, values), np.eye(values.shape[1])
        return cls(kept, same, _root(values.T @ values), kept, same)

    def moved(self, kept: Kept, gram: Array) -> "Intensive":
        """Return other λ in this gauge, given their λᵀλ."""
        return Intensive(kept, np.eye(len(gram)), _root(gram), self.origin, self.turned)

    def beyond(self, behind: "Intensive", momentum: float) -> Self:
        return replace(self, behind=behind, momentum=momentum) if momentum else self

    def __matmul__(self, change: Array) -> Self:
        moved = {name: getattr(self, name) @ change for name in ("change", "root", "turned")}
        return replace(self, behind=self.behind and self.behind @ change, **moved)

    @property
    def typical(self) -> Array:
        """K points with the same mean of λλᵀ."""
        return self.root * np.sqrt(len(self.root) / self.kept.n_rows)

    def calls(
        self, function: Callable[..., Any], sweep: Sweep, ranks: Kept, way: Any, *more: Any
    ) -> list[Any]:
        """Return `function(counts, λ, ranks, way, *more)` for each block, lazily.

        Of a `Kept` among `more`, each block gets its own rows.
        """
        behind = self.behind or self
        call = _WithIntensive(function, self.change, behind.change, self.momentum, self.turned)
        inputs = self.kept, behind.kept, self.origin, ranks, way, *more
        return [
            task(call, data, *(i.over(rows) if isinstance(i, Kept) else i for i in inputs), home=at)
            for (rows, data), at in zip(sweep.blocks, sweep.homes(), strict=True)
        ]


def _root(gram: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


class _WithIntensive:
    """Puts a block's λ together. If that was lost with its copy, it is found again from Y."""

    def __init__(self, function: Callable[..., Any], *recipe: Any) -> None:
        self.function, self.recipe, self.__name__ = function, recipe, function.__name__

    def __call__(
        self,
        counts: Counts,
        kept: Array | None,
        behind: Array | None,
        origin: Array,
        ranks: Array,
        way: Pass,
        *more: Any,
    ) -> Any:
        reuse_freed_memory()
        change, behind_change, momentum, turned = self.recipe
        if kept is None:
            intensive = way.approach(counts, origin @ turned, ranks, _REFOUND_GAIN)
        else:
            intensive = kept @ change
            if momentum and behind is not None:
                intensive += momentum * (intensive - behind @ behind_change)
        return self.function(counts, intensive, ranks, way, *more)
