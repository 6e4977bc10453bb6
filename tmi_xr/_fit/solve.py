"""Taking a problem from its start to its solution."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import ConvergenceWarning, warn
from tmi_xr._fit.checkpoint import Checkpoint
from tmi_xr._fit.descent import Descent, Point
from tmi_xr._fit.learning import Learner
from tmi_xr._fit.problem import Placed
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.start import with_small_components

_SHORTEST_STEP = 1e-4  # as a share of Newton's; if that does not lower the objective, none will
_DRAW_NOISE = 2e-3  # a rise of an estimated objective by this share is put down to the draws
_MOST_DISPERSION_STEPS = 40  # each can change 1 + nφ sevenfold
_ADVICE = {
    "max_iter": "Raise max_iter or tol, or go on from here with init=model.",
    "stalled": "No step lowers the objective. Raise ridge or tol, or use fewer components.",
}


class Solution(NamedTuple):
    placed: Placed
    kl: Array
    n_supported: int  # of the components
    losses: list[float]
    reason: str
    tol: float


def solve(
    learner: Learner,
    start: Callable[[], Point],
    settings: Settings,
    checkpoint: Checkpoint | None = None,
) -> Solution:
    problem, tol = learner.problem, settings.tolerance(learner.problem.shape.cells)
    with progress_bar(settings.progress, desc="fit", unit="pass") as bar:
        state = (checkpoint and checkpoint.load()) or Descent(start())

        def after_pass() -> None:
            objective = f"{state.losses[-1] * problem.unit:.6g}"
            bar.set_postfix(K=problem.prior.n_free, objective=objective, refresh=False)
            bar.update(len(state.losses) - bar.n)
            if checkpoint:
                checkpoint.save_if_due(state)

        reason = descend(learner, state, tol, settings.max_iter - 1, after_pass)  # and a last pass
        if checkpoint:
            checkpoint.save(state)
        point = state.trial = state.best.point if state.best else state.trial
        if learner.learns_dispersion:
            _end_dispersion(learner, state, settled=reason == "tol")
        n_supported = problem.prior.n_free
        if problem.prior.prunes:
            n_supported *= learner.any_supported
            wanted = n_supported if settings.n_components == "auto" else int(settings.n_components)
            point = with_small_components(problem, point, n_supported, max(wanted, 1))
        # Every λ is brought to its minimum, which is where `transform` will put it.
        gain = 1e-8 if problem.plan.exact_curvature else max(tol / 20, 1e-8)
        placed = problem.settle(point, 1e-14 if problem.plan.double else gain, 100)
        state.record(problem.objective(placed), problem.rounding(False))
        bar.update(len(state.losses) - bar.n)
    if reason != "tol":
        warn(
            f"The fit stopped ({reason}) after {len(state.losses)} passes, before its objective "
            f"fell by less than tol={tol:.3g} a pass. {_ADVICE[reason]}",
            ConvergenceWarning,
        )
    return Solution(placed, problem.kl(placed), n_supported, state.losses, reason, tol)


def descend(
    learner: Learner, state: Descent, tol: float, max_passes: int, after_pass: Callable[[], None]
) -> str:
    """Improve `state` until it stops, and return why: "tol", "max_iter" or "stalled"."""
    problem = learner.problem

    def go_double() -> None:
        problem.plan = problem.plan._replace(double=True)
        state.start_again()

    while True:
        stage, *later = problem.plan.stages[state.stage :]
        noise = problem.rounding(problem.plan.double)
        can_double = not (problem.plan.double or stage.n_met)
        if state.best is not None and len(state.falls) >= 2:
            fall = np.mean(state.falls[-2:] if stage.n_met else np.abs(state.falls))
            wanted = tol * stage.looseness * abs(state.best.objective)
            if can_double and wanted < noise and fall < 10 * noise:
                go_double()
            elif fall <= max(wanted, noise) and later:
                state.next_stage(stage, later[0])
                stage = later[0]
            elif fall <= max(wanted, noise) and state.settled:
                return "tol"
        if len(state.losses) >= max_passes:
            return "max_iter"
        if state.step_length < _SHORTEST_STEP:
            if not can_double:
                return "stalled"
            go_double()
        outcome, found = problem.one_pass(state, learning=learner.learns_prior(len(state.losses)))
        ceiling = np.inf if state.best is None else state.best.objective + state.slack
        if outcome.objective <= ceiling + (stage.n_met and _DRAW_NOISE * abs(ceiling)):
            state.accept(outcome, stage.most_momentum)
            learner.learn(state, found)
        else:
            level = outcome.objective <= ceiling + max(noise, 1e-3 * tol * abs(ceiling))
            state.reject(level=bool(stage.n_met or level))
        assert state.best is not None
        state.record(state.best.objective, problem.rounding(False))
        after_pass()


def _end_dispersion(learner: Learner, state: Descent, *, settled: bool) -> None:
    """Give a fit that was cut short the φ that suits its factors. A φ near 0 becomes 0."""
    problem = learner.problem
    for _ in range(0 if settled else _MOST_DISPERSION_STEPS):
        state.settled = True
        learner.step_dispersion(state, problem.one_pass(state, moving=False)[1])
        if state.settled:
            break
    if not learner.dispersed:
        learner.change_family(problem.family.plain)
        problem.state_information = problem.state_mass
