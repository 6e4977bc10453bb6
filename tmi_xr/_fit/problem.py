"""A table in blocks, with its likelihood and its prior, and the passes that lower its objective."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import (
    Delayed,
    added,
    branches,
    fetch,
    persist,
    shared,
    task,
    thread_count,
)
from tmi_xr._blocks.sweep import BlockArray, Sweep, unpaired
from tmi_xr._blocks.table import even_slices
from tmi_xr._fit.descent import Descent, Outcome, Point
from tmi_xr._fit.intensive import Intensive
from tmi_xr._fit.plan import Plan, Shape
from tmi_xr._model import Family
from tmi_xr._model.learned_prior import levels
from tmi_xr._model.missing import Missing
from tmi_xr._model.prior import Moments, Prior
from tmi_xr._passes.counts import Counts, data_term, profile_loss
from tmi_xr._passes.evaluation import Pass
from tmi_xr._passes.extensive import Findings, StateSolver, Sums
from tmi_xr._passes.intensive import SampleSolver
from tmi_xr._passes.ranks import uniform
from tmi_xr._passes.sampler import StateSampler

_STEP_ENTRIES = 2**19  # of states × K², past which Y's step is worth another task
_ROUNDING = {False: 5e-7, True: 4e-15}  # of the objective over the information, by `double`
_COARSER = 10  # where the data's sums are in float32 too


class Placed(NamedTuple):
    point: Point
    moments: Moments  # of λ
    loss: Array  # of each sample, weighted, without the prior
    converged: Array


class FrozenSamples(NamedTuple):
    """Samples whose counts are gone. They enter Y's objective through Σ w·x·λ alone."""

    data_moments: Array  # that sum, over (state, component)
    state_information: Array
    constant: float  # the part of their loss in which the model has no say


