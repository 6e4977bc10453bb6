"""Where alternating Newton steps with momentum stand, and where they go after a pass."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._fit.intensive import Intensive
from tmi_xr._fit.plan import Stage

_WINDOW = 3  # passes over which the fall is averaged, since momentum makes it uneven


class Point(NamedTuple):
    intensive: Intensive
    extensive: Array  # over (state, component)


class Outcome(NamedTuple):
    """What a pass found: the objective after λ's step, and the step that Y should take next."""

    objective: float
    intensive: Intensive
    extensive: Array
    step: Array

    @property
    def point(self) -> Point:
        return Point(self.intensive, self.extensive)

    def stepped(self, length: float) -> Point:
        return Point(self.intensive, self.extensive + length * self.step)


@dataclass
class Descent:
    """All that the solver needs to go on. `best` and `trial` share a gauge."""

    trial: Point  # that the next pass visits
    best: Outcome | None = None
    streak: int = 0  # passes accepted since momentum was dropped
    step_length: float = 1.0
    stage: int = 0
    losses: list[float] = field(default_factory=list)  # the best objective after each pass
    falls: list[float] = field(default_factory=list)  # of the latest accepted passes
    slack: float = 0.0  # by which `best.objective` may be off, since the objective was changed
    settled: bool = True  # whether it has stopped changing

    def accept(self, found: Outcome, most_momentum: float) -> None:
        """Make a pass's outcome the best, and go on past it by Nesterov's rule."""
        previous, self.best = self.best, found
        self.step_length = min(1.0, 2 * self.step_length)
        self.trial = intensive, extensive = found.stepped(self.step_length)
        if previous is not None:
            if self.slack < np.inf:
                self.falls = [*self.falls, previous.objective - found.objective][-_WINDOW:]
            momentum = min(most_momentum, self.streak / (self.streak + 3))
            move = found.extensive + found.step - previous.extensive - previous.step
            extensive += momentum * move
            self.trial = Point(intensive.beyond(previous.intensive, momentum), extensive)
        self.streak, self.slack = self.streak + 1, 0.0

    def reject(self, *, level: bool) -> None:
        """Drop the momentum or, if there was none, shorten Y's step."""
        assert self.best is not None
        if self.streak <= 1:
            self.step_length /= 2
            if level:
                self.falls = [*self.falls, 0.0][-_WINDOW:]
        self.trial, self.streak = self.best.stepped(self.step_length), 0
        if not self.settled and self.step_length < 0.2:
            self.slack = np.inf  # the fault lies with the estimate of the changed objective

    def next_stage(self, ended: Stage, begun: Stage) -> None:
        """Drop the momentum, which holds the noise of the stage that ends."""
        assert self.best is not None
        self.best = self.best._replace(step=self.best.step * (begun.scale / ended.scale))
        self.trial = self.best.stepped(self.step_length)
        self.stage, self.falls, self.streak, self.step_length = self.stage + 1, [], 1, 1.0
        if not begun.n_met:
            self.slack = np.inf  # its objective was an estimate, which no true one need beat

    def start_again(self) -> None:
        """Go back to the best point, whose objective the next pass measures anew."""
        assert self.best is not None
        self.trial = self.best.point
        self.best, self.falls, self.streak, self.step_length = None, [], 0, 1.0

    def move(self, shift: Array, change: Array, back: Array) -> None:
        """Put both points into the gauge λ → λ·change, Y → (Y − shift)·backᵀ."""
        assert self.best is not None
        objective, intensive, extensive, step = self.best
        shift, to_states = shift.astype(extensive.dtype), back.T.astype(extensive.dtype)
        extensive = (extensive - shift) @ to_states
        self.best = Outcome(objective, intensive @ change, extensive, step @ to_states)
        intensive, extensive = self.trial
        self.trial = Point(intensive @ change, (extensive - shift) @ to_states)

    def record(self, objective: float, rounding: float) -> None:
        """Add a pass to the losses. A value that float32 had rounded too low is corrected."""
        floor = objective - rounding
        self.losses = [objective if floor <= old < objective else old for old in self.losses]
        self.losses.append(objective)
