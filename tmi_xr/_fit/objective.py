"""The objective of one table, and the passes that lower it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._blocks.sweep import Sweep, map_here
from tmi_xr._blocks.table import Block
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.families import Family
from tmi_xr._kernels.fit.block_pass import DrawRates, add_sums, block_pass
from tmi_xr._kernels.fit.counts import Counts, data_term, state_sums
from tmi_xr._kernels.fit.extensive import StateProblem
from tmi_xr._kernels.fit.gauge import cheapest_change
from tmi_xr._kernels.fit.intensive import Settled, settle
from tmi_xr._kernels.fit.plan import Plan, choose_plan
from tmi_xr._kernels.fit.prior import Prior
from tmi_xr._solvers.alternating import Descent, Pass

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

    def plan(self, double: bool, pass_number: int = 0) -> Plan:
        shape = len(self.weight), self.state_ranks
        sizes = self.n_free, self.known.shape[1]
        return choose_plan(self.family, *shape, *sizes, double, self.seed + pass_number)

    def one_pass(self, state: Descent) -> Pass:
        ridge, extensive = self.prior.ridge, state.extensive
        plan = self.plan(state.double, len(state.losses))
        draws = plan.draws_per_state
        rates = DrawRates.of(state.intensive, self.state_mass, ridge, draws) if draws else None
        intensive, sums = self.sweep.rows_and_total(
            block_pass,
            add_sums,
            [state.intensive, self.ranks],
            [extensive, self.prior, rates, plan],
        )
        states = StateProblem(sums, intensive, self.ranks, extensive, self.prior)
        if self.prior.laplacian is None:
            size = max(16, _STEP_ENTRIES // len(extensive) ** 2)
            parts = [slice(start, start + size) for start in range(0, self.n_states, size)]
            step = np.hstack(map_here(states.step, parts))
        else:
            step = states.joint_step()
        value = sums.cost + self.data_term.sum() + self.prior.of_states(extensive)
        # Centring the step keeps Y centred, where its penalty is lowest.
        return Pass(max(value, 0.0), intensive, extensive, self.family.centred(step))

    def regauge(self, intensive: Array, extensive: Array) -> Array:
        return cheapest_change(intensive, extensive, self.prior)

    def settle(
        self, intensive: Array, extensive: Array, *, double: bool, gain: float, max_steps: int
    ) -> Settled:
        """Return the best λ for this Y, and each sample's weighted KL."""
        common = extensive, self.prior, self.plan(double), gain, max_steps
        found = Settled.joined(self.sweep.gather(settle, [intensive, self.ranks], common))
        return found._replace(cost=np.maximum(found.cost + self.data_term, 0))

    def thinned(self, stride: int) -> "Objective":
        """Return the objective of every `stride`-th sample, with penalties in proportion."""
        kept, blocks = self.ranks % stride == 0, []
        before = np.concatenate([[0], np.cumsum(kept)]).tolist()
        for block in self.sweep.blocks:
            rows = slice(before[block.rows.start], before[block.rows.stop])
            if rows.stop > rows.start:
                own = shared(kept[block.rows])
                blocks.append(Block(rows, task(Counts.thinned, block.data, own)))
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
