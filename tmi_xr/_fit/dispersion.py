"""Estimating φ in turn with the factors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import compute, shared, tree
from tmi_xr._blocks.sweep import unpaired
from tmi_xr._fit.log_svd import level
from tmi_xr._fit.problem import Problem
from tmi_xr._model import with_dispersion
from tmi_xr._passes.dispersion import Weighed, occam, weigh_trials
from tmi_xr._passes.outline import second_moments
from tmi_xr._solvers.alternating import Descent, descend

MOST_DISPERSION = 1e4
_PASSES = 3  # between the first estimates; each round is half as long again
# These speak of u = ln(1 + nφ) for the mean total n, in which the loss is nearly a parabola.
_PROBE, _LONGEST_STEP, _SETTLED, _NONE = 0.25, 1.5, 0.02, 1e-3
_FIRST_STRETCH, _MOST_ROUNDS = 1.5, 16
_LEAST_GAIN = 0.02  # nats, over the whole table
_CHANCE = 4  # φ is 0 unless it lies this far from 0, in squared standard errors


class _Step(NamedTuple):
    now: float  # u
    step: float
    shift: Array  # the change of Y that goes with a unit of u


def descend_with_dispersion(
    problem: Problem,
    state: Descent,
    tol: float,
    max_passes: int,
    after_pass: Callable[[Descent], None] = lambda _: None,
) -> tuple[Problem, str]:
    """As `descend`, until φ too stays put. Return the problem under that φ."""

    def after_each(state: Descent) -> None:
        state.falls = [fall for fall in state.falls if fall < np.inf]
        after_pass(state)

    passes, depth, before = _PASSES, problem.totals.mean(), None
    _forget_objective(state)  # of a checkpoint, which had a φ of its own
    for _ in range(_MOST_ROUNDS):
        limit = min(max_passes, len(state.losses) + passes)
        reason = descend(problem, state, tol, limit, after_each)
        if reason == "stalled" or (reason == "max_iter" and limit == max_passes):
            return problem, reason
        passes += passes // 2
        if state.best is None or (found := _newton_step(problem, state)) is None:
            if reason == "tol":
                return problem, reason
            continue
        # The factors follow φ, so each step falls short. The last two tell by how much.
        stretch = _FIRST_STRETCH
        if before is not None and before.step != found.step:
            stretch = np.clip((found.now - before.now) / (before.step - found.step), 1, 2)
        most = np.log1p(depth * MOST_DISPERSION)
        target, before = np.clip(found.now + stretch * found.step, 0, most), found
        problem = problem.under(with_dispersion(problem.family, float(np.expm1(target) / depth)))
        shift = (target - found.now) * found.shift
        state.best = state.best._replace(extensive=state.best.extensive + shift)
        state.extensive = state.extensive + shift
        _forget_objective(state)
        if not target:
            break
    return problem, descend(problem, state, tol, max_passes, after_each)


def _forget_objective(state: Descent) -> None:
    """Nothing measured under another φ can judge the next pass, but the momentum still holds."""
    state.best, state.falls = state.best and state.best._replace(objective=np.inf), []


def _newton_step(problem: Problem, state: Descent) -> _Step | None:
    """Return the step from the best point, unless it is too small to matter."""
    assert state.best is not None
    depth, at = problem.totals.mean(), Descent(*state.best[1:3], state.double, stage=state.stage)
    now = max(np.log1p(depth * problem.family.dispersion), _NONE)
    probe = min(_PROBE, max(now / 2, 0.01))
    trials = now + probe * np.array([0, 1, -1 if now > probe + _NONE else 2])
    losses, shift = _adjusted_losses(problem, at, np.expm1(trials) / depth)

    curve = np.polynomial.Polynomial.fit(trials - now, losses - losses[0], 2).convert()
    slope, bend = curve.deriv()(0), curve.deriv(2)(0)
    step = -slope / max(bend, abs(slope) / _LONGEST_STEP, 1e-300)
    step = np.clip(now + step, 0, np.log1p(depth * MOST_DISPERSION)) - now
    if now + step <= _NONE or (abs(step) < probe and 0 < bend * (now + step) ** 2 < _CHANCE):
        return _Step(now, -now, 0 * at.extensive)
    if abs(step) < _SETTLED * min(now, 1) or -slope * step < 2 * _LEAST_GAIN:
        return None
    return _Step(now, step, problem.family.centred(shift / probe))


def _adjusted_losses(problem: Problem, at: Descent, trials: Array) -> tuple[Array, Array]:
    """Return the loss under each φ, and the change of Y that the second of them supposes."""
    families = [with_dispersion(problem.family, trial) for trial in trials]
    ways = [shared(problem.under(family).pass_at(at, drawing=False)) for family in families]
    of_samples, parts = unpaired(problem.calls(weigh_trials, at.intensive, *ways))
    sums, *of_samples = compute([tree(Weighed.joined, parts), *of_samples])
    # The penalty, as strong as it is against one count.
    ridge = problem.prior.ridge * problem.totals.sum() / problem.sample_mass.sum() + 1e-6
    ridges, n_free = ridge * problem.prior.shares(len(at.extensive)), problem.n_free
    raised = level(sums.plain)
    shifts = -sums.pulls / (sums.of_states + ridges @ raised**2 + 1e-3)
    share = sums.of_states[0] / sums.of_states[0].sum()
    free = second_moments(problem.family.centred(at.extensive[:n_free], share).T, share)
    fitted = occam(sums.of_states, sums.informed, ridges)
    fitted += occam(np.hstack(of_samples), free, ridges[:n_free])
    losses = sums.losses + 0.5 * (sums.pulls * shifts).sum(axis=1) + fitted
    return losses, np.outer(raised, shifts[1])
