"""Where a fit begins: at a guess from the data, at a fit of fewer samples, or at a model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.objective import Objective
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.fit import start as kernels
from tmi_xr._schema.model import Model
from tmi_xr._solvers.alternating import Descent, descend

_SPARE_MODES = 10
_POWER_STEPS = 3
_LONG_TABLE_CELLS = 2**27
_ENTRIES_PER_PARAMETER = 10  # that a subset of the samples must keep to pin Y down
_LEAST_STRIDE = 4
_SUBSET_TOL, _SUBSET_PASSES = 1e-3, 40


class Factors(NamedTuple):
    intensive: Array
    extensive: Array


def fresh_start(objective: Objective) -> Factors:
    """Start a long table from a fit of some of its samples, and any other from a guess."""
    size = objective.n_free + objective.known.shape[1]
    stride = min(
        objective.n_entries // (_ENTRIES_PER_PARAMETER * size * objective.n_states),
        len(objective.weight) // (100 * size),
    )
    if objective.cells < _LONG_TABLE_CELLS or stride < _LEAST_STRIDE:
        return _guess(objective)
    stride = max(stride, 7)
    subset = objective.thinned(stride)
    state = Descent(*_guess(subset), double=False)
    limits = {"total_weight": subset.sample_mass.sum(), "tol": _SUBSET_TOL}
    descend(state, subset.one_pass, subset.regauge, max_passes=_SUBSET_PASSES, **limits)
    assert state.best is not None
    # The balance between the factors moves with the number of samples.
    free = np.arange(size) < objective.n_free
    rescale = np.where(free, stride**0.25, 1)
    centre = state.best.intensive[:, free].mean(axis=0) / stride**0.25
    intensive = np.hstack([np.tile(centre, (len(objective.weight), 1)), objective.known])
    return _placed(objective, intensive, rescale[:, None] * state.best.extensive)


def _placed(objective: Objective, intensive: Array, extensive: Array) -> Factors:
    """Move λ roughly to where this Y wants them, before they get a say in Y."""
    found = objective.settle(intensive, extensive, double=False, gain=3e-2, max_steps=10)
    return Factors(found.intensive, extensive)


def _guess(objective: Objective) -> Factors:
    soft = _soft_guess(objective)
    if objective.n_entries < objective.cells:
        return soft

    def misfit(guess: Factors) -> float:
        return objective.settle(*guess, double=False, gain=3e-2, max_steps=2).cost.sum()

    # A model's predictions are often of low rank in the log, and may trap the other guess.
    return min(soft, _plain_guess(objective), key=misfit)


def _soft_guess(objective: Objective) -> Factors:
    mass, totals = objective.sample_mass, objective.totals
    # Half a count in each state, or less, keeps the log finite.
    profile = objective.state_mass + 0.5 * mass.sum() / max(totals.sum(), 1e2 * objective.n_states)
    profile /= profile.sum()
    _, scores, modes = _leading_modes(objective, kernels.SoftLog(profile))
    baseline, modes = np.log(profile), modes / np.sqrt(profile)
    if not objective.family.normalised:
        depth = np.log(totals)
        baseline += depth.mean()
        scores = np.column_stack([scores, depth - depth.mean()])
        modes = np.vstack([modes, np.ones_like(baseline)])
    return _as_factors(objective, baseline, scores, modes, profile)


def _plain_guess(objective: Objective) -> Factors:
    uniform = np.full(objective.n_states, 1 / objective.n_states)
    modes = _leading_modes(objective, kernels.PlainLog(objective.family))
    return _as_factors(objective, *modes, uniform)


def _as_factors(
    objective: Objective, baseline: Array, scores: Array, modes: Array, profile: Array
) -> Factors:
    """Return the factors nearest to ln q = baseline + scores·modes."""
    n_samples, n_known = objective.known.shape
    if not n_known:
        scores, modes = np.column_stack([scores, np.ones(n_samples)]), np.vstack([modes, baseline])
    scores, modes = kernels.leading_part(
        scores, modes, objective.sample_mass, profile, objective.n_free, objective.family
    )
    intensive = np.hstack([scores, objective.known])
    extensive = -objective.family.centred(np.vstack([modes, np.eye(n_known, 1) * baseline]))
    return _regauged(objective, intensive, extensive)


def _regauged(objective: Objective, intensive: Array, extensive: Array) -> Factors:
    change = objective.regauge(intensive, extensive)
    return Factors(intensive @ change, np.linalg.solve(change, extensive))


def _leading_modes(
    objective: Objective, log: kernels.SoftLog | kernels.PlainLog
) -> tuple[Array, Array, Array]:
    """Return the mean, scores and modes of a randomised PCA."""
    sweep, totals, n_modes = objective.sweep, objective.totals, objective.n_free
    width = min(n_modes + _SPARE_MODES, objective.n_states)
    probes = np.random.default_rng(objective.seed).standard_normal((len(totals), 1 + width))
    probes = probes[objective.ranks]
    probes -= np.average(probes, axis=0, weights=objective.sample_mass)
    probes[:, 0] = 1 / objective.sample_mass.sum()
    first = sweep.total(kernels.weighted_product, [totals, probes], [log])
    mean, image = first[:, 0], first[:, 1:]
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(image)[0]
        image = sweep.total(kernels.covariance_product, [totals], [log, mean, basis])
    basis = np.linalg.svd(image, full_matrices=False)[0][:, :n_modes]
    scores = sweep.gather(kernels.scores_of, [totals], [log, mean, basis])
    return mean, np.vstack(scores), basis.T


def continued_start(
    objective: Objective, init: Model, samples: pd.Index, states: pd.Index, known: Array | None
) -> Factors:
    """Start from a model, matched by label. `known` is its known Y, if that applies here."""
    n_given = init.extensive.sizes["component"]
    if init.family != objective.family:
        raise InputError(f"init is a {init.family.name} model: pass family={init.family.name!r}.")
    if n_given > objective.n_free:
        raise InputError(
            f"init has {n_given} components, more than the {objective.n_free} asked for. Keep its "
            f"first ones with init.isel(component=slice({objective.n_free}))."
        )
    columns = init.extensive.indexes["state"].get_indexer(states)
    if (columns < 0).all():
        raise InputError(
            f"init shares no state with the data: its states are "
            f"{name_some(init.extensive.indexes['state'])}. Label them alike, or omit init=."
        )
    n_known = objective.known.shape[1]
    if known is None:
        known = np.eye(n_known, 1) * init.offset
    extensive = np.vstack([init.extensive.values, known])
    extensive = np.where(columns >= 0, init.family.centred(extensive)[:, columns], 0)

    intensive = np.zeros((len(samples), n_given))
    rows = np.full(len(samples), -1)
    if init.intensive.dims == ("sample", "component"):
        rows = init.intensive.indexes["sample"].get_indexer(samples)
        intensive[rows >= 0] = init.intensive.values[rows[rows >= 0]]

    n_new = objective.n_free - n_given
    if n_new:
        guess = _guess(objective).extensive[: objective.n_free]
        added = kernels.new_directions(guess, extensive, objective.state_mass, n_new)
        extensive = np.vstack([extensive[:n_given], added, extensive[n_given:]])
    intensive = np.hstack([intensive, np.zeros((len(samples), n_new)), objective.known])
    extensive = objective.family.centred(extensive)
    if not n_new and (rows >= 0).all():
        # A model that was aligned or rotated would pay a needless penalty.
        intensive, extensive = _regauged(objective, intensive, extensive)
    return _placed(objective, intensive, extensive)
