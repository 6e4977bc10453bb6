"""Choosing K by how well fits predict counts or cells that they did not see."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._arrays.reading import Reader, Reading
from tmi_xr._assess.holdout import by_cells, by_counts, held_out_groups
from tmi_xr._assess.score import Misfit, described, misfit, scored_problem
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._fit.fit import check_states_seen, fit_samples
from tmi_xr._fit.plan import Shape
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.transform import place
from tmi_xr._fit.weights import count_weight
from tmi_xr._model import GIBBS, Family, Manifold, with_dispersion
from tmi_xr._samples.missing import missing_in
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import check_fraction, one_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._store import is_store, location_of

_LEAST_GAIN = 1.0  # nats over the whole held-out table; less is a tie
_CLEAR_FALL = 2  # standard errors
_NEAR_ALL_SAMPLES = 0.5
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
    seen, unseen = (part.filled(quiet=True) for part in parts)  # `_matched` tells of them
    fitted = placed = replace(seen, reader=Reader(Reading(pseudocount=settings.pseudocount)))
    if groups is not None:
        apart = seen.labels.isin(strangers := held_out_groups(seen, groups, fraction, settings.rng))
        fitted, placed = (fitted.take(np.flatnonzero(chosen)) for chosen in (~apart, apart))
        unseen = unseen.take(np.flatnonzero(unseen.labels.isin(strangers)))
    rows = _matched(whole, placed, unseen)
    settings.first_size(len(fitted), fitted.width)
    if settings.tol is None:
        settings = replace(settings, tol=_LOOSER * settings.tolerance(len(fitted) * fitted.width))
    judge = _Judge(fitted, unseen, rows, settings, fraction, holdout == "cells")

    found, records, null = [], [], None
    with progress_bar(settings.progress, desc="select", total=len(sizes), unit="fit") as bar:
        for size in sizes:
            path = folder and folder / f"k{size}.zarr"
            model = fit_samples(fitted, replace(settings, n_components=size, checkpoint=path))
            judged = model if groups is None else place(as_model(model), placed, None)
            found.append(judge.of_model(as_model(judged)))
            null = null or judge.of_profile(as_model(model))
            records.append({name: model.attrs[name] for name in _RECORDED})
            bar.update()
    assert null is not None
    result = _as_dataset(sizes, null, found, records, judge)
    _tell_of_edges(result.attrs["best_n_components"], sizes, fitted, holdout)
    return result.assign_attrs(fraction=float(fraction), holdout=holdout)


class _Judge:
    """Scores the held-out part. `rows` are its samples' places in a model, or −1."""

    def __init__(
        self,
        fitted: Samples,
        unseen: Samples,
        rows: Array,
        settings: Settings,
        fraction: float,
        by_cells: bool,
    ) -> None:
        method = settings.plan(Shape.of(fitted), 1).method
        self._problem, self._rows = scored_problem(unseen, GIBBS, method), rows
        self._fitted, self._whole, self._family = fitted, unseen.survey.whole, settings.plain
        self._odds, self.by_cells = (1 - fraction) / fraction, by_cells
        self.one_count = count_weight(fitted, fitted.totals)[0]

    def of_model(self, model: Model) -> Misfit:
        points, manifold = model.own_factors()
        return self._misfit(points.values[self._rows], manifold, model.likelihood.dispersion)

    def of_profile(self, smallest: Model) -> Misfit:
        """The mean profile gives every sample the held-out total that it has."""
        fitted = self._fitted
        pooled = fitted.surveyed().survey.column_sums[0] + 0.5 * self.one_count
        profile = fitted.missing.profile(pooled, fitted.totals) if fitted.missing else pooled
        if dispersion := smallest.likelihood.dispersion:  # deep samples then count for less
            profile = smallest.mean_profile
        profile, lacked = profile / profile.sum(), self._problem.missing
        present = np.maximum(1 - lacked.times(profile), 1e-300) if lacked else 1
        points = np.log(present * (1 if self.by_cells else self._odds) / self._problem.totals)
        manifold = Manifold(np.ones((1, profile.size)), -np.log(profile), self._family)
        return self._misfit(points[:, None], manifold, dispersion)

    def _misfit(self, points: Array, manifold: Manifold, dispersion: float) -> Misfit:
        def under(family: Family, offset: float = 0) -> Misfit:
            own = replace(manifold, family=family, offset=manifold.offset + offset)
            return misfit(self._problem, points, own, self._rows >= 0, whole=self._whole)

        if not manifold.family.normalised:
            thinned = 0 if self.by_cells else -np.log(self._odds)
            own = under(with_dispersion(manifold.family, dispersion), thinned)
            return under(GIBBS)._replace(log_likelihood=own.log_likelihood)
        # A Dirichlet's parameters add up over the states, so fewer states have a larger φ.
        return under(with_dispersion(GIBBS, dispersion / (self._odds if self.by_cells else 1)))


