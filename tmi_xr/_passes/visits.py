"""The tasks of a fit. Each returns a block's λ, which stay where they are, and what may travel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._model.prior import Moments
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.evaluation import Pass
from tmi_xr._passes.extensive import Sums
from tmi_xr._passes.intensive import SampleSolver, Settled
from tmi_xr._passes.sampler import StateSampler
from tmi_xr._passes.sent import SentBare

_CURVATURE_ENTRIES = 2**23  # of the K×K matrices that a task holds at once


@dataclass(frozen=True)
class Visit(SentBare):
    """What a pass does to each block. What is made of Y is made once in each process."""

    way: Pass
    scale: float = 1.0  # the share of their steps that λ take
    # λ adapt to the cells that were drawn for their step, so the sums over those would be biased.
    second_sampler: StateSampler | None = None

    @cached_property
    def _solver(self) -> SampleSolver:
        return SampleSolver(self.way)

    @cached_property
    def _after(self) -> Pass:
        return self.way.with_sampler(self.second_sampler) if self.second_sampler else self.way

    def step(self, counts: Counts, intensive: Array) -> tuple[Array, Sums]:
        """Return λ after one step, and the sums there."""
        moved: list[Array] = []
        sums: list[Sums] = []
        for part, start in self._batches(counts, intensive):
            if counts.frozen or not self.scale:
                points, found = start, self._after.evaluate(part, start, means=False)
            else:
                points, found = self._solver.step(part, start, self._after, self.scale)
            moved.append(points)
            sums = [Sums.joined(*sums, Sums.of(self._after, points, found))]
        return np.vstack(moved), sums[0]

    def settle(
        self, counts: Counts, intensive: Array, gain: float, max_steps: int
    ) -> tuple[Array, tuple[Moments, Array, Array]]:
        """Return the best λ, their moments, each sample's loss and whether it converged."""
        batches = self._batches(counts, intensive)
        parts = (self._solver.settle(*each, gain, max_steps) for each in batches)
        found = Settled(*map(np.concatenate, zip(*parts, strict=True)))
        moments = Moments.of(found.intensive, counts.information(self.way.family))
        return found.intensive, (moments, found.loss, found.converged)

    def _batches(self, counts: Counts, intensive: Array) -> list[tuple[Counts, Array]]:
        intensive = intensive.astype(self.way.extensive.dtype, copy=False)
        height = max(1, _CURVATURE_ENTRIES // self.way.size ** (1 + self.way.exact_curvature))
        if len(intensive) <= height:
            return [(counts, intensive)]
        parts = (slice(start, start + height) for start in range(0, len(intensive), height))
        return [(counts.take(rows), intensive[rows]) for rows in parts]
