"""Choosing K by how well fits predict counts or cells that they did not see."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._arrays.reading import Reader, Reading
from tmi_xr._assess.holdout import by_cells, by_counts, held_out_groups
from tmi_xr._assess.likelihood import Misfit, Scorer
from tmi_xr._assess.score import LONG_NAMES
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._fit.fit import check_states_seen, fit_samples
from tmi_xr._fit.plan import Shape
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.transform import place
from tmi_xr._fit.weights import count_weight
from tmi_xr._model import GIBBS, Manifold, with_dispersion
from tmi_xr._samples.missing import missing_in
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import check_fraction, one_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import as_model, check_coord_names
from tmi_xr._schema.results import described
from tmi_xr._store import is_store, location_of

_LEAST_GAIN = 1.0  # nats over the whole held-out table; less is a tie
_CLEAR_FALL = 2  # standard errors
_NEAR_ALL_SAMPLES = 0.5  # of their number, at which a component serves two samples
_LOOSER = 4  # of the default tol, since held-out scores settle before the objective does
_HOLDOUTS = {"counts": by_counts, "cells": by_cells}
_RECORDED = ("converged", "n_iter", "dispersion")


def candidates(n_components: object) -> list[int]:
    if not isinstance(n_components, Iterable) or isinstance(n_components, str):
        n_components = [n_components]
    if isinstance(n_components, xr.DataArray):
        n_components = n_components.values.ravel()
    sizes = sorted({whole_number("Each of n_components", size) for size in n_components})
    if not sizes:
        raise InputError("n_components is empty. List the values to try, as in [2, 5, 10, 20].")
    return sizes


def select(
    obj: xr.Dataset | xr.DataArray,
    sizes: list[int],
    settings: Settings,
    *,
    fraction: float,
    holdout: str,
    groups: str | None,
) -> xr.Dataset:
    """Each fit starts afresh: growing the one before takes as many passes, and dearer ones."""
    by = _HOLDOUTS[one_of("holdout", holdout, _HOLDOUTS)]
    check_fraction(fraction)
    folder = settings.checkpoint and location_of(settings.checkpoint, settings.storage_options)
    if folder and is_store(folder):
        raise InputError(
            f"{folder} is a store, and select keeps a folder of checkpoints, one for each K. Give "
            "checkpoint= a path of its own."
        )
    data = as_data(obj)
    check_coord_names(data)
    unfilled = check_table(data, missing=missing_in(data, settings.missing))
    check_states_seen(whole := unfilled.filled())
    settings.likelihood(whole)
    settings = replace(settings, n_components=sizes[-1])
    settings.first_size(len(whole), whole.width)  # now, not after the smaller fits
    parts = by(data, unfilled, fraction, settings.rng)
    if not all(part.totals.any() for part in parts):
        raise InputError(
            "The table has too few counts to hold some out. Bring fraction nearer to 0.5."
        )
    seen, unseen = (part.filled(quiet=True) for part in parts)  # `_trained` tells of them
    fitted = placed = replace(seen, reader=Reader(Reading(pseudocount=settings.pseudocount)))
    if groups is not None:
        apart = seen.labels.isin(strangers := held_out_groups(seen, groups, fraction, settings.rng))
        fitted, placed = (fitted.take(np.flatnonzero(chosen)) for chosen in (~apart, apart))
        unseen = unseen.take(np.flatnonzero(unseen.labels.isin(strangers)))
    unseen = _trained(whole, placed, unseen)
    settings.first_size(len(fitted), fitted.width)
    if settings.tol is None:
        settings = replace(settings, tol=_LOOSER * settings.tolerance(len(fitted) * fitted.width))
    scorer = Scorer(unseen, GIBBS, settings.plan(Shape.of(fitted), 1).method)
    rows, odds = placed.labels.get_indexer(unseen.labels), (1 - fraction) / fraction
    one_count = count_weight(fitted, fitted.totals)[0]
    # How much was held out for each count, or each state, that was kept.
    of_counts, of_states = (odds, 1) if holdout == "counts" else (1, odds)

    def misfit(points: Array, manifold: Manifold, dispersion: float) -> Misfit:
        # A Dirichlet's parameters add up over the states, so fewer states have a larger φ.
        if manifold.family.normalised:
            family = with_dispersion(GIBBS, dispersion / of_states)
            return scorer.of(points, replace(manifold, family=family))
        family = with_dispersion(manifold.family, dispersion)
        own = replace(manifold, family=family, offset=manifold.offset - np.log(of_counts))
        shares = scorer.of(points, replace(manifold, family=GIBBS))
        return shares._replace(log_likelihood=scorer.of(points, own).log_likelihood)

    found: list[Misfit] = []  # of the mean profile, and then of each fit
    records = []
    with progress_bar(settings.progress, desc="select", total=len(sizes), unit="fit") as bar:
        for size in sizes:
            path = folder and folder / f"k{size}.zarr"
            fit = fit_samples(fitted, replace(settings, n_components=size, checkpoint=path))
            model, dispersion = as_model(fit), fit.attrs["dispersion"]
            if not found:  # under a dispersion, deep samples count for less in the mean
                profile = model.mean_profile if dispersion else _pooled(fitted, one_count)
                found.append(misfit(*scorer.flat(profile, model.family, of_counts), dispersion))
            judged = model if groups is None else as_model(place(model, placed, None))
            points, manifold = judged.own_factors()
            found.append(misfit(points.values[rows], manifold, dispersion))
            records.append(fit.attrs)
            bar.update()
    result = _as_dataset(sizes, found, records, _LEAST_GAIN * one_count, holdout)
    _tell_of_edges(result.attrs["best_n_components"], sizes, fitted, holdout)
    return result.assign_attrs(fraction=float(fraction), holdout=holdout)


def _pooled(samples: Samples, one_count: float) -> Array:
    """Return the mean profile, with half a count in each state so that none is impossible."""
    pooled = samples.surveyed().survey.column_sums[0] + 0.5 * one_count
    return samples.missing.profile(pooled, samples.totals) if samples.missing else pooled


def _tell_of_edges(best: int, sizes: list[int], fitted: Samples, holdout: str) -> None:
    leak = " Overdispersed counts do this: use holdout='cells'." if holdout == "counts" else ""
    if best >= _NEAR_ALL_SAMPLES * len(fitted):
        warn(
            f"The best K, {best}, is near the number of samples, {len(fitted)}, so the model "
            f"copies the samples more than it sums them up.{leak}"
        )
    elif best == sizes[-1]:
        warn(f"The best K, {best}, is the largest tried, so a larger one may be better.{leak}")


def _trained(whole: Samples, seen: Samples, unseen: Samples) -> Samples:
    """Return the held-out part of the samples that have training counts too."""
    known = unseen.labels.isin(seen.labels)
    if not known.any():
        raise InputError(
            "No sample has both training and held-out counts: the deepest has "
            f"{whole.totals.max():g} in all. Pool the samples, or bring fraction nearer to 0.5."
        )
    if not known.all():
        warn(
            f"{(~known).sum():,} shallow sample(s) kept no count for training, and are not "
            f"scored: {name_some(unseen.labels[~known])}."
        )
    return unseen.take(np.flatnonzero(known))


def _excess(losses: Array, counts: Array) -> tuple[Array, Array]:
    """Return each model's loss above the lowest, and its error, which is paired by sample."""
    excess = losses - losses[losses.sum(axis=1).argmin()]
    spread = excess - np.outer(excess.sum(axis=1), counts / counts.sum())
    return excess.sum(axis=1), np.sqrt((spread**2).sum(axis=1))


