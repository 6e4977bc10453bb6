"""A table as a problem for the solver, and the passes that lower its objective."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from tmi_xr._arrays import Array
from tmi_xr._arrays.reading import Reader
from tmi_xr._blocks.kept import Kept, as_lazy
from tmi_xr._blocks.scheduler import branches, fetch, persist, shared, task, thread_count
from tmi_xr._blocks.stepwise import blocks_in_turn
from tmi_xr._blocks.sweep import Sweep, memory_load, unpaired
from tmi_xr._blocks.table import Block, even_slices, picked
from tmi_xr._fit.intensive import Intensive
from tmi_xr._model import Family
from tmi_xr._model.gauge import cheapest_change
from tmi_xr._model.missing import Missing
from tmi_xr._model.prior import Prior
from tmi_xr._passes import visits
from tmi_xr._passes.counts import Counts, data_term, on_columns, state_sums
from tmi_xr._passes.exact import DrawRates, ExactPass
from tmi_xr._passes.extensive import StateProblem
from tmi_xr._passes.held import Held
from tmi_xr._passes.passes import Pass
from tmi_xr._passes.plan import choose_plan
from tmi_xr._passes.ranks import ranks_of, refined_keys
from tmi_xr._passes.tile import whitening
from tmi_xr._passes.working import saturated_information
from tmi_xr._samples.samples import Samples
from tmi_xr._solvers.alternating import Descent, Outcome, Stage

_STEP_ENTRIES = 2**19  # of d·K², past which Y's step is worth another task


class Placed(NamedTuple):
    intensive: Intensive
    cost: Array  # of each sample, without the prior
    converged: Array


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
            rates = DrawRates.of(state.intensive.typical, self.state_information, ridge, draws)
        return ExactPass(state.extensive, self.prior, plan, rates)

    @cached_property
    def _kept_ranks(self) -> Kept:
        return Kept.of(self.sweep.blocks, self.ranks)

    def keep(self, intensive: Array) -> Intensive:
        """Hand λ to the blocks."""
        return Intensive.of(self.sweep.blocks, intensive)

    def all_at(self, centre: Array) -> Intensive:
        """Return λ whose free components are the same for every sample."""
        ones_and_known = np.column_stack([np.ones(len(self.known)), self.known])
        return self.keep(ones_and_known) @ block_diag(centre, np.eye(self.known.shape[1]))

    def calls(self, function: Callable[..., Any], intensive: Intensive, *common: Any) -> list[Any]:
        """Return `function(counts, λ, ranks, *common)` for each block. A `Pass` comes first."""
        return intensive.calls(function, self.sweep, self._kept_ranks, *common)

    def _way(self, intensive: Intensive, extensive: Array, double: bool = False) -> Any:
        return shared(self.pass_at(Descent(intensive, extensive, double), drawing=False))

    def values(self, intensive: Intensive, extensive: Array, width: int, lazy: bool = False) -> Any:
        """Return λ's first components. They come a few blocks at a time, unless `lazy`."""
        calls = self.calls(visits.first, intensive, self._way(intensive, extensive), width)
        blocks = Kept(self.sweep.blocks, persist(calls)).blocks
        if lazy:
            return as_lazy(blocks, width)
        values = np.empty((len(self.ranks), width))
        for block, part in zip(blocks, blocks_in_turn(blocks), strict=True):
            values[block.rows] = part
        return values

    def one_pass(self, state: Descent) -> Outcome:
        self.sweep.share_out(self.cells, Counts.take)
        before, extensive, way = state.intensive, state.extensive, shared(self.pass_at(state))
        whiten = whitening(before.typical)
        moved, parts = unpaired(self.calls(visits.visit, before, way, whiten, self.marks))
        held = self.held and shared(self.held.moments(before.turned))
        states = task(
            visits.state_problem, way, held, state.double, *branches(visits.joined, parts)
        )
        # Dask offers a task only to workers that hold one of its inputs, and all hold `way`.
        steps = [task(visits.beside, way, *step) for step in self.steps(states)]
        wanted = [task(visits.cost_and_gram, states), *steps]
        # Workers may let go of the sums and of Y as soon as the steps are taken.
        began, done = time.monotonic(), persist([*wanted, *moved])
        value = self._constant + self._shared_cost(before, extensive)
        (cost, gram), *steps = fetch(done[: len(wanted)])
        sources, seconds = [before.kept, (before.behind or before).kept], time.monotonic() - began
        kept = Kept(self.sweep.blocks, done[len(wanted) :]).made_from(sources, seconds)
        # Centring the step keeps Y centred, where its penalty is lowest.
        step = self.family.centred(np.hstack(steps, dtype=np.float64))
        return Outcome(max(cost + value, 0.0), before.moved(kept, gram), extensive, step)

    @cached_property
    def _constant(self) -> float:
        return self.data_term.sum()

    def _shared_cost(self, intensive: Intensive, extensive: Array) -> float:
        held = self.held.cost(intensive.turned, extensive) if self.held else 0
        return held + self.prior.of_states(extensive)

    @property
    def marks(self) -> Kept | None:
        """Which samples' λ Y's step needs, besides the sums."""
        return None

    def steps(self, states: Any) -> list[tuple[Any, ...]]:
        """Return a function and its arguments for each block of states, which gives Y's step."""
        if self.prior.laplacian is not None:
            return [(StateProblem.joint_step, states)]
        return [(StateProblem.step, states, part) for part in self.state_blocks()]

    def state_blocks(self) -> list[slice]:
        entries = self.n_states * (self.n_free + self.known.shape[1]) ** 2
        return even_slices(self.n_states, min(entries // _STEP_ENTRIES, thread_count()))

    def regauge(self, intensive: Intensive, extensive: Array) -> Array:
        return cheapest_change(intensive.root, extensive, self.prior)

    def _moved(
        self, function: Callable[..., Any], intensive: Intensive, *common: Any
    ) -> tuple[Intensive, list[Array]]:
        """For a function that returns λ, and then λᵀλ with more over its rows, which is joined."""
        moved, rest = unpaired(self.calls(function, intensive, *common))
        done = persist([*moved, *rest])
        grams, *of_rows = zip(*fetch(done[len(moved) :]), strict=True)
        kept = Kept(self.sweep.blocks, done[: len(moved)])
        return intensive.moved(kept, np.sum(grams, axis=0)), list(map(np.concatenate, of_rows))

    def approach(self, intensive: Intensive, extensive: Array, gain: float) -> Intensive:
        """Return λ that are near the best for this Y."""
        return self._moved(visits.approach, intensive, self._way(intensive, extensive), gain)[0]

    def settle(
        self, intensive: Intensive, extensive: Array, *, double: bool, gain: float, max_steps: int
    ) -> Placed:
        """Return the best λ for this Y, and each sample's weighted loss. No steps only measure."""
        common = self._way(intensive, extensive, double), gain, max_steps
        moved, (cost, converged) = self._moved(visits.settle, intensive, *common)
        return Placed(moved, np.maximum(cost + self.data_term, 0), converged)

    def kl(self, placed: Placed, extensive: Array, *, double: bool) -> Array:
        """Return each sample's KL(x‖q), which is its cost unless the counts are overdispersed."""
        if self.family.dispersion:
            plain = self.under(self.family.plain)
            placed = plain.settle(placed.intensive, extensive, double=double, gain=0, max_steps=0)
        return placed.cost / self.weight

    def objective(self, placed: Placed, extensive: Array) -> float:
        own = placed.cost.sum() + self.prior.of_samples(placed.intensive.root).sum()
        return own + self._shared_cost(placed.intensive, extensive)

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
            Block(rows, task(on_columns, data, states, (weight[rows], mass[rows])))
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
        own = factors, missing and missing.take(rows).compact()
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
