"""Taking a problem from its start to its solution."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from tmi_xr._arrays import Array
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import ConvergenceWarning, warn
from tmi_xr._fit.checkpoint import Checkpoint
from tmi_xr._fit.learning import Learner
from tmi_xr._fit.problem import Placed, Point, Problem
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.start import lacking_components
from tmi_xr._model.learned_prior import LearnedPrior
from tmi_xr._model.prior import Penalty
from tmi_xr._solvers.alternating import Descent, descend

_DOUBLE_BELOW_CELLS = 2**16  # so small that float64 costs nothing
_UNSUPPORTED = 1e3  # the prior's precision over the data's, in a component that these lack
_MOST_DISPERSION_STEPS = 40  # each can change 1 + nφ sevenfold
_ADVICE = {
    "max_iter": "Raise max_iter or tol, or go on from here with init=model.",
    "stalled": "No step lowers the objective. Raise ridge or tol, or use fewer components.",
}


class Solution(NamedTuple):
    placed: Placed
    extensive: Array
    kl: Array
    n_supported: int  # of the components
    losses: list[float]
    reason: str
    tol: float


def starts_double(problem: Problem) -> bool:
    return problem.shape.cells < _DOUBLE_BELOW_CELLS and problem.plan.exact_curvature


def solve(
    learner: Learner,
    start: Callable[[], Point],
    settings: Settings,
    checkpoint: Checkpoint | None = None,
) -> Solution:
    problem, tol = learner.problem, settings.tolerance(learner.problem.shape.cells)
    with progress_bar(settings.progress, desc="fit", unit="pass") as bar:
        state = checkpoint and checkpoint.load()
        state = state or Descent(*start(), double=starts_double(problem))

        def after_pass(state: Descent) -> None:
            objective = f"{state.losses[-1] * problem.unit:.6g}"
            bar.set_postfix(K=problem.prior.n_free, objective=objective, refresh=False)
            bar.update(len(state.losses) - bar.n)
            if checkpoint:
                checkpoint.save_if_due(state)

        reason = descend(learner, state, tol, settings.max_iter - 1, after_pass)  # and a last pass
        if checkpoint:
            checkpoint.save(state)
        best = state.best or state
        point, double = Point(best.intensive, best.extensive), state.double
        if learner.learns_dispersion:
            _end_dispersion(learner, replace(state, **point._asdict()), settled=reason == "tol")
        n_supported = problem.prior.n_free
        if isinstance(problem.prior, LearnedPrior):
            n_supported *= learner.any_supported
            wanted = (
                max(n_supported, 1)
                if settings.n_components == "auto"
                else int(settings.n_components)
            )
            point = _with_small_components(problem, point, n_supported, wanted)
        # Every λ is brought to its minimum, which is where `transform` will put it.
        gain = 1e-14 if double else 1e-8 if problem.plan.exact_curvature else max(tol / 20, 1e-8)
        placed = problem.settle(point, gain, 100, double=double)
        state.record(problem.objective(placed, point.extensive), problem.rounding(False))
        bar.update(len(state.losses) - bar.n)
    if reason != "tol":
        warn(
            f"The fit stopped ({reason}) after {len(state.losses)} passes, before its objective "
            f"fell by less than tol={tol:.3g} a pass. {_ADVICE[reason]}",
            ConvergenceWarning,
        )
    kl = problem.kl(placed, point.extensive, double=double)
    extensive = point.extensive.astype(np.float64)
    return Solution(placed, extensive, kl, n_supported, state.losses, reason, tol)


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


def _with_small_components(problem: Problem, point: Point, n_supported: int, wanted: int) -> Point:
    """Make up the number of components with the likeliest ones, whose λ the prior keeps small."""
    prior, extra = problem.prior, wanted - n_supported
    if not extra:
        return point
    n_states, size = point.extensive.shape
    kept = np.delete(np.eye(size), slice(n_supported, prior.n_free), axis=1)
    change = np.insert(kept, [n_supported] * extra, 0, axis=1)
    extensive = point.extensive @ change
    added = lacking_components(problem, extensive[:, :n_supported], wanted, extra)
    # A little noise keeps them apart where the table suggests no direction at all.
    noise = np.random.default_rng(problem.seed).standard_normal(added.shape)[problem.state_ranks]
    added = np.nan_to_num(added) + 1e-3 * (np.abs(added).max() + 1e-9) * noise
    others = [np.ones((n_states, int(problem.family.normalised))), extensive[:, :n_supported]]
    basis = np.linalg.qr(np.hstack([*others, added]))[0]
    extensive[:, n_supported:wanted] = np.sqrt(n_states) * basis[:, -extra:]

    def widened(penalty: Penalty, base: float, slope: float) -> Penalty:
        parts = zip(penalty, (base, slope), strict=True)
        return Penalty(
            *(block_diag(m[:n_supported, :n_supported], s * np.eye(extra)) for m, s in parts)
        )

    most = _UNSUPPORTED * problem.sample_information(problem.family).max()
    problem.prior = replace(
        prior,
        on_samples=widened(prior.on_samples, most, 1),
        on_free_states=widened(prior.on_free_states, prior.count_weight, prior.count_weight / most),
        constant=prior.constant - 0.5 * prior.count_weight * n_states * extra,  # what their Y costs
    )
    return Point(point.intensive @ change, extensive)
