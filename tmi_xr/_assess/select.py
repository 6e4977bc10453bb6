"""Choosing K by how well fits predict counts that they did not see."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._assess.score import Misfit, all_factors, described, misfit, weighted_by_total
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.families import FAMILIES, GIBBS, Manifold
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import one_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import as_model

Split = Callable[[xr.DataArray], tuple[Any, Any]]
Fit = Callable[[xr.DataArray, int, xr.Dataset | None], xr.Dataset]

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
    obj: xr.Dataset | xr.DataArray,
    sizes: list[int],
    split: Split,
    fit: Fit,
    family: str,
    progress: bool | None,
) -> xr.Dataset:
    """`fit(table, K, earlier)` fits with the user's settings, from an earlier model if given."""
    data = as_data(obj)
    whole = check_table(data, 0.0).filled()
    if not whole.survey.whole:
        raise InputError(
            "select holds out some of the counts, and this table has values that are not whole "
            "numbers. Use the raw counts. If these are proportions, multiply each sample by its "
            "number of counts and round. Otherwise fit some samples, and score the others."
        )
    _check_largest(
        sizes[-1],
        len(whole.totals),
        whole.width - FAMILIES[one_of("family", family, FAMILIES)].normalised,
    )
    train, held_out = split(data)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".* empty sample\(s\)")  # `_matched` says what matters
        seen, unseen = (_part(part) for part in (train, held_out))
        rows = _matched(whole, seen, unseen)
        _check_largest(sizes[-1], len(seen.totals), whole.width)
        sweep, kept = weighted_by_total(unseen, GIBBS, repeated=True), rows >= 0

        profile = seen.survey.column_sums[0] + 0.5
        null = misfit(
            sweep,
            unseen.totals,
            np.ones((len(rows), 0)),
            Manifold(np.ones((0, len(profile))), -np.log(profile), GIBBS),
            kept,
        )
        model, found, records = None, [], []
        with progress_bar(progress, desc="select", total=len(sizes), unit="fit") as bar:
            for size in sizes:
                model = fit(train, size, model)
                intensive, extensive = all_factors(as_model(model))
                found.append(
                    misfit(
                        sweep,
                        unseen.totals,
                        intensive[rows],
                        Manifold(extensive, 0 * profile, GIBBS),
                        kept,
                    )
                )
                records.append((model.attrs["converged"], model.attrs["n_iter"]))
                bar.update()
    return _as_dataset(sizes, null, found, np.array(records))


def _check_largest(size: int, *limits: int) -> None:
    """Fail now, not after the smaller fits."""
    if size > min(limits):
        raise InputError(
            f"n_components={size} is more than this table allows. Use {min(limits)} or fewer."
        )


def _part(table: xr.DataArray) -> Samples:
    try:
        return check_table(table, 0.0).filled()
    except InputError as error:  # the whole table passed, so this part is empty
        raise InputError(
            "The table has too few counts to hold some out. Bring fraction nearer to 0.5."
        ) from error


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
