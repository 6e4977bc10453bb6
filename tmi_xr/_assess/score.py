"""How well a model predicts a table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import xlogy

from tmi_xr._arrays import Array
from tmi_xr._assess.likelihood import likelihood_terms
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._fit.building import build_problem
from tmi_xr._fit.plan import Plan
from tmi_xr._fit.problem import Problem
from tmi_xr._fit.transform import Mask, place, samples_for
from tmi_xr._fit.weights import sample_weights
from tmi_xr._model import Family, Manifold
from tmi_xr._model.prior import Prior
from tmi_xr._samples.new import are_positions
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._schema.names import variable

LONG_NAMES = {
    "perplexity": "perplexity",
    "deviance_explained": "deviance explained against the mean profile",
    "log_likelihood": "log-likelihood",
    "refitted": "whether λ was fitted to the counts scored",
}
_PROFILE_POINTS = 1000  # more would only slow the sum of their mean q
_KL_ERROR = {"exact": 1e-4, "sampled": 0.3}  # the most by which a model's record of `kl` is off


class Misfit(NamedTuple):
    """Arrays speak of the samples kept."""

    kl: Array
    surprise: Array  # −Σ x·ln q, of the real counts and the normalised q
    counts: Array  # without the pseudocount
    log_likelihood: Array  # under the model's own likelihood
    cost: float  # half the deviance
    null_cost: float  # the same for the mean profile
    deviance: Array  # half of each sample's, under the model's own likelihood

    @property
    def perplexity(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.surprise.sum() / self.counts.sum()))

    @property
    def deviance_explained(self) -> float:
        """NaN if the samples do not differ, so that there is nothing to explain."""
        differ = self.null_cost > 1e-12 * self.counts.sum()
        return 1 - self.cost / self.null_cost if differ else np.nan


def scored_problem(samples: Samples, family: Family, method: str) -> Problem:
    """Return the plain likelihood of a table: no penalty, and samples weighed by their totals."""
    weight, known = sample_weights("total", samples, family), np.ones((len(samples), 0))
    return build_problem(
        samples, family, weight, known, Prior.of(0, 0.0), Plan(method, False, [], 0)
    )


def misfit(
    problem: Problem, intensive: Array, manifold: Manifold, kept: Array, *, whole: bool
) -> Misfit:
    """Only `whole` numbers have a probability. Others' log-likelihood lacks the factorials."""
    points = np.column_stack([intensive, np.ones(len(intensive))])
    way = replace(problem, family=manifold.family).way(
        manifold.rows.T, double=problem.plan.method == "exact"
    )
    terms, pooled = problem.sweep.rows_and_total(likelihood_terms, [points, kept], [way])
    cost, counts, surprise, own, likelihood, orderings = terms[kept].T
    profile, null_cost = pooled / pooled.sum(), own.sum()
    if missing := problem.missing and problem.missing.take(kept):
        profile = missing.profile(pooled, totals := problem.totals[kept])
        null_cost += xlogy(totals, np.maximum(1 - missing.times(profile), 1e-300)).sum()
    null_cost -= xlogy(pooled, profile).sum()
    kl = cost / problem.weight[kept]
    cost, family = problem.unit * cost, manifold.family
    saturated = own if family.normalised else own + xlogy(counts, counts) - counts
    deviance = saturated - likelihood if family.dispersion else cost
    likelihood = likelihood + whole * orderings
    return Misfit(kl, surprise, counts, likelihood, cost.sum(), null_cost, deviance)


