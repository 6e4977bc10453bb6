"""Alternating Newton steps with momentum, given a function that makes one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from tmi_xr._arrays import Array

_WINDOW = 3  # passes over which the fall is averaged, since momentum makes it uneven
_SHORTEST_STEP = 1e-4
_DRAW_NOISE = 2e-3  # a rise of an estimated objective by this share is put down to the draws
# Rounding error of the objective, as a share of the total weight.
_SINGLE_NOISE, _DOUBLE_NOISE = 5e-7, 4e-15
_COARSER = 10  # where the data's sums are in float32 too


class Stage(NamedTuple):
    """Passes of one kind, which go on until the objective falls by less than `haste`·tol a pass.

    Noise can end a stage early, but the next has less, and must find no more to gain either.
    """

    share: float = 1.0  # of the table's cells that a pass visits; below 1 it gives estimates
    scale: float = 1.0  # of the steps; shorter ones average the noise of more passes
    most_momentum: float = 0.9
    haste: float = 1.0


class Outcome(NamedTuple):
    """What a pass found: the objective after λ's step, and the step that Y should take next."""

    objective: float
    intensive: Any  # wherever it lies, it has `@ change` and `beyond(previous, momentum)`
    extensive: Array
    step: Array


@dataclass
class Descent:
    """All that a fit needs to go on. `best` and the trial point share a gauge."""

    intensive: Any
    extensive: Array
    double: bool  # whether passes run in float64
    best: Outcome | None = None
    streak: int = 0  # passes accepted since momentum was dropped
    step_length: float = 1.0
    stage: int = 0
    losses: list[float] = field(default_factory=list)  # the best objective after each pass
    falls: list[float] = field(default_factory=list)  # of the latest accepted passes

    def record(self, objective: float, total_weight: float) -> None:
        """Add a pass to the losses. A value that float32 had rounded too low is corrected."""
        floor = objective - _SINGLE_NOISE * total_weight
        self.losses = [objective if floor <= old < objective else old for old in self.losses]
        self.losses.append(objective)


class Objective(Protocol):
    has_double: ClassVar[bool]

    @property
    def stages(self) -> Sequence[Stage]: ...

    @property
    def sample_mass(self) -> Array: ...

    def one_pass(self, state: Descent) -> Outcome: ...

    def regauge(self, intensive: Any, extensive: Array) -> Array: ...


def descend(
    problem: Objective,
    state: Descent,
    tol: float,
    max_passes: int,
    after_pass: Any = lambda _: None,
) -> str:
    """Improve `state` until it stops, and return why: "tol", "max_iter" or "stalled"."""
    total_weight = problem.sample_mass.sum()
    while True:
        noise = (_DOUBLE_NOISE if state.double else _SINGLE_NOISE) * total_weight
        noise *= 1 if problem.has_double else _COARSER
        estimated = problem.stages[state.stage].share < 1
        if state.best is not None and len(state.falls) >= 2:
            fall = np.mean(state.falls[-2:] if estimated else state.falls)
            wanted = tol * problem.stages[state.stage].haste * state.best.objective
            if problem.has_double and not state.double and wanted < noise and fall < 10 * noise:
                _switch_to_double(state)
            elif fall <= max(wanted, noise):
                if state.stage == len(problem.stages) - 1:
                    return "tol"
                _next_stage(state, problem.stages)
        if len(state.losses) >= max_passes:
            return "max_iter"
        if state.step_length < _SHORTEST_STEP:
            if state.double or not problem.has_double:
                return "stalled"
            _switch_to_double(state)

        found = problem.one_pass(state)
        found = found._replace(step=problem.stages[state.stage].scale * found.step)
        if state.best is None or found.objective <= state.best.objective * (
            1 + estimated * _DRAW_NOISE
        ):
            _accept(state, found, problem)
        else:
            _reject(state, level=estimated or found.objective <= state.best.objective + noise)
        assert state.best is not None
        state.record(state.best.objective, total_weight)
        after_pass(state)


def _next_stage(state: Descent, stages: Sequence[Stage]) -> None:
    """Drop the momentum, which holds the noise of the stage that ends."""
    assert state.best is not None
    step = state.best.step * (stages[state.stage + 1].scale / stages[state.stage].scale)
    state.intensive = state.best.intensive
    state.extensive = state.best.extensive + state.step_length * step
    state.stage, state.falls, state.streak, state.step_length = state.stage + 1, [], 1, 1.0
    if stages[state.stage].share < 1:
        state.best = state.best._replace(step=step)
    else:
        state.best = None  # its objective was an estimate, which no true one need beat


def _switch_to_double(state: Descent) -> None:
    """Go back to the best point, whose objective the next pass measures anew."""
    assert state.best is not None
    state.intensive, state.extensive = state.best.intensive, state.best.extensive
    state.double, state.best, state.falls, state.streak, state.step_length = True, None, [], 0, 1.0


def _accept(state: Descent, found: Outcome, problem: Objective) -> None:
    previous = state.best
    state.step_length = min(1.0, 2 * state.step_length)
    intensive, extensive = found.intensive, found.extensive + state.step_length * found.step
    if previous is not None:
        state.falls = [*state.falls, previous.objective - found.objective][-_WINDOW:]
        momentum = min(problem.stages[state.stage].most_momentum, state.streak / (state.streak + 3))
        intensive = intensive.beyond(previous.intensive, momentum)
        extensive += momentum * (found.extensive + found.step - previous.extensive - previous.step)
    state.streak += 1
    change = problem.regauge(found.intensive, found.extensive)
    back = np.linalg.inv(change)
    state.best = Outcome(
        found.objective, found.intensive @ change, back @ found.extensive, back @ found.step
    )
    state.intensive, state.extensive = intensive @ change, back @ extensive


def _reject(state: Descent, *, level: bool) -> None:
    """Drop the momentum or, if there was none, shorten Y's step."""
    assert state.best is not None
    if state.streak <= 1:
        state.step_length /= 2
        if level:
            state.falls = [*state.falls, 0.0][-_WINDOW:]
    state.streak = 0
    state.intensive = state.best.intensive
    state.extensive = state.best.extensive + state.step_length * state.best.step
