"""Placing samples on a model's manifold."""

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import one_blas_thread
from tmi_xr._errors import ConvergenceWarning, name_some, warn
from tmi_xr._fit.building import build_problem
from tmi_xr._fit.known import columns_of, known_values
from tmi_xr._fit.plan import Plan, Shape
from tmi_xr._fit.weights import Weights, sample_weights
from tmi_xr._model.gauge import conditioning
from tmi_xr._samples.matching import on_states
from tmi_xr._samples.missing import missing_in
from tmi_xr._samples.new import are_positions
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._schema.names import variable

Mask = xr.DataArray | str | None

_SLACK = 0.05  # nats a count, by which a sample may miss the mean profile's KL unflagged
_CHANCE = 5  # and nats in all, by which a sample of few counts may do so by chance


def transform(
    obj: xr.Dataset | xr.DataArray,
    data: xr.DataArray,
    weights: Weights | None,
    missing: Mask = None,
) -> xr.Dataset:
    model = as_model(obj)
    check_coord_names(data)
    result = place(model, samples_for(model, data, missing), weights)
    flagged = result["unexplained"].values
    if "kl" in model.dataset and model.dataset["kl"].dims == ("sample",) and flagged.any():
        # A sample of the fit itself, which misses as it did there, is no news.
        own = model.dataset["kl"].to_series().reindex(result.indexes["sample"]).to_numpy()
        flagged = flagged & ~np.isclose(result["kl"].values, own, rtol=0.01)
    if flagged.any():
        warn(
            f"The model explains {flagged.sum():,} new sample(s) worse than its "
            f"mean profile does, so their places mean little: "
            f"{name_some(result.indexes['sample'][flagged])}. The result's 'unexplained' marks "
            "them. To learn from them, use update."
        )
    return result


def samples_for(model: Model, data: xr.DataArray, missing: Mask = None) -> Samples:
    """Check a table, and put it on a model's states."""
    states = xr.Dataset(coords={"state": model.extensive["state"].variable})
    samples = check_table(data, model.pseudocount, missing=missing_in(data, missing))
    samples.check_likelihood(model.likelihood)
    return on_states(samples, states, "model").filled()


def place(model: Model, samples: Samples, weights: Weights | None) -> xr.Dataset:
    weight = weights_for(model, samples, weights)
    known = known_values(samples.points, columns_of(model.dataset))
    with one_blas_thread():
        values, kl, null_kl, settled = _solve(model, samples, weight, known)

    intensive = xr.DataArray(values, dims=("sample", "component"))
    result = model.at(intensive.assign_coords(samples.points.coords))
    result["extensive"].attrs = {
        **{key: value for key, value in model.extensive.attrs.items() if key != "tmi_missing"},
        **({"tmi_missing": 1} if samples.missing else {}),
    }
    chance = _CHANCE * model.likelihood.inflation(samples.totals, samples.width)
    slack = (_SLACK * samples.totals + chance) / (samples.totals if model.family.normalised else 1)
    of_samples = {
        "kl": kl,
        "null_kl": null_kl,
        "unexplained": kl > null_kl + slack,
        "fit_weight": weight,
        "fit_total": samples.totals,
    }
    result = result.assign({name: variable(name, ("sample",), v) for name, v in of_samples.items()})
    if known.size:
        result["known_intensive"] = variable("known_intensive", ("sample", "known"), known)
    converged = settled.all()
    result.attrs.update(
        converged=int(converged), stop_reason="tol" if converged else "max_iter", n_iter=1
    )
    if not converged:
        warn(
            f"λ did not converge for {name_some(result.indexes['sample'][~settled])}. "
            "Without a ridge the best λ can lie at infinity: fit with ridge='auto'.",
            ConvergenceWarning,
        )
    return result


def weights_for(model: Model, samples: Samples, weights: Weights | None) -> Array:
    """Weigh samples as the fit weighed its own, unless told otherwise."""
    if weights is None:
        weights = model.extensive.attrs.get("tmi_weights", "total").removeprefix("coord:")
        if model.extensive.attrs.get("tmi_weights") == "given":
            # Training samples keep their weight, and new ones get the mean.
            mean = model.extensive.attrs["tmi_mean_weight"]
            weights = xr.full_like(samples.points["sample"], mean, dtype=float)
            if "fit_weight" in model.dataset and _may_be_its_own(model, samples):
                weights = model.dataset["fit_weight"].reindex_like(weights, fill_value=mean)
    return sample_weights(weights, samples, model.family)


def _may_be_its_own(model: Model, samples: Samples) -> bool:
    """Positions are no identities, so numbered samples must have the totals that were fitted."""
    if "sample" not in model.dataset.dims or not are_positions(samples.points):
        return "sample" in model.dataset.dims
    fitted = model.dataset["fit_total"].to_series().reindex(samples.labels)
    return np.allclose(fitted, samples.totals, rtol=1e-9)


def _solve(
    model: Model, samples: Samples, weight: Array, known: Array
) -> tuple[Array, Array, Array, Array]:
    """Return each sample's λ, its KL there and from the mean profile, and whether it converged."""
    extensive = model.family.centred(model.extensive.values)
    n_free, profile = len(extensive), model.mean_profile
    # The solver works in a well-scaled gauge of its own, whichever the model is in.
    change = np.linalg.inv(back := conditioning(extensive))
    rows, columns = [back @ extensive, model.offset[None]], [np.ones((len(weight), 1))]
    shift = np.asarray(model.dataset.get("known_shift", np.zeros((known.shape[1], n_free))))[1:]
    if known.size:  # λ is found about the prior's mean, which is that of its batch
        rows.append(model.known_extensive[1:] + shift @ extensive)
        columns.append((known - model.dataset["known_mean"].values)[:, 1:])
    extensive, known = model.family.centred(np.vstack(rows)).T, np.hstack(columns)
    prior = model.prior.in_gauge(change, back)
    plan = Plan.of(model.method, Shape.of(samples), n_free)
    # Under a weak prior, λ lie far out where float32 cannot place them.
    plan = plan._replace(double=plan.exact_curvature or prior.strength < 0.1 * prior.count_weight)
    if "fit_information" not in model.dataset:  # it chooses the states that a sample meets
        plan = plan._replace(closing_states=0)
    problem = build_problem(samples, model.likelihood, weight, known, prior, plan)
    problem.state_information = np.asarray(model.dataset.get("fit_information", profile))
    own = model.intensive.values.reshape(-1, n_free)
    centre = np.tile(own.sum(axis=0) / max(1, len(own)) @ change, (len(weight), 1))
    gain = 1e-14 if plan.double else 1e-9 if plan.method == "exact" else 1e-6
    placed = problem.settle(problem.point(np.hstack([centre, known]), extensive), gain, 200)
    intensive = placed.point.intensive.latest.values(n_free) @ back + known[:, 1:] @ shift
    return intensive, problem.kl(placed), problem.null_kl(profile), placed.converged
