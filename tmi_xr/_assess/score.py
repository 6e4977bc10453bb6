"""How well a model predicts a table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._assess.likelihood import Scorer
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._fit.transform import Mask, place, samples_for
from tmi_xr._samples.new import are_positions
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._schema.names import variable
from tmi_xr._schema.results import described

LONG_NAMES = {
    "perplexity": "perplexity",
    "deviance_explained": "deviance explained against the mean profile",
    "log_likelihood": "log-likelihood",
    "refitted": "whether λ was fitted to the counts scored",
}
_PROFILE_POINTS = 1000  # more would only slow the sum of their mean q
_KL_ERROR = {"exact": 1e-4, "sampled": 0.3}  # the most by which a model's record of `kl` is off


def score(
    obj: xr.Dataset | xr.DataArray,
    data: xr.Dataset | xr.DataArray,
    refit: bool | None,
    missing: Mask = None,
) -> xr.Dataset:
    model, data = as_model(obj).with_one_sample_dim(), as_data(data)
    if refit is not None and not isinstance(refit, bool | np.bool_):
        raise InputError(f"refit must be True, False or None, not {refit!r}.")
    if taken := [name for name in ("kl", *LONG_NAMES) if name in data.coords]:
        data = data.rename({name: f"sample_{name}" for name in taken})
    samples = samples_for(model, data, missing)
    rows = np.full(len(samples), -1)  # of the samples in the model
    if not refit and model.intensive.dims == ("sample", "component"):
        rows = model.intensive.indexes["sample"].get_indexer(samples.labels)
    numbered = refit is None and (rows >= 0).any() and _only_numbered_alike(model, data)
    if numbered and not 0.9 * len(data) <= len(model.intensive) <= len(data):
        # A fit leaves out only the empty rows, so this is another table.
        rows[:], numbered = -1, False
    _tell_of_strangers(samples.labels, rows >= 0, refit)
    if refit is not None and not refit:
        samples, rows = samples.take(np.flatnonzero(rows >= 0)), rows[rows >= 0]

    seen, (own, manifold) = rows >= 0, model.own_factors()
    intensive = np.zeros((len(rows), own.shape[-1]))
    intensive[seen] = own.values.reshape(-1, own.shape[-1])[rows[seen]]
    if not seen.all():
        check_coord_names(data)
        placed = place(model, samples.take(np.flatnonzero(~seen)), None)
        intensive[~seen] = as_model(placed).own_factors()[0].values
    totals = fitted = samples.totals[seen]
    if "fit_total" in model.dataset and not (model.had_missing_cells or samples.missing):
        fitted = model.dataset["fit_total"].values.ravel()[rows[seen]]
    # Rates are scaled by the share of the fitted counts, and a normalised q is the same with it.
    share = totals.sum() / fitted.sum() if seen.any() else 1.0
    points = np.column_stack([intensive, -np.log(share) * seen])
    extensive = np.vstack([manifold.extensive, np.ones(samples.width)])
    scaled = replace(manifold, extensive=extensive, family=model.likelihood)
    scorer = Scorer(samples, model.family, model.method)
    found = scorer.of(points, scaled)
    if numbered:
        kl = model.dataset["kl"].values[rows[seen]]
        alike = np.allclose(found.kl[seen], kl, rtol=0.01, atol=_KL_ERROR[model.method])
        # An estimated KL is too rough to tell tables apart.
        if not (alike and (model.method == "exact" or np.allclose(totals, fitted, atol=0))):
            raise InputError(
                "These rows and the model's have no labels but their positions, and their counts "
                "differ, so it is unknown whether they are the same samples. If they are new, pass "
                "refit=True. If they are more counts of the same samples, pass refit=False."
            )

    explained, weight = found.deviance_explained, _fit_weights(model, rows)
    if np.isfinite(explained) and (model.likelihood.dispersion or weight is not None):
        # Such a fit does not minimise Σ total·KL, by which it may look worse than the mean profile.
        profile = replace(scaled, family=model.family).mean(points, _PROFILE_POINTS)
        null = scorer.of(*scorer.flat(profile, model.likelihood))
        per_count = np.ones(len(rows)) if weight is None else weight / samples.totals
        explained = 1 - float((per_count @ found.deviance) / (per_count @ null.deviance))
    scores = described(
        "sample",
        perplexity=(found.perplexity, LONG_NAMES["perplexity"]),
        deviance_explained=(explained, LONG_NAMES["deviance_explained"]),
        log_likelihood=(found.log_likelihood, LONG_NAMES["log_likelihood"]),
        refitted=(~seen, LONG_NAMES["refitted"]),
    )
    variables = {"kl": variable("kl", ("sample",), found.kl), **scores}
    attrs = {} if model.family.normalised else {"rate_scale": float(share)}
    return xr.Dataset(variables, samples.points.coords, attrs)


def _fit_weights(model: Model, rows: Array) -> Array | None:
    """Return the weights of these rows of a model, unless its samples count by their totals."""
    if not model.family.normalised or model.extensive.attrs.get("tmi_weights", "total") == "total":
        return None
    fitted = (rows >= 0).all() and "fit_weight" in model.dataset
    return model.dataset["fit_weight"].values[rows] if fitted else np.ones(len(rows))


def _tell_of_strangers(labels: pd.Index, seen: Array, refit: bool | None) -> None:
    if refit or seen.all():
        return
    strangers = f"{(~seen).sum():,} sample(s) that the model lacks ({name_some(labels[~seen])})"
    if refit is None:
        if seen.any():
            warn(
                f"{strangers} get a λ fitted to these very counts, which flatters them; the others "
                "keep theirs. Pass refit=False to leave them out, or refit=True to treat all alike."
            )
    elif seen.any():
        warn(f"{strangers} are left out of the result.")
    else:
        raise InputError(
            f"refit=False scores the model's own samples, and the data hold only {strangers}. "
            "Label them as in the fit or, if they are new, pass refit=True."
        )


def _only_numbered_alike(model: Model, data: xr.DataArray) -> bool:
    """Two unlabelled tables share their positions, which does not make them the same samples.

    The parts that `split` makes of one table carry the same mark.
    """
    marks = [each["sample"].attrs.get("tmi_split") for each in (model.intensive, data)]
    return "kl" in model.dataset and are_positions(data) and not (marks[0] and marks[0] == marks[1])
