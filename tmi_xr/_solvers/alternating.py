"""Alternating Newton steps with momentum, given a function that makes one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from tmi_xr._arrays import Array

_WINDOW = 3  # passes over which the fall is averaged, since momentum makes it uneven
_SHORTEST_STEP = 1e-4  # as a share of Newton's; if that does not lower the objective, none will
_DRAW_NOISE = 2e-3  # a rise of an estimated objective by this share is put down to the draws


class Stage(NamedTuple):
    """Passes of one kind, which go on until the objective falls by less than `looseness`·tol."""

    n_met: float = 0  # states that a usual sample meets; 0 for all, or else losses are estimates
    scale: float = 1.0  # of the steps; shorter ones average the noise of more passes
    most_momentum: float = 0.9
    looseness: float = 1.0


class Outcome(NamedTuple):
    """What a pass found: the objective after λ's step, and the step that Y should take next."""

    objective: float
    intensive: Any  # wherever it lies, it has `beyond(previous, momentum)`
    extensive: Array
    step: Array


@dataclass
class Descent:
    """All that the solver needs to go on. `best` and the trial point share a gauge."""

    intensive: Any
    extensive: Array
    double: bool  # whether passes run in float64
    best: Outcome | None = None
    streak: int = 0  # passes accepted since momentum was dropped
    step_length: float = 1.0
    stage: int = 0
    losses: list[float] = field(default_factory=list)  # the best objective after each pass
    falls: list[float] = field(default_factory=list)  # of the latest accepted passes
    slack: float = 0.0  # by which `best.objective` may be off, since the objective was changed
    settled: bool = True  # whether it has stopped changing

    def record(self, objective: float, rounding: float) -> None:
        """Add a pass to the losses. A value that float32 had rounded too low is corrected."""
        floor = objective - rounding
        self.losses = [objective if floor <= old < objective else old for old in self.losses]
        self.losses.append(objective)

    def start_again(self) -> None:
        """Go back to the best point, whose objective the next pass measures anew."""
        assert self.best is not None
        self.intensive, self.extensive = self.best.intensive, self.best.extensive
        self.best, self.falls, self.streak, self.step_length = None, [], 0, 1.0


class Objective(Protocol):
    @property
    def stages(self) -> Sequence[Stage]: ...

    def rounding(self, double: bool) -> float:
        """Return the rounding error to expect in the objective."""

    def one_pass(self, state: Descent) -> tuple[Outcome, Any]:
        """Visit the trial point. The second result is for `learn`."""

    def learn(self, state: Descent, summary: Any) -> None:
        """After a pass was accepted, change the gauge, and the objective's own parameters."""


def descend(
    problem: Objective,
    state: Descent,
    tol: float,
    max_passes: int,
    after_pass: Callable[[Descent], None] = lambda _: None,
) -> str:
    """Improve `state` until it stops, and return why: "tol", "max_iter" or "stalled"."""
    while True:
        stage, noise = problem.stages[state.stage], problem.rounding(state.double)
        can_double = not (state.double or stage.n_met)
        if state.best is not None and len(state.falls) >= 2:
            fall = np.mean(state.falls[-2:] if stage.n_met else np.abs(state.falls))
            wanted = tol * stage.looseness * abs(state.best.objective)
            if can_double and wanted < noise and fall < 10 * noise:
                state.double = True
                state.start_again()
            elif fall <= max(wanted, noise) and state.stage < len(problem.stages) - 1:
                _next_stage(state, problem.stages)
            elif fall <= max(wanted, noise) and state.settled:
                return "tol"
        if len(state.losses) >= max_passes:
            return "max_iter"
        if state.step_length < _SHORTEST_STEP:
            if not can_double:
                return "stalled"
            state.double = True
            state.start_again()

        stage, (found, summary) = problem.stages[state.stage], problem.one_pass(state)
        ceiling = np.inf if state.best is None else state.best.objective + state.slack
        if found.objective <= ceiling + (stage.n_met and _DRAW_NOISE * abs(ceiling)):
            _accept(state, found, stage)
            problem.learn(state, summary)
        else:
            level = found.objective <= ceiling + max(noise, 1e-3 * tol * abs(ceiling))
            _reject(state, level=bool(stage.n_met or level))
        assert state.best is not None
        state.record(state.best.objective, problem.rounding(False))
        after_pass(state)


def _next_stage(state: Descent, stages: Sequence[Stage]) -> None:
    """Drop the momentum, which holds the noise of the stage that ends."""
    assert state.best is not None
    step = state.best.step * (stages[state.stage + 1].scale / stages[state.stage].scale)
    state.intensive = state.best.intensive
    state.extensive = state.best.extensive + state.step_length * step
    state.stage, state.falls, state.streak, state.step_length = state.stage + 1, [], 1, 1.0
    state.best = state.best._replace(step=step)
    if not stages[state.stage].n_met:
        state.slack = np.inf  # its objective was an estimate, which no true one need beat


def _accept(state: Descent, found: Outcome, stage: Stage) -> None:
    previous, state.best = state.best, found
    state.step_length = min(1.0, 2 * state.step_length)
    state.intensive, state.extensive = (
        found.intensive,
        found.extensive + state.step_length * found.step,
    )
    if previous is not None:
        if state.slack < np.inf:
            state.falls = [*state.falls, previous.objective - found.objective][-_WINDOW:]
        momentum = min(stage.most_momentum, state.streak / (state.streak + 3))
        state.intensive = state.intensive.beyond(previous.intensive, momentum)
        state.extensive += momentum * (
            found.extensive + found.step - previous.extensive - previous.step
        )
    state.streak, state.slack = state.streak + 1, 0.0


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
    if not state.settled and state.step_length < 0.2:
        state.slack = np.inf  # the fault lies with the estimate of the changed objective
