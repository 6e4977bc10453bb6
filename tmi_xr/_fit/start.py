"""Where a fit begins: at a guess from the leading modes of the table's log, or at a model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit import log_svd
from tmi_xr._fit.problem import Point, Problem
from tmi_xr._model.gauge import balancing, root
from tmi_xr._model.learned_prior import LearnedPrior
from tmi_xr._model.prior import Moments, Ridge
from tmi_xr._schema.model import Model

_SPARE_MODES, _POWER_STEPS = 10, 3  # of the randomised SVD, as Halko et al. (2011) advise


class _Guess(NamedTuple):
    intensive: Array
    extensive: Array  # over (state, component)


def fresh_start(problem: Problem) -> Point:
    intensive, extensive = _guess(problem)
    return Point(problem.keep(intensive), extensive)


def _guess(problem: Problem) -> _Guess:
    soft = _soft_guess(problem)
    if problem.shape.n_entries < problem.shape.cells:
        return soft

    def misfit(guess: _Guess) -> float:
        point = Point(problem.keep(guess.intensive), guess.extensive)
        return problem.settle(point, 3e-2, 2, double=False).loss.sum()

    # A model's predictions are often of low rank in the log, and may trap the other guess.
    modes = _leading_modes(problem, log_svd.PlainLog(problem.family))
    uniform = np.full(problem.shape.n_states, 1 / problem.shape.n_states)
    return min(soft, _as_factors(problem, *modes, uniform), key=misfit)


def _soft_guess(problem: Problem) -> _Guess:
    mass, totals, family = problem.sample_mass, problem.totals, problem.family
    # Half a count in each state, or less, keeps the log finite.
    profile = problem.state_mass + 0.5 * min(
        problem.prior.count_weight, mass.sum() / problem.shape.n_states / 100
    )
    profile /= profile.sum()
    log, missing = log_svd.SoftLog(profile), problem.missing
    if missing:
        # A missing cell gets its state's mean, or the leading modes would be those of the gaps.
        log = log_svd.SoftLog(profile := missing.profile(profile, mass))
        weight = mass / family.inflation(totals, len(profile))
        seen = np.maximum(weight.sum() - missing.transposed_times(weight), 1e-9 * weight.sum())
        log = log._replace(
            filling=problem.sweep.total(log_svd.weighted_sums, common=[log, family]) / seen
        )
    _, scores, modes = _leading_modes(problem, log)
    baseline, modes = np.log(profile), modes / np.sqrt(profile)[:, None]
    if not family.normalised:
        depth = np.log(totals)
        baseline += depth.mean()
        scores = np.column_stack([scores, depth - depth.mean()])
        modes = np.column_stack([modes, np.ones_like(baseline)])
    return _as_factors(problem, baseline, scores, modes, profile)


def _leading_modes(
    problem: Problem, log: log_svd.SoftLog | log_svd.PlainLog
) -> tuple[Array, Array, Array]:
    """Return the mean, scores and modes of a randomised PCA."""
    sweep, family, n_states = problem.sweep, problem.family, problem.shape.n_states
    dtype = problem.dtype(False)
    weight = problem.sample_mass / family.inflation(problem.totals, n_states)
    mean = log.filling
    if mean is None:
        mean = sweep.total(log_svd.weighted_sums, common=[log, family]) / weight.sum()
    width = min(problem.prior.n_free + _SPARE_MODES, n_states)
    image = np.random.default_rng(problem.seed).standard_normal((n_states, width), dtype)
    basis, common = image[problem.state_ranks], [log, family, mean.astype(dtype)]
    for _ in range(_POWER_STEPS):
        image = sweep.total(log_svd.image, common=[*common, basis])
        squares = image.T.astype(np.float64) @ image
        basis = image @ np.linalg.inv(root(squares)).T.astype(dtype)
    basis = np.ascontiguousarray(basis[:, : -1 - problem.prior.n_free : -1])
    return mean, sweep.rows_and_total(log_svd.scores_and_image, [], [*common, basis])[0], basis


def _as_factors(
    problem: Problem, baseline: Array, scores: Array, modes: Array, profile: Array
) -> _Guess:
    """Return the factors nearest to ln q = baseline + scores·modesᵀ, where the data have mass."""
    (n_samples, n_known), family, n_free = problem.known.shape, problem.family, problem.prior.n_free
    if not n_known:
        scores = np.column_stack([scores, np.ones(n_samples)])
        modes = np.column_stack([modes, baseline])
    if (width := scores.shape[1]) > n_free:
        of_samples = Moments.of(scores, problem.sample_mass).spread(width, centred=False)
        change = balancing(
            of_samples, Moments.of(modes, profile).spread(width, centred=family.normalised)
        )
        scores, modes = scores @ change[:, :n_free], modes @ np.linalg.inv(change)[:n_free].T
    extensive = -np.hstack([modes, baseline[:, None] * np.eye(1, n_known)])
    return _balanced(problem, np.hstack([scores, problem.known]), family.centred(extensive.T).T)


def _balanced(problem: Problem, intensive: Array, extensive: Array) -> _Guess:
    """Return the factors in the gauge where an even ridge costs the least."""
    moments = (Moments.of(each, np.ones(len(each))) for each in (intensive, extensive))
    prior = problem.prior
    even = Ridge.of(prior.n_free, prior.strength, laplacian=prior.laplacian)
    change = even.best_gauge(problem.factors(*moments), prior.roughness(extensive))
    return _Guess(intensive @ change, extensive @ np.linalg.inv(change).T)


def lacking_components(problem: Problem, extensive: Array, size: int, count: int) -> Array:
    """Return the Y of the strongest components that this Y lacks, from a guess of some size."""
    fresh = replace(
        problem, prior=Ridge.of(size, problem.prior.strength, problem.prior.count_weight)
    )
    guess, roots = _soft_guess(fresh).extensive[:, :size], np.sqrt(problem.state_mass)[:, None]
    rest = guess - extensive @ np.linalg.lstsq(extensive * roots, guess * roots)[0]
    return rest @ np.linalg.svd(rest * roots, full_matrices=False)[2][:count].T


def continued_start(
    problem: Problem, init: Model, samples: pd.Index, states: pd.Index, known: Array | None
) -> Point:
    """Start from a model, matched by label. `known` is its known Y, if that applies here."""
    n_given, n_free, n_known = len(init.extensive), problem.prior.n_free, problem.known.shape[1]
    if init.family != problem.family.plain:
        raise InputError(f"init is a {init.family.name} model: pass family={init.family.name!r}.")
    if n_given > n_free:
        raise InputError(
            f"init has {n_given} components, more than the {n_free} asked for. Keep its "
            f"first ones with init.isel(component=slice({n_free}))."
        )
    columns = init.states.get_indexer(states)
    if (columns < 0).all():
        raise InputError(
            f"init shares no state with the data: its states are "
            f"{name_some(init.states)}. Label them alike, or omit init=."
        )
    known = np.eye(n_known, 1) * init.offset if known is None else known
    extensive = np.vstack([init.extensive.values, known])
    extensive = np.where(columns >= 0, init.family.centred(extensive)[:, columns], 0).T

    intensive, rows = np.zeros((len(samples), n_free)), np.full(len(samples), -1)
    if init.intensive.dims == ("sample", "component"):
        rows = init.intensive.indexes["sample"].get_indexer(samples)
        intensive[rows >= 0, :n_given] = init.intensive.values[rows[rows >= 0]]
    intensive = np.hstack([intensive, problem.known])

    if n_given < n_free:
        added = lacking_components(problem, extensive, n_free, n_free - n_given)
        extensive = np.hstack([extensive[:, :n_given], added, extensive[:, n_given:]])
    elif isinstance(problem.prior, LearnedPrior) and init.has_learned_prior and (rows >= 0).all():
        given = init.prior.times(problem.prior.count_weight / init.prior.count_weight)
        problem.prior = replace(
            problem.prior, on_samples=given.on_samples, on_free_states=given.on_free_states
        )
        information = init.dataset["fit_information"].values[columns] * (columns >= 0)
        problem.state_information = information * (given.count_weight / init.prior.count_weight)
        extensive -= problem.centre(extensive)
    elif (rows >= 0).all():  # a model that was aligned or rotated would pay a needless penalty
        intensive, extensive = _balanced(problem, intensive, problem.family.centred(extensive.T).T)
    return problem.approach(Point(problem.keep(intensive), extensive), double=False)
