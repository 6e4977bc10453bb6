"""The objective of one table, and the passes that lower it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._blocks.sweep import Sweep, map_here, memory_load
from tmi_xr._blocks.table import Block
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.families import Family
from tmi_xr._kernels.fit.counts import Counts, data_term, state_sums
from tmi_xr._kernels.fit.exact import DrawRates, ExactPass
from tmi_xr._kernels.fit.extensive import StateProblem
from tmi_xr._kernels.fit.gauge import cheapest_change
from tmi_xr._kernels.fit.passes import Pass, Settled, Sums
from tmi_xr._kernels.fit.plan import choose_plan
from tmi_xr._kernels.fit.prior import Prior
from tmi_xr._kernels.tables.reading import Reader
from tmi_xr._samples.samples import Samples
from tmi_xr._solvers.alternating import Descent, Outcome

_STEP_ENTRIES = 2**18  # of curvature, solved at a time


@dataclass(frozen=True)
class Objective:
    """Weights and penalties are divided by one constant, which keeps float32 in range.

    λ and Y hold the free components first, and then the known ones.
    """

    sweep: Sweep  # of `Counts`
    totals: Array
    weight: Array
    known: Array
    n_states: int
    n_entries: int
    family: Family
    prior: Prior
    seed: int
    ranks: Array  # of the samples, by which random numbers are dealt out
    state_ranks: Array

    @property
    def n_free(self) -> int:
        return self.prior.n_free

    @property
    def cells(self) -> int:
        return len(self.weight) * self.n_states

    @cached_property
    def sample_mass(self) -> Array:
        """Σₐ w·x for each sample."""
        return self.family.mass(self.weight, self.totals)

    @cached_property
    def state_mass(self) -> Array:
        """Σ w·x for each state."""
        return self.sweep.total(state_sums)

    @cached_property
    def data_term(self) -> Array:
        return np.concatenate(self.sweep.gather(data_term, common=[self.family]))

    def pass_at(self, state: Descent) -> Pass:
        """Choose how the next pass is computed."""
        sizes, seed = (self.n_free, self.known.shape[1]), self.seed + len(state.losses)
        plan = choose_plan(
            self.family, len(self.weight), self.state_ranks, *sizes, state.double, seed
        )
        draws, ridge = plan.draws_per_state, self.prior.ridge
        rates = DrawRates.of(state.intensive, self.state_mass, ridge, draws) if draws else None
        return ExactPass(state.extensive, self.prior, plan, rates)

    def one_pass(self, state: Descent) -> Outcome:
        extensive, dtype = state.extensive, np.float64 if state.double else np.float32
        each = state.intensive, self.ranks
        intensive, sums = self.sweep.rows_and_total(
            _visit, Sums.joined, each, [self.pass_at(state)]
        )
        states = StateProblem(sums, intensive, self.ranks, extensive, self.prior, dtype)
        if self.prior.laplacian is None:
            size = max(16, _STEP_ENTRIES // len(extensive) ** 2)
            parts = [slice(start, start + size) for start in range(0, self.n_states, size)]
            step = np.hstack(map_here(states.step, parts))
        else:
            step = states.joint_step()
        value = sums.cost + self.data_term.sum() + self.prior.of_states(extensive)
        # Centring the step keeps Y centred, where its penalty is lowest.
        return Outcome(max(value, 0.0), intensive, extensive, self.family.centred(step))

    def regauge(self, intensive: Array, extensive: Array) -> Array:
        return cheapest_change(intensive, extensive, self.prior)

    def settle(
        self, intensive: Array, extensive: Array, *, double: bool, gain: float, max_steps: int
    ) -> Settled:
        """Return the best λ for this Y, and each sample's weighted KL."""
        common = self.pass_at(Descent(intensive, extensive, double)), gain, max_steps
        found = Settled.joined(self.sweep.gather(_settle, [intensive, self.ranks], common))
        return found._replace(cost=np.maximum(found.cost + self.data_term, 0))

    def thinned(self, stride: int) -> "Objective":
        """Return the objective of every `stride`-th sample, with penalties in proportion."""
        kept, blocks = self.ranks % stride == 0, []
        before = np.concatenate([[0], np.cumsum(kept)]).tolist()
        for block in self.sweep.blocks:
            rows = slice(before[block.rows.start], before[block.rows.stop])
            if rows.stop > rows.start:
                own = shared(kept[block.rows])
                blocks.append(Block(rows, task(Counts.take, block.data, own)))
        return replace(
            self,
            sweep=self.sweep.like(blocks, shrunk_by=stride),
            totals=self.totals[kept],
            weight=self.weight[kept],
            known=self.known[kept],
            n_entries=self.n_entries * before[-1] // len(kept),
            prior=self.prior.times(stride**-0.5),
            ranks=self.ranks[kept] // stride,
        )


def _visit(counts: Counts, intensive: Array, ranks: Array, way: Pass) -> tuple[Array, Sums]:
    return way.visit(counts, intensive, ranks)


def _settle(counts: Counts, intensive: Array, ranks: Array, way: Pass, *limits: Any) -> Settled:
    return way.settle(counts, intensive, ranks, *limits)


def sweep_of(samples: Samples, weight: Array, family: Family, *, repeated: bool = False) -> Sweep:
    """Return blocks of `Counts`. With `repeated` they stay in memory if they fit."""
    reader, scale = shared(samples.reader), weight / samples.totals if family.normalised else weight
    blocks = [
        Block(rows, task(_counts, data, reader, shared((weight[rows], scale[rows]))))
        for rows, data in samples.stored_blocks()
    ]
    n_entries = int(samples.survey.n_positive.sum())
    return Sweep(blocks, memory_load(samples.table, n_entries) if repeated else np.inf)


def _counts(stored: Any, reader: Reader, factors: tuple[Array, Array]) -> Counts:
    return Counts(reader.rows(stored), *factors, reader.reading.pseudocount)
