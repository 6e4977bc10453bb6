"""Choosing K by how well fits predict counts that they did not see."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._assess.score import Misfit, described, misfit, scored_problem
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._fit.fit import fit_samples
from tmi_xr._fit.settings import Settings
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.families import GIBBS, Manifold
from tmi_xr._kernels.tables.reading import Reader, Reading
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import as_model, check_coord_names
from tmi_xr._store import is_store
from tmi_xr._tables.prepare import split

_LEAST_GAIN = 1.0  # nats over the whole held-out table; less is a tie


def candidates(n_components: Any) -> list[int]:
    if not isinstance(n_components, Iterable) or isinstance(n_components, str):
        n_components = [n_components]
    if isinstance(n_components, xr.DataArray):
        n_components = n_components.values.ravel()
    sizes = sorted({whole_number("Each of n_components", size) for size in n_components})
    if not sizes:
        raise InputError("n_components is empty. List the values to try, as in [2, 5, 10, 20].")
    return sizes


def select(
    obj: xr.Dataset | xr.DataArray, sizes: list[int], fraction: float, settings: Settings
) -> xr.Dataset:
    """Each fit has the user's settings, and starts from the one before."""
    if (folder := settings.checkpoint) is not None and is_store(folder):
        raise InputError(
            f"{folder} is a store, and select keeps a folder of checkpoints, one for each K. Give "
            "checkpoint= a path of its own."
        )
    data = as_data(obj)
    check_coord_names(data)
    whole = check_table(data).filled()
    if not whole.survey.whole:
        raise InputError(
            "select holds out some of the counts, and this table has values that are not whole "
            "numbers. Use the raw counts. If these are proportions, multiply each sample by its "
            "number of counts and round. Otherwise fit some samples, and score the others."
        )
    settings = replace(settings, n_components=sizes[-1])
    settings.check_size(len(whole), whole.width)  # now, not after the smaller fits
    train, held_out = (check_table(as_data(part)) for part in split(data, fraction, settings.rng))
    if not (train.totals.any() and held_out.totals.any()):
        raise InputError(
            "The table has too few counts to hold some out. Bring fraction nearer to 0.5."
        )
    seen, unseen = train.filled(quiet=True), held_out.filled(quiet=True)  # `_matched` tells of them
    rows = _matched(whole, seen, unseen)
    settings.check_size(len(seen), seen.width)
    seen = replace(seen, reader=Reader(Reading(pseudocount=settings.pseudocount)))
    method = settings.kind(len(seen), seen.width, seen.n_entries).method
    problem, kept = scored_problem(unseen, GIBBS, method), rows >= 0

    profile = Manifold(np.ones((0, seen.width)), -np.log(seen.survey.column_sums[0] + 0.5), GIBBS)
    null = misfit(problem, np.ones((len(rows), 0)), profile, kept)
    model, found, records = settings.init, [], []
    with progress_bar(settings.progress, desc="select", total=len(sizes), unit="fit") as bar:
        for size in sizes:
            path = folder and os.path.join(folder, f"k{size}.zarr")
            model = fit_samples(
                seen, replace(settings, n_components=size, init=model, checkpoint=path)
            )
            points, manifold = as_model(model).own_factors()
            found.append(
                misfit(problem, points.values[rows], replace(manifold, family=GIBBS), kept)
            )
            records.append((model.attrs["converged"], model.attrs["n_iter"]))
            bar.update()
    return _as_dataset(sizes, null, found, np.array(records)).assign_attrs(fraction=float(fraction))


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


def _as_dataset(sizes: list[int], null: Misfit, found: list[Misfit], records: Array) -> xr.Dataset:
    surprise = np.array([each.surprise for each in (null, *found)])
    lowest = surprise.sum(axis=1).argmin()
    excess = surprise - surprise[lowest]
    # All models see the same counts, so the error of a difference is paired, sample by sample.
    spread = excess - np.outer(excess.sum(axis=1), null.counts / null.counts.sum())
    error = np.sqrt((spread**2).sum(axis=1))
    best = np.argmax(excess.sum(axis=1) <= np.maximum(error, _LEAST_GAIN))
    perplexity, dim = np.array([each.perplexity for each in found]), ("n_components",)
    explained = [each.deviance_explained for each in found]
    return xr.Dataset(
        {
            "perplexity": (dim, perplexity, {"long_name": "held-out perplexity"}),
            "perplexity_error": (
                dim,
                perplexity * error[1:] / null.counts.sum(),
                {"long_name": "standard error of the difference from the lowest perplexity"},
            ),
            "deviance_explained": described("deviance_explained", dim, explained),
            "converged": (dim, records[:, 0]),
            "n_iter": (dim, records[:, 1]),
            "null_perplexity": ((), null.perplexity, {"long_name": "that of the mean profile"}),
        },
        {"n_components": sizes},
        {"best_n_components": [0, *sizes][best]},
    )
