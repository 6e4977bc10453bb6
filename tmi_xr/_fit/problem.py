"""A table as a problem for the solver, and the passes that lower its objective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._blocks.sweep import Sweep, map_here, memory_load
from tmi_xr._blocks.table import Block, picked
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.families import Family
from tmi_xr._kernels.fit.counts import Counts, data_term, on_columns, state_sums
from tmi_xr._kernels.fit.exact import DrawRates, ExactPass
from tmi_xr._kernels.fit.extensive import StateProblem
from tmi_xr._kernels.fit.gauge import cheapest_change
from tmi_xr._kernels.fit.held import Held
from tmi_xr._kernels.fit.passes import Pass, Settled, Sums
from tmi_xr._kernels.fit.plan import choose_plan
from tmi_xr._kernels.fit.prior import Prior
from tmi_xr._kernels.fit.ranks import ranks_of, refined_keys
from tmi_xr._kernels.fit.working import saturated_information
from tmi_xr._kernels.tables.missing import Missing
from tmi_xr._kernels.tables.reading import Reader
from tmi_xr._samples.samples import Samples
from tmi_xr._solvers.alternating import Descent, Outcome, Stage

_STEP_ENTRIES = 2**18  # of curvature, solved at a time


@dataclass(frozen=True)
class Problem:
    """Weights and penalties are divided by `unit`, which keeps float32 in range.

    λ and Y hold the free components first, and then the known ones.
    """

    sweep: Sweep  # of `Counts`
    unit: float
    totals: Array
    weight: Array
    known: Array
    n_entries: int
    family: Family
    prior: Prior
    seed: int
    ranks: Array  # of the samples, by which random numbers are dealt out
    state_ranks: Array
    missing: Missing | None = None
    held: Held | None = None
    method: ClassVar[str] = "exact"
    has_double: ClassVar[bool] = True  # whether passes can run in float64

    @property
    def stages(self) -> Sequence[Stage]:
        return [Stage()]

    @property
    def n_free(self) -> int:
        return self.prior.n_free

    @property
    def n_states(self) -> int:
        return len(self.state_ranks)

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
        return self.sweep.total(state_sums) + (self.held.state_mass if self.held else 0)

    @cached_property
    def data_term(self) -> Array:
        return np.concatenate(self.sweep.gather(data_term, common=[self.family]))

    @cached_property
    def state_information(self) -> Array:
        """About what each state's curvature adds up to. Overdispersed counts tell less."""
        if not self.family.dispersion:
            return self.state_mass
        own = self.sweep.total(saturated_information, common=[self.family])
        return own + (self.held.state_mass if self.held else 0)

    def under(self, family: Family) -> Self:
        """Return the same problem with another φ, and keep what it has learnt of the table."""
        other = replace(self, family=family)
        kept = {name: value for name, value in vars(self).items() if name != "state_information"}
        vars(other).update(kept | {"family": family})
        return other

    def pass_at(self, state: Descent, *, drawing: bool = True) -> Pass:
        """Choose how the next pass is computed. Y's curvature needs `drawing`."""
        sizes, seed = (self.n_free, self.known.shape[1]), self.seed + len(state.losses)
        double = state.double
        plan = choose_plan(self.family, len(self.ranks), self.state_ranks, *sizes, double, seed)
        draws, ridge = plan.draws_per_state, self.prior.ridge
        rates = None
        if draws and drawing:
            rates = DrawRates.of(state.intensive, self.state_information, ridge, draws)
        return ExactPass(state.extensive, self.prior, plan, rates)

    def one_pass(self, state: Descent) -> Outcome:
        extensive, dtype = state.extensive, np.float64 if state.double else np.float32
        each, way = (state.intensive, self.ranks), self.pass_at(state)
        intensive, sums = self.sweep.rows_and_total(_visit, each, [way], Sums.joined)
        if self.held:
            cost, moments = self.held.cost(intensive, extensive), self.held.moments(intensive)
            sums = sums._replace(cost=sums.cost + cost, data_moments=sums.data_moments + moments)
        states = StateProblem(sums, intensive, self.ranks, extensive, self.prior, dtype)
        step = self.step_of(states)
        value = sums.cost + self.data_term.sum() + self.prior.of_states(extensive)
        # Centring the step keeps Y centred, where its penalty is lowest.
        return Outcome(max(value, 0.0), intensive, extensive, self.family.centred(step))

    def step_of(self, states: StateProblem) -> Array:
        if self.prior.laplacian is not None:
            return states.joint_step()
        return self.in_parts(states.step, _STEP_ENTRIES // (self.n_free + self.known.shape[1]) ** 2)

    def in_parts(self, step: Callable[[slice], Array], size: int) -> Array:
        starts = range(0, self.n_states, max(16, size))
        return np.hstack(map_here(step, [slice(start, start + starts.step) for start in starts]))

    def regauge(self, intensive: Array, extensive: Array) -> Array:
        return cheapest_change(intensive, extensive, self.prior)

    def settle(
        self, intensive: Array, extensive: Array, *, double: bool, gain: float, max_steps: int
    ) -> Settled:
        """Return the best λ for this Y, and each sample's weighted loss. No steps only measure."""
        common = self.pass_at(Descent(intensive, extensive, double), drawing=False), gain, max_steps
        found = Settled.joined(self.sweep.gather(_settle, [intensive, self.ranks], common))
        return found._replace(cost=np.maximum(found.cost + self.data_term, 0))

    def kl(self, settled: Settled, extensive: Array, *, double: bool) -> Array:
        """Return each sample's KL(x‖q), which is its cost unless the counts are overdispersed."""
        if self.family.dispersion:
            plain = self.under(self.family.plain)
            settled = plain.settle(settled.intensive, extensive, double=double, gain=0, max_steps=0)
        return settled.cost / self.weight

    def objective(self, settled: Settled, extensive: Array) -> float:
        penalty = self.prior.of_samples(settled.intensive).sum() + self.prior.of_states(extensive)
        held = self.held.cost(settled.intensive, extensive) if self.held else 0
        return settled.cost.sum() + held + penalty

    def approach(self, intensive: Array, extensive: Array, gain: float) -> Array:
        """Return λ that are near the best for this Y."""
        return self.settle(intensive, extensive, double=False, gain=gain, max_steps=30).intensive

    def subset(self, stride: int) -> "Problem":
        """Return the problem of every `stride`-th sample, with penalties in proportion."""
        kept = np.flatnonzero(self.ranks % stride == 0)
        return replace(
            self,
            sweep=self.sweep.like(picked(self.sweep.blocks, kept, Counts.take), shrunk_by=stride),
            totals=self.totals[kept],
            weight=self.weight[kept],
            known=self.known[kept],
            n_entries=self.n_entries * len(kept) // len(self.ranks),
            prior=self.prior.times(stride**-0.5),
            ranks=self.ranks[kept] // stride,
            missing=self.missing and self.missing.take(kept),
        )

    def head(self, states: Array) -> "Problem":
        """Return the problem of these states alone."""
        chosen = np.isin(np.arange(self.n_states), states)[None].astype(float)
        mass = np.vstack(self.sweep.gather(Counts.times, common=[chosen]))[:, 0]
        share = np.maximum(mass / self.sample_mass, 1e-9)
        weight = self.weight * share if self.family.normalised else self.weight
        blocks = [
            Block(rows, task(on_columns, data, shared(states), shared((weight[rows], mass[rows]))))
            for rows, data in self.sweep.blocks
        ]
        ranks = np.argsort(np.argsort(self.state_ranks[states]))
        sweep = self.sweep.like(blocks, shrunk_by=1)
        return replace(
            self,
            sweep=sweep,
            weight=weight,
            totals=self.totals * share,
            n_entries=self.n_entries * len(states) // self.n_states,
            state_ranks=ranks,
        )


def _visit(counts: Counts, intensive: Array, ranks: Array, way: Pass) -> tuple[Array, Sums]:
    return way.visit(counts, intensive, ranks)


def _settle(counts: Counts, intensive: Array, ranks: Array, way: Pass, *limits: Any) -> Settled:
    return way.settle(counts, intensive, ranks, *limits)


def build_problem(
    samples: Samples,
    family: Family,
    weight: Array,
    known: Array,
    prior: Prior,
    *,
    seed: int | None = None,
    kind: type[Problem] = Problem,
) -> Problem:
    """Set up a fit, a placement or a score. Draws change only a fit, which gives a `seed`."""
    totals, n_entries = samples.totals, samples.n_entries
    unit = float(family.mass(weight, totals).mean())
    weight, reader = weight / unit, shared(samples.reader)
    scale = weight / totals if family.normalised else weight
    blocks, missing = [], samples.missing
    for rows, data in samples.stored_blocks(by_entries=kind is not Problem):
        factors = weight[rows], scale[rows], scale[rows] * totals[rows]
        own = shared((factors, missing and missing.take(rows).compact()))
        blocks.append(Block(rows, task(_counts, data, reader, own)))
    sweep = Sweep(blocks, memory_load(samples.table, n_entries))
    ranks = np.arange(len(samples)), np.arange(samples.width)
    if seed is not None:
        keys, least = np.ones(samples.width, np.uint64), samples.survey.smallest.min()
        for _ in range(2):
            sample_keys, keys = sweep.rows_and_total(refined_keys, [], [least, keys])
        ranks = ranks_of(sample_keys, samples.labels), ranks_of(keys, samples.states)
    prior = prior.times(1 / unit)
    sizes = unit, totals, weight, known, n_entries
    return kind(sweep, *sizes, family, prior, seed or 0, *ranks, missing)


def _counts(stored: Any, reader: Reader, own: tuple[tuple[Array, Array, Array], Any]) -> Counts:
    return Counts(reader.rows(stored), *own[0], reader.reading.pseudocount, missing=own[1])
