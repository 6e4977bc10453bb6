"""A table in blocks, with its likelihood and its prior, and the passes that lower its objective."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import branches, fetch, persist, shared, task, thread_count
from tmi_xr._blocks.sweep import BlockArray, Sweep, unpaired
from tmi_xr._blocks.table import even_slices
from tmi_xr._fit.intensive import Intensive
from tmi_xr._fit.plan import Plan, Shape
from tmi_xr._model import Family, Overdispersed
from tmi_xr._model.learned_prior import levels
from tmi_xr._model.missing import Missing
from tmi_xr._model.overdispersed import DispersionSums
from tmi_xr._model.prior import Factors, Moments, Prior
from tmi_xr._passes.counts import Counts, data_term, profile_loss
from tmi_xr._passes.evaluation import Pass
from tmi_xr._passes.extensive import StateSolver, Sums
from tmi_xr._passes.ranks import uniform
from tmi_xr._passes.sampler import StateSampler
from tmi_xr._passes.visits import Visit
from tmi_xr._solvers.alternating import Descent, Outcome

_STEP_ENTRIES = 2**19  # of states × K², past which Y's step is worth another task
_ROUNDING = {False: 5e-7, True: 4e-15}  # of the objective over the information, by `double`
_COARSER = 10  # where the data's sums are in float32 too


class Point(NamedTuple):
    intensive: Intensive
    extensive: Array  # over (state, component)


class Placed(NamedTuple):
    intensive: Intensive
    moments: Moments
    loss: Array  # of each sample, weighted, without the prior
    converged: Array


class Findings(NamedTuple):
    """What the client learns of a pass. Its size does not depend on the number of samples."""

    loss: float
    of_samples: Moments
    dispersion: DispersionSums
    information: float  # of all entries, under an overdispersed family
    prior: Prior  # these three are those of Y's next step
    state_information: Array
    of_states: Moments


class FrozenSamples(NamedTuple):
    """Samples whose counts are gone. They enter Y's objective through Σ w·x·λ alone."""

    data_moments: Array  # that sum, over (state, component)
    state_information: Array
    constant: float  # the part of their loss in which the model has no say