def _until_a_fall(losses: Array, least: float) -> tuple[Array, Array]:
    """Return `_excess` of the mean profile and the fits, up to one that is clearly overfitted.

    Far beyond it scores may recover, as a fit comes to copy its samples and the ridge takes over.
    """
    alike = np.ones(losses.shape[1])
    for count in range(2, len(losses) + 1):
        excess, error = _excess(losses[1:count], alike)
        if excess[-1] > max(_CLEAR_FALL * error[-1], least):
            break
    return _excess(losses[:count], alike)


def _as_dataset(
    sizes: list[int], found: list[Misfit], records: list[dict], least: float, holdout: str
) -> xr.Dataset:
    """`found` begins with the mean profile. A gain of less than `least` is a tie."""
    (null, *fits), dim = found, "n_components"
    surprise = _excess(np.array([each.surprise for each in found]), null.counts)
    likelihood = np.array([each.log_likelihood for each in found])
    excess, error = _until_a_fall(-likelihood, least) if holdout == "cells" else surprise
    best = [0, *sizes][np.argmax(excess <= np.maximum(error, least))]
    perplexity = np.array([each.perplexity for each in fits])
    perplexity_error = perplexity * surprise[1][1:] / null.counts.sum()
    likelihood_error = _excess(-likelihood, np.ones(len(null.counts)))[1][1:]
    explained = np.array([each.deviance_explained for each in fits])
    versus = "standard error of the difference from the"
    variables = {
        **described(
            dim,
            perplexity=(perplexity, "held-out perplexity"),
            perplexity_error=(perplexity_error, f"{versus} lowest perplexity"),
            deviance_explained=(explained, LONG_NAMES["deviance_explained"]),
        ),
        **{name: (dim, [record[name] for record in records]) for name in _RECORDED},
        **described(
            dim,
            log_likelihood=(likelihood[1:].sum(axis=1), "held-out log-likelihood"),
            log_likelihood_error=(likelihood_error, f"{versus} highest log-likelihood"),
            null_perplexity=(null.perplexity, "that of the mean profile"),
        ),
    }
    return xr.Dataset(variables, {"n_components": sizes}, {"best_n_components": best})
