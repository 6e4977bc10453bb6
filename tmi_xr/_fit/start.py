"""Where a fit begins: at a guess from the leading modes of the table's log, or at a model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.descent import Point
from tmi_xr._fit.log_pca import leading_modes
from tmi_xr._fit.problem import Problem
from tmi_xr._model.gauge import balancing
from tmi_xr._model.learned_prior import widened
from tmi_xr._model.prior import Factors, Moments, Ridge
from tmi_xr._schema.model import Model


def fresh_start(problem: Problem) -> Point:
    soft, n_states = problem.point(*_soft_guess(problem)), problem.shape.n_states
    if problem.shape.n_entries < problem.shape.cells:
        return soft
    # A model's predictions are often of low rank in the log, and may trap the other guess.
    guess = _as_factors(problem, *leading_modes(problem, None), np.full(n_states, 1 / n_states))
    return min(soft, problem.point(*guess), key=lambda at: problem.settle(at, 3e-2, 2).loss.sum())


def _soft_guess(problem: Problem) -> tuple[Array, Array]:
    mass, totals, family = problem.sample_mass, problem.totals, problem.family
    # Half a count in each state, or less, keeps the log finite.
    least = 0.5 * min(problem.prior.count_weight, mass.sum() / problem.shape.n_states / 100)
    profile = problem.state_mass + least
    profile /= profile.sum()
    if problem.missing:
        profile = problem.missing.profile(profile, mass)
    _, scores, modes = leading_modes(problem, profile)
    baseline, modes = np.log(profile), modes / np.sqrt(profile)[:, None]
    if not family.normalised:
        depth = np.log(totals)
        baseline += depth.mean()
        scores = np.column_stack([scores, depth - depth.mean()])
        modes = np.column_stack([modes, np.ones_like(baseline)])
    return _as_factors(problem, baseline, scores, modes, profile)


def _as_factors(
    problem: Problem, baseline: Array, scores: Array, modes: Array, profile: Array
) -> tuple[Array, Array]:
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


def _balanced(problem: Problem, intensive: Array, extensive: Array) -> tuple[Array, Array]:
    """Return the factors in the gauge where an even ridge costs the least."""
    of_samples, of_states = (Moments.of(p, np.ones(len(p))) for p in (intensive, extensive))
    prior, information = problem.prior, (problem.sample_mass, problem.state_information)
    factors = Factors(of_samples, of_states, *information, problem.family.normalised)
    even = Ridge.of(prior.n_free, prior.strength, laplacian=prior.laplacian)
    change = even.best_gauge(factors, prior.roughness(extensive))
    return intensive @ change, extensive @ np.linalg.inv(change).T


def _lacking_components(problem: Problem, extensive: Array, size: int, count: int) -> Array:
    """Return the Y of the strongest components that this Y lacks, from a guess of some size."""
    ridge = Ridge.of(size, problem.prior.strength, problem.prior.count_weight)
    guess = _soft_guess(replace(problem, prior=ridge))[1][:, :size]
    roots = np.sqrt(problem.state_mass)[:, None]
    rest = guess - extensive @ np.linalg.lstsq(extensive * roots, guess * roots)[0]
    return rest @ np.linalg.svd(rest * roots, full_matrices=False)[2][:count].T


def with_small_components(problem: Problem, point: Point, n_supported: int, wanted: int) -> Point:
    """Make up the number of components with the likeliest ones, whose λ the prior keeps small."""
    if not (extra := wanted - n_supported):
        return point
    n_states, size = point.extensive.shape
    kept = np.delete(np.eye(size), slice(n_supported, problem.prior.n_free), axis=1)
    change = np.insert(kept, [n_supported] * extra, 0, axis=1)
    extensive = point.extensive @ change
    added = _lacking_components(problem, extensive[:, :n_supported], wanted, extra)
    # A little noise keeps them apart where the table suggests no direction at all.
    noise = np.random.default_rng(problem.seed).standard_normal(added.shape)[problem.state_ranks]
    added = np.nan_to_num(added) + 1e-3 * (np.abs(added).max() + 1e-9) * noise
    others = [np.ones((n_states, int(problem.family.normalised))), extensive[:, :n_supported]]
    basis = np.linalg.qr(np.hstack([*others, added]))[0]
    extensive[:, n_supported:wanted] = np.sqrt(n_states) * basis[:, -extra:]
    most = problem.sample_information(problem.family).max()
    problem.prior = widened(problem.prior, n_supported, extra, most, n_states)
    return Point(point.intensive @ change, extensive)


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
        added = _lacking_components(problem, extensive, n_free, n_free - n_given)
        extensive = np.hstack([extensive[:, :n_given], added, extensive[:, n_given:]])
    elif problem.prior.prunes and init.has_learned_prior and (rows >= 0).all():
        given = init.prior.times(problem.prior.count_weight / init.prior.count_weight)
        problem.prior = replace(
            problem.prior, on_samples=given.on_samples, on_free_states=given.on_free_states
        )
        information = init.dataset["fit_information"].values[columns] * (columns >= 0)
        problem.state_information = information * (given.count_weight / init.prior.count_weight)
        extensive -= problem.centre(extensive)
    elif (rows >= 0).all():  # a model that was aligned or rotated would pay a needless penalty
        intensive, extensive = _balanced(problem, intensive, problem.family.centred(extensive.T).T)
    return problem.approach(problem.point(intensive, extensive))
