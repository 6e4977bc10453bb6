"""Where a fit begins: at a guess from the data, at a fit of part of the table, or at a model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit import log_svd as kernels
from tmi_xr._fit.intensive import Intensive
from tmi_xr._fit.problem import Problem
from tmi_xr._model import GIBBS, Manifold
from tmi_xr._model.gauge import cheapest_change
from tmi_xr._passes.outline import second_moments
from tmi_xr._schema.model import Model
from tmi_xr._solvers.alternating import Descent, descend

_SPARE_MODES = 10
_POWER_STEPS = 3
_LONG_TABLE_CELLS = 2**27
_ENTRIES_PER_PARAMETER = 10  # that a subset of the samples must keep to pin Y down
_LEAST_STRIDE = 4
_HEAD_CELLS, _HEAD_MASS, _HEAD_SHARE = 2**19, 0.985, 0.35  # table, counts and states
_HEAD_TOL, _HEAD_PASSES, _FEW_SAMPLES = 3e-4, 60, 512
_SUBSET_TOL, _SUBSET_PASSES = 1e-3, 40


class Factors(NamedTuple):
    intensive: Array
    extensive: Array


class Start(NamedTuple):
    """Factors whose λ is with the blocks."""

    intensive: Intensive
    extensive: Array


def fresh_start(problem: Problem) -> Start:
    """Start a long table from a fit of some of its samples, and any other from a guess."""
    size = problem.n_free + problem.known.shape[1]
    stride = min(
        problem.n_entries // (_ENTRIES_PER_PARAMETER * size * problem.n_states),
        len(problem.weight) // (100 * size),
    )
    if problem.cells < _LONG_TABLE_CELLS or stride < _LEAST_STRIDE:
        intensive, extensive = _from_head(problem) or _guess(problem)
        return Start(problem.keep(intensive), extensive)
    stride = max(stride, 7)
    intensive, extensive = _roughly_fitted(problem.subset(stride), _SUBSET_TOL, _SUBSET_PASSES)
    # The balance between the factors moves with the number of samples.
    free = np.arange(size) < problem.n_free
    rescale = np.where(free, stride**0.25, 1)
    centre = intensive[:, free].mean(axis=0) / stride**0.25
    return placed_start(problem, problem.all_at(centre), rescale[:, None] * extensive)


def _roughly_fitted(part: Problem, tol: float, max_passes: int) -> Factors:
    intensive, extensive = _guess(part)
    state = Descent(part.keep(intensive), extensive, double=False)
    descend(part, state, tol, max_passes)
    best = state.best or state
    return Factors(part.values(best.intensive, best.extensive, len(extensive)), best.extensive)


def _from_head(problem: Problem) -> Factors | None:
    """Where a few states hold nearly all of the counts, as in a survey, fit those alone first."""
    joined = problem.prior.laplacian is not None or problem.missing
    if problem.cells < _HEAD_CELLS or joined or not problem.has_double:
        return None
    mass, falling = problem.state_mass, np.sort(problem.state_mass)[::-1]
    least = falling[np.searchsorted(np.cumsum(falling), _HEAD_MASS * mass.sum())]
    in_head = mass >= least * (1 - 1e-9)
    if not 10 * problem.n_free < in_head.sum() <= _HEAD_SHARE * mass.size:
        return None
    head = problem.head(np.flatnonzero(in_head))
    intensive, of_head = _roughly_fitted(head, _HEAD_TOL, _HEAD_PASSES)
    extensive = np.zeros((len(of_head), mass.size))
    extensive[:, in_head] = of_head

    # A rare state starts like those that it occurs with, moved to about its own total.
    tail = problem.sweep.total(kernels.company, common=[extensive])[:, ~in_head]
    tail /= np.maximum(mass[~in_head], 1e-300)
    few = problem.ranks < _FEW_SAMPLES
    log_z = (
        Manifold(extensive[:, in_head], np.zeros(in_head.sum()), GIBBS).tile(intensive[few]).log_z
    )
    energy = tail.T @ intensive[few].T + (
        problem.family.normalised * log_z - np.log(problem.weight[few])
    )
    excess = GIBBS.tile(energy, np.ones(len(energy))).log_z
    excess -= np.log(few.mean() * (mass[~in_head] + 1e-3 * least))
    extensive[:, ~in_head] = tail + np.outer(kernels.level(second_moments(intensive)), excess)
    return Factors(intensive, problem.family.centred(extensive))


def placed_start(problem: Problem, intensive: Intensive, extensive: Array) -> Start:
    """Move λ roughly to where this Y wants them, before they get a say in Y."""
    return Start(problem.approach(intensive, extensive, 3e-2), extensive)


def _guess(problem: Problem) -> Factors:
    soft = _soft_guess(problem)
    if problem.n_entries < problem.cells:
        return soft

    def misfit(guess: Factors) -> float:
        kept = problem.keep(guess.intensive), guess.extensive
        return problem.settle(*kept, double=False, gain=3e-2, max_steps=2).cost.sum()

    # A model's predictions are often of low rank in the log, and may trap the other guess.
    return min(soft, _plain_guess(problem), key=misfit)


def _soft_guess(problem: Problem) -> Factors:
    mass, totals = problem.sample_mass, problem.totals
    # Half a count in each state, or less, keeps the log finite.
    profile = problem.state_mass + 0.5 * mass.sum() / max(totals.sum(), 1e2 * problem.n_states)
    profile /= profile.sum()
    log, missing = kernels.SoftLog(profile), problem.missing
    if missing:
        # A missing cell gets its state's mean, or the leading modes would be those of the gaps.
        log = kernels.SoftLog(profile := missing.profile(profile, mass))
        sums = problem.sweep.total(
            kernels.weighted_product, [totals, np.ones((len(mass), 1))], [log]
        )
        seen = np.maximum(mass.sum() - missing.transposed_times(mass), 1e-9 * mass.sum())
        log = log._replace(filling=sums[:, 0] / seen)
    _, scores, modes = _leading_modes(problem, log)
    baseline, modes = np.log(profile), modes / np.sqrt(profile)
    if not problem.family.normalised:
        depth = np.log(totals)
        baseline += depth.mean()
        scores = np.column_stack([scores, depth - depth.mean()])
        modes = np.vstack([modes, np.ones_like(baseline)])
    return _as_factors(problem, baseline, scores, modes, profile)


def _plain_guess(problem: Problem) -> Factors:
    uniform = np.full(problem.n_states, 1 / problem.n_states)
    modes = _leading_modes(problem, kernels.PlainLog(problem.family))
    return _as_factors(problem, *modes, uniform)


def _as_factors(
    problem: Problem, baseline: Array, scores: Array, modes: Array, profile: Array
) -> Factors:
    """Return the factors nearest to ln q = baseline + scores·modes."""
    n_samples, n_known = problem.known.shape
    if not n_known:
        scores, modes = np.column_stack([scores, np.ones(n_samples)]), np.vstack([modes, baseline])
    scores, modes = kernels.leading_part(
        scores, modes, problem.sample_mass, profile, problem.n_free, problem.family
    )
    intensive = np.hstack([scores, problem.known])
    extensive = -problem.family.centred(np.vstack([modes, np.eye(n_known, 1) * baseline]))
    return _regauged(problem, intensive, extensive)


def _regauged(problem: Problem, intensive: Array, extensive: Array) -> Factors:
    change = cheapest_change(intensive, extensive, problem.prior)
    return Factors(intensive @ change, np.linalg.solve(change, extensive))


def _leading_modes(
    problem: Problem, log: kernels.SoftLog | kernels.PlainLog
) -> tuple[Array, Array, Array]:
    """Return the mean, scores and modes of a randomised PCA."""
    sweep, totals, n_modes = problem.sweep, problem.totals, problem.n_free
    width = min(n_modes + _SPARE_MODES, problem.n_states)
    probes = np.random.default_rng(problem.seed).standard_normal((len(totals), 1 + width))
    probes = probes[problem.ranks]
    probes -= np.average(probes, axis=0, weights=problem.sample_mass)
    probes[:, 0] = 1 / problem.sample_mass.sum()
    first = sweep.total(kernels.weighted_product, [totals, probes], [log])
    mean, image = first[:, 0], first[:, 1:]
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(image)[0]
        image = sweep.total(kernels.covariance_product, [totals], [log, mean, basis])
    basis = np.linalg.svd(image, full_matrices=False)[0][:, :n_modes]
    scores = sweep.gather(kernels.scores_of, [totals], [log, mean, basis])
    return mean, np.vstack(scores), basis.T


def continued_start(
    problem: Problem, init: Model, samples: pd.Index, states: pd.Index, known: Array | None
) -> Start:
    """Start from a model, matched by label. `known` is its known Y, if that applies here."""
    n_given = init.extensive.sizes["component"]
    if init.family != problem.family.plain:
        raise InputError(f"init is a {init.family.name} model: pass family={init.family.name!r}.")
    if n_given > problem.n_free:
        raise InputError(
            f"init has {n_given} components, more than the {problem.n_free} asked for. Keep its "
            f"first ones with init.isel(component=slice({problem.n_free}))."
        )
    columns = init.states.get_indexer(states)
    if (columns < 0).all():
        raise InputError(
            f"init shares no state with the data: its states are "
            f"{name_some(init.states)}. Label them alike, or omit init=."
        )
    n_known = problem.known.shape[1]
    if known is None:
        known = np.eye(n_known, 1) * init.offset
    extensive = np.vstack([init.extensive.values, known])
    extensive = np.where(columns >= 0, init.family.centred(extensive)[:, columns], 0)

    intensive = np.zeros((len(samples), n_given))
    rows = np.full(len(samples), -1)
    if init.intensive.dims == ("sample", "component"):
        rows = init.intensive.indexes["sample"].get_indexer(samples)
        intensive[rows >= 0] = init.intensive.values[rows[rows >= 0]]

    n_new = problem.n_free - n_given
    if n_new:
        guess = _guess(problem).extensive[: problem.n_free]
        added = kernels.new_directions(guess, extensive, problem.state_mass, n_new)
        extensive = np.vstack([extensive[:n_given], added, extensive[n_given:]])
    intensive = np.hstack([intensive, np.zeros((len(samples), n_new)), problem.known])
    extensive = problem.family.centred(extensive)
    if not n_new and (rows >= 0).all():
        # A model that was aligned or rotated would pay a needless penalty.
        intensive, extensive = _regauged(problem, intensive, extensive)
    return placed_start(problem, problem.keep(intensive), extensive)