@dataclass
class Problem:
    """Weights and penalties are divided by `unit`, which keeps float32 in range.

    The last four fields change as a fit learns.
    """

    sweep: Sweep  # of `Counts`
    plan: Plan
    shape: Shape
    unit: float
    totals: Array
    weight: Array
    known: Array
    seed: int
    ranks: Array  # of the samples, by which random numbers are dealt out
    state_ranks: Array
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
        coarse = not (double or self.plan.exact_curvature)
        return _ROUNDING[double] * self.state_information.sum() * (_COARSER if coarse else 1)

    def keep(self, intensive: Array) -> Intensive:
        """Hand λ to the blocks."""
        values = BlockArray.of(self.sweep.blocks, intensive.astype(self.dtype(False), copy=False))
        return Intensive.of(values, intensive.shape[1])

    def dtype(self, double: bool) -> type[np.floating]:
        """Return the type of the factors in a pass, which is float32 for compiled code."""
        return np.float64 if double or self.plan.exact_curvature else np.float32

    def way(self, extensive: Array, double: bool, sampler: StateSampler | None = None) -> Pass:
        return Pass(
            np.ascontiguousarray(extensive, self.dtype(double)),
            self.family,
            self.prior,
            self.state_information,
            self.state_ranks,
            np.float64 if double else np.float32,
            self.plan.exact_curvature,
            sampler,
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
        stage, before = self.plan.stages[state.stage], state.intensive
        n_states, size = state.extensive.shape
        first, second = (self.sampler(stage.n_met, (len(state.losses), i)) for i in range(2))
        way = self.way(state.extensive, state.double, first)
        scale = moving * stage.scale * (state.step_length if first else 1)
        visit, frozen = shared(Visit(way, scale, second)), self.frozen and shared(self.frozen)
        moved, parts = unpaired(before.calls(Visit.step, self.sweep, visit))
        information = self.sample_information(self.family) if learning else None
        solver = task(_state_solver, visit, frozen, information, *branches(Sums.joined, parts))
        count = min(n_states * size**2 // _STEP_ENTRIES, thread_count())
        slices = even_slices(n_states, count * (self.prior.laplacian is None))
        # Dask offers a task only to workers that hold one of its inputs, and all hold `visit`.
        wanted = [task(_findings, solver), *(task(_step, visit, solver, s) for s in slices)]
        done = persist([*moved, *wanted])
        found, *steps = fetch(done[len(moved) :])

        values = BlockArray(self.sweep.blocks, done[: len(moved)])
        intensive = Intensive.of(values.made_from(before.latest, before.earlier), size)
        loss = found.loss + self.data_term(self.family).sum() + self._frozen_loss(way.extensive)
        objective = loss + self.penalty(found.of_samples, way.state_moments, way.extensive)
        step = np.vstack(steps) * stage.scale
        return Outcome(objective, intensive, way.extensive, step), found._replace(loss=loss)

    def factors(self, of_samples: Moments, of_states: Moments) -> Factors:
        information = self.sample_information(self.family), self.state_information
        return Factors(of_samples, of_states, *information, self.family.normalised)

    def centre(self, extensive: Array) -> Array:
        """Return what to take from every state's Y, which Z absorbs, for the least penalty."""
        penalty = self.prior.on_states(extensive.shape[1])
        return self.family.normalised * penalty.centre(
            Moments.of(extensive, self.state_information)
        )

    def penalty(self, of_samples: Moments, of_states: Moments, extensive: Array) -> float:
        return self.prior.total(of_samples, of_states, self.prior.roughness(extensive))

    def _frozen_loss(self, extensive: Array) -> float:
        if self.frozen is None:
            return 0.0
        return float(np.vdot(self.frozen.data_moments, extensive)) + self.frozen.constant

    def settle(
        self, point: Point, gain: float, max_steps: int, *, double: bool, n_met: float | None = None
    ) -> Placed:
        """Return the best λ for this Y. With no steps, it only measures the losses."""
        sampler = self.sampler(self.plan.closing_states if n_met is None else n_met)
        visit = shared(Visit(self.way(point.extensive, double, sampler)))
        moved, rest = unpaired(
            point.intensive.calls(Visit.settle, self.sweep, visit, gain, max_steps)
        )
        done = persist([*moved, *rest])
        moments, loss, converged = zip(*fetch(done[len(moved) :]), strict=True)
        return Placed(
            Intensive.of(
                BlockArray(self.sweep.blocks, done[: len(moved)]), point.extensive.shape[1]
            ),
            sum(moments[1:], moments[0]),
            np.maximum(np.concatenate(loss) + self.data_term(self.family), 0),
            np.concatenate(converged),
        )

    def approach(self, point: Point, *, double: bool) -> Point:
        """Move λ roughly to where this Y wants them, at less cost than `settle`'s."""
        placed = self.settle(point, 1e-2, 10, double=double, n_met=self.plan.closing_states / 8)
        return point._replace(intensive=placed.intensive)

    def kl(self, placed: Placed, extensive: Array, *, double: bool) -> Array:
        """Return each sample's KL(x‖q), which is its loss under the plain family."""
        if self.family is not self.family.plain:
            plain = replace(self, family=self.family.plain)
            placed = plain.settle(Point(placed.intensive, extensive), 0, 0, double=double)
        return placed.loss / self.weight

    def null_kl(self, profile: Array) -> Array:
        """Return each sample's KL from one profile, which all of them share."""
        family = self.family.plain
        loss = np.concatenate(self.sweep.gather(profile_loss, common=[profile, family]))
        return np.maximum(loss + self.data_term(family), 0) / self.weight

    def objective(self, placed: Placed, extensive: Array) -> float:
        of_states = Moments.of(extensive, self.state_information)
        loss = placed.loss.sum() + self._frozen_loss(extensive)
        return loss + self.penalty(placed.moments, of_states, extensive)


def _state_solver(
    visit: Visit, frozen: FrozenSamples | None, sample_information: Array | None, *parts: Sums
) -> StateSolver:
    """The prior is learned before Y's step. A step under the earlier prior would swing."""
    way, sums = visit.way, Sums.joined(*parts)
    if sample_information is not None:
        if isinstance(way.family, Overdispersed):
            of_frozen = frozen.state_information if frozen else 0
            way = replace(way, state_information=sums.summary.state_information + of_frozen)
        moments = sums.summary.of_samples, way.state_moments
        factors = Factors(
            *moments, sample_information, way.state_information, way.family.normalised
        )
        way = way.with_prior(way.prior.learned(factors))
    return StateSolver(way, frozen.data_moments if frozen else None, sums)


def _findings(solver: StateSolver) -> Findings:
    way, (loss, of_samples, information, dispersion) = solver.way, solver.summary
    learned = way.prior, way.state_information, way.state_moments
    return Findings(loss, of_samples, DispersionSums(*dispersion), information.sum(), *learned)


def _step(_: Visit, solver: StateSolver, states: slice) -> Array:
    return solver.step(states)