def _tell_of_edges(best: int, sizes: list[int], fitted: Samples, holdout: str) -> None:
    leak = " Overdispersed counts do this: use holdout='cells'." if holdout == "counts" else ""
    if best >= _NEAR_ALL_SAMPLES * len(fitted):
        warn(
            f"The best K, {best}, is near the number of samples, {len(fitted)}, so the model "
            f"copies the samples more than it sums them up.{leak}"
        )
    elif best == sizes[-1]:
        warn(f"The best K, {best}, is the largest tried, so a larger one may be better.{leak}")


def _matched(whole: Samples, seen: Samples, unseen: Samples) -> Array:
    """Return the training row of each sample that has held-out counts, or −1."""
    labels = unseen.labels
    rows = seen.labels.get_indexer(labels)
    if (rows < 0).all():
        raise InputError(
            "No sample has both training and held-out counts: the deepest has "
            f"{whole.totals.max():g} in all. Pool the samples, or bring fraction nearer to 0.5."
        )
    if (rows < 0).any():
        warn(
            f"{(rows < 0).sum():,} shallow sample(s) kept no count for training, and are not "
            f"scored: {name_some(labels[rows < 0])}."
        )
    return rows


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
    sizes: list[int],
    null: Misfit,
    found: list[Misfit],
    records: list[dict[str, Any]],
    judge: _Judge,
) -> xr.Dataset:
    surprise = _excess(np.array([each.surprise for each in (null, *found)]), null.counts)
    likelihood = np.array([each.log_likelihood for each in (null, *found)])
    unlikely = _excess(-likelihood, np.ones(len(null.counts)))
    least = _LEAST_GAIN * judge.one_count
    excess, error = _until_a_fall(-likelihood, least) if judge.by_cells else surprise
    best = np.argmax(excess <= np.maximum(error, least))
    perplexity, dim = np.array([each.perplexity for each in found]), ("n_components",)
    explained = np.array([each.deviance_explained for each in found])
    return xr.Dataset(
        {
            "perplexity": (dim, perplexity, {"long_name": "held-out perplexity"}),
            "perplexity_error": (
                dim,
                perplexity * surprise[1][1:] / null.counts.sum(),
                {"long_name": "standard error of the difference from the lowest perplexity"},
            ),
            "deviance_explained": described("deviance_explained", dim, explained),
            **{name: (dim, [record[name] for record in records]) for name in _RECORDED},
            "log_likelihood": (
                dim,
                likelihood[1:].sum(axis=1),
                {"long_name": "held-out log-likelihood"},
            ),
            "log_likelihood_error": (
                dim,
                unlikely[1][1:],
                {"long_name": "standard error of the difference from the highest log-likelihood"},
            ),
            "null_perplexity": ((), null.perplexity, {"long_name": "that of the mean profile"}),
        },
        {"n_components": sizes},
        {"best_n_components": [0, *sizes][best]},
    )