@dataclass
class Problem:
    """Weights and penalties are divided by `unit`, which keeps float32 in range.

    The plan and the last four fields change as a fit learns.
    """

    sweep: Sweep  # of `Counts`
    plan: Plan
    shape: Shape
    unit: float
    totals: Array
    weight: Array
    known: Array
    seed: int
    state_ranks: Array  # by which random numbers are dealt out
    state_mass: Array  # Σ w·x
    missing: Missing | None
    family: Family
    prior: Prior
    state_information: Array  # the part of `state_mass` that tells of Y
    frozen: FrozenSamples | None = None

    @cached_property
    def sample_mass(self) -> Array:
        """Σₐ w·x for each sample."""
        return self.family.mass(self.weight, self.totals)

    @cached_property
    def _data_terms(self) -> dict[type, Array]:
        return {}

    def data_term(self, family: Family) -> Array:
        if type(family) not in self._data_terms:
            parts = self.sweep.gather(data_term, common=[family])
            self._data_terms[type(family)] = np.concatenate(parts)
        return self._data_terms[type(family)]

    def sample_information(self, family: Family) -> Array:
        """Return the `levels` of what `Counts.information` gives."""
        return levels(self.sample_mass / family.inflation(self.totals, self.shape.n_states))

    def rounding(self, double: bool) -> float:
        """Return the rounding error to expect in the objective."""
        coarse = not (double or self.plan.exact_curvature)
        return _ROUNDING[double] * self.state_information.sum() * (_COARSER if coarse else 1)

    def point(self, intensive: Array, extensive: Array) -> Point:
        """Hand λ to the blocks."""
        values = BlockArray.of(self.sweep.blocks, intensive.astype(self.plan.dtype, copy=False))
        return Point(Intensive.of(values, intensive.shape[1]), extensive)

    def pass_at(self, extensive: Array) -> Pass:
        return Pass(
            np.ascontiguousarray(extensive, self.plan.dtype),
            self.family,
            self.prior,
            self.state_information,
            self.state_ranks,
            np.float64 if self.plan.double else np.float32,
            self.plan.exact_curvature,
        )

    def sampler(self, n_met: float, draw: tuple[int, int] | None = None) -> StateSampler | None:
        """Without a `draw`, the states that a sample meets follow from the model and it alone."""
        if not 0 < n_met < self.shape.n_states:
            return None
        if draw is None:  # so that deep samples meet more states, whatever else is in the table
            usual, numbers = 100 * self.prior.count_weight, uniform(np.arange(self.shape.n_states))
        else:
            rng = np.random.default_rng([self.seed, *draw])
            usual = self.sample_mass.mean()
            numbers = rng.random(self.shape.n_states)[self.state_ranks]
        return StateSampler.of(self.state_information, n_met, usual, numbers, draw is None)

    def one_pass(
        self, state: Descent, *, moving: bool = True, learning: bool = False
    ) -> tuple[Outcome, Findings]:
        """Take a step of λ, learn the prior if asked to, and work out the next step of Y."""
        self.sweep.share_out(self.shape.cells, Counts.take)
        stage, (before, extensive) = self.plan.stages[state.stage], state.trial
        n_states, size = extensive.shape
        first, second = (self.sampler(stage.n_met, (len(state.losses), i)) for i in range(2))
        scale = moving * stage.scale * (state.step_length if first else 1)
        pass_ = self.pass_at(extensive)
        of_samples = shared(SampleSolver(pass_, first, second))
        moved, parts = unpaired(before.calls(SampleSolver.step, self.sweep, of_samples, scale))
        information, sums = self.sample_information(self.family), branches(Sums.joined, parts)
        frozen = self.frozen and shared(self.frozen)
        of_states = task(_state_solver, of_samples, frozen, information, learning, *sums)
        count = min(n_states * size**2 // _STEP_ENTRIES, thread_count())
        slices = even_slices(n_states, count * (self.prior.laplacian is None))
        # Dask offers a task only to workers that hold one of its inputs, and all hold `of_samples`.
        steps = [task(_step, of_samples, of_states, states) for states in slices]
        values, (found, *steps) = self._run(moved, [task(getattr, of_states, "findings"), *steps])
        intensive = Intensive.of(values.made_from(before.latest, before.earlier), size)
        loss = found.loss + self.data_term(self.family).sum() + self._frozen_loss(pass_.extensive)
        objective = loss + self.penalty(found.factors.of_samples, pass_.extensive)
        step = np.vstack(steps) * stage.scale
        return Outcome(objective, intensive, pass_.extensive, step), found._replace(loss=loss)

    def _run(self, moved: list[Delayed], wanted: list[Delayed]) -> tuple[BlockArray, list[Any]]:
        """Compute the blocks' λ, which stay with the workers, and fetch the other results."""
        done = persist([*moved, *wanted])
        return BlockArray(self.sweep.blocks, done[: len(moved)]), fetch(done[len(moved) :])

    def centre(self, extensive: Array) -> Array:
        """Return what to take from every state's Y, which Z absorbs, for the least penalty."""
        moments = Moments.of(extensive, self.state_information)
        return self.family.normalised * self.prior.on_states(extensive.shape[1]).centre(moments)

    def penalty(self, of_samples: Moments, extensive: Array) -> float:
        of_states = Moments.of(extensive, self.state_information)
        return self.prior.total(of_samples, of_states, self.prior.roughness(extensive))

    def _frozen_loss(self, extensive: Array) -> float:
        if self.frozen is None:
            return 0.0
        return float(np.vdot(self.frozen.data_moments, extensive)) + self.frozen.constant

    def settle(
        self, point: Point, gain: float, max_steps: int, n_met: float | None = None
    ) -> Placed:
        """Return the best λ for this Y. With no steps, it only measures the losses."""
        sampler = self.sampler(self.plan.closing_states if n_met is None else n_met)
        solver = shared(SampleSolver(self.pass_at(point.extensive), sampler))
        calls = point.intensive.calls(SampleSolver.settle, self.sweep, solver, gain, max_steps)
        values, found = self._run(*unpaired(calls))
        moments, loss, converged = zip(*found, strict=True)
        return Placed(
            point._replace(intensive=Intensive.of(values, point.extensive.shape[1])),
            added(*moments),
            np.maximum(np.concatenate(loss) + self.data_term(self.family), 0),
            np.concatenate(converged),
        )

    def approach(self, point: Point) -> Point:
        """Move λ roughly to where this Y wants them, at less cost than `settle`'s."""
        return self.settle(point, 1e-2, 10, self.plan.closing_states / 8).point

    def kl(self, placed: Placed) -> Array:
        """Return each sample's KL(x‖q), which is its loss under the plain family."""
        if self.family is not self.family.plain:
            placed = replace(self, family=self.family.plain).settle(placed.point, 0, 0)
        return placed.loss / self.weight

    def null_kl(self, profile: Array) -> Array:
        """Return each sample's KL from one profile, which all of them share."""
        family = self.family.plain
        loss = np.concatenate(self.sweep.gather(profile_loss, common=[profile, family]))
        return np.maximum(loss + self.data_term(family), 0) / self.weight

    def objective(self, placed: Placed) -> float:
        extensive = placed.point.extensive
        loss = placed.loss.sum() + self._frozen_loss(extensive)
        return loss + self.penalty(placed.moments, extensive)


def _state_solver(
    of_samples: SampleSolver,
    frozen: FrozenSamples | None,
    sample_information: Array,
    learning: bool,
    *parts: Sums,
) -> StateSolver:
    sums = Sums.joined(*parts)
    if frozen:
        information = sums.information + frozen.state_information
        sums = sums._replace(gradient=sums.gradient + frozen.data_moments, information=information)
    return StateSolver(of_samples.pass_, sums, sample_information, learning)


def _step(_: SampleSolver, solver: StateSolver, states: slice) -> Array:
    return solver.step(states)