def _explained_as_fitted(
    problem: Problem, points: Array, manifold: Manifold, kept: Array, found: Misfit, weight: Array
) -> float:
    """Return the deviance explained under a fit's own likelihood and weights.

    Such a fit does not minimise Σ total·KL, by which it may look worse than the mean profile.
    """
    spread = points[kept][:: 1 + kept.sum() // _PROFILE_POINTS]
    profile = replace(manifold, family=manifold.family.plain).summed(spread)
    flat = Manifold(np.ones((1, profile.size)), -np.log(profile / profile.sum()), manifold.family)
    null = misfit(problem, -np.log(problem.totals)[:, None], flat, kept, whole=False)
    return 1 - (weight @ found.deviance) / (weight @ null.deviance)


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
    labels = samples.labels
    rows = np.full(len(labels), -1)
    if not refit and model.intensive.dims == ("sample", "component"):
        rows = model.intensive.indexes["sample"].get_indexer(labels)
    numbered = refit is None and (rows >= 0).any() and _only_numbered_alike(model, data)
    if numbered and not 0.9 * len(data) <= len(model.intensive) <= len(data):
        # A fit leaves out only the empty rows, so this is another table.
        rows[:], numbered = -1, False
    seen = rows >= 0
    _tell_of_strangers(model, labels, seen, refit)
    kept = np.ones_like(seen) if refit is None or refit else seen

    own, manifold = model.own_factors()
    intensive = np.zeros((len(labels), own.shape[-1]))
    intensive[seen] = own.values.reshape(-1, own.shape[-1])[rows[seen]]
    if (new := kept & ~seen).any():
        check_coord_names(data)
        placed = place(model, samples.take(np.flatnonzero(new)), None)
        intensive[new] = as_model(placed).own_factors()[0].values

    share = 1.0  # of the counts that the same samples had in the fit
    other_cells = model.had_missing_cells or samples.missing  # whose totals cannot be compared
    if seen.any() and "fit_total" in model.dataset and not other_cells:
        share = samples.totals[seen].sum() / model.dataset["fit_total"].values[rows[seen]].sum()
    # Rates are scaled by that share, and a normalised q is the same with it.
    points = np.column_stack([intensive, -np.log(share) * seen])
    extensive = np.vstack([manifold.extensive, np.ones(samples.width)])
    scaled = replace(manifold, extensive=extensive, family=model.likelihood)
    problem = scored_problem(samples, model.family, model.method)
    found = misfit(problem, points, scaled, kept, whole=samples.survey.whole)
    explained, rule = found.deviance_explained, model.extensive.attrs.get("tmi_weights", "total")
    weight = totals = samples.totals
    if model.family.normalised and rule != "total":
        fitted = seen.all() and "fit_weight" in model.dataset
        weight = model.dataset["fit_weight"].values[rows] if fitted else np.ones(len(rows))
    if np.isfinite(explained) and (model.likelihood.dispersion or weight is not totals):
        per_count = (weight / totals)[kept]
        explained = _explained_as_fitted(problem, points, scaled, kept, found, per_count)
    if numbered and not np.allclose(
        found.kl[seen],
        model.dataset["kl"].values[rows[seen]],
        rtol=0.01,
        atol=_KL_ERROR[model.method],
    ):
        raise InputError(
            "These rows and the model's have no labels but their positions, and their counts "
            "differ, so it is unknown whether they are the same samples. If they are new, pass "
            "refit=True. If they are more counts of the same samples, pass refit=False."
        )
    return xr.Dataset(
        {
            "kl": variable("kl", ("sample",), found.kl),
            "perplexity": described("perplexity", (), found.perplexity),
            "deviance_explained": described("deviance_explained", (), explained),
            "log_likelihood": described("log_likelihood", ("sample",), found.log_likelihood),
            "refitted": described("refitted", ("sample",), new[kept]),
        },
        samples.points.isel(sample=kept).coords,
        {} if model.family.normalised else {"rate_scale": float(share)},
    )


def described(name: str, dims: tuple[str, ...], values: Array | float) -> xr.Variable:
    return xr.Variable(dims, values, {"long_name": LONG_NAMES[name]})


def _tell_of_strangers(model: Model, labels: pd.Index, seen: Array, refit: bool | None) -> None:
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
