"""Placing samples on a model's manifold."""

from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import one_blas_thread
from tmi_xr._errors import ConvergenceWarning, name_some, warn
from tmi_xr._fit.known import columns_of, known_values
from tmi_xr._fit.problem import build_problem
from tmi_xr._fit.settings import KINDS
from tmi_xr._fit.weights import sample_weights
from tmi_xr._model.gauge import conditioning
from tmi_xr._passes.counts import profile_cost
from tmi_xr._passes.passes import Settled
from tmi_xr._samples.matching import on_states
from tmi_xr._samples.missing import missing_in
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._schema.names import variable

_SLACK = 0.05  # nats a count, by which a sample may miss the mean profile's KL unflagged
_PROFILE_CELLS, _FEWEST_POINTS = 2**24, 256


def transform(
    obj: xr.Dataset | xr.DataArray, data: Any, weights: Any, missing: Any = None
) -> xr.Dataset:
    model, data = as_model(obj), as_data(data)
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


def samples_for(model: Model, data: xr.DataArray, missing: Any = None) -> Samples:
    """Check a table, and put it on a model's states."""
    states = xr.Dataset(coords={"state": model.extensive["state"].variable})
    samples = check_table(data, model.pseudocount, missing=missing_in(data, missing))
    samples.check_likelihood(model.likelihood)
    return on_states(samples, states, "model").filled()


def place(model: Model, samples: Samples, weights: Any) -> xr.Dataset:
    weight = weights_for(model, samples, weights)
    known = known_values(samples.points, columns_of(model.dataset))
    with one_blas_thread():
        found, null_kl = _solve(model, samples, weight, known)

    intensive = xr.DataArray(found.intensive, dims=("sample", "component"))
    result = model.at(intensive.assign_coords(samples.points.coords))
    result["extensive"].attrs = {
        **{key: value for key, value in model.extensive.attrs.items() if key != "tmi_missing"},
        **({"tmi_missing": 1} if samples.missing else {}),
    }
    slack = _SLACK * (1 if model.family.normalised else samples.totals)
    of_samples = {
        "kl": found.cost,
        "null_kl": null_kl,
        "unexplained": found.cost > null_kl + slack,
        "fit_weight": weight,
        "fit_total": samples.totals,
    }
    result = result.assign({name: variable(name, ("sample",), v) for name, v in of_samples.items()})
    if known.size:
        result["known_intensive"] = variable("known_intensive", ("sample", "known"), known)
    converged = found.converged.all()
    result.attrs.update(
        converged=int(converged), stop_reason="tol" if converged else "max_iter", n_iter=1
    )
    if not converged:
        warn(
            f"λ did not converge for {name_some(result.indexes['sample'][~found.converged])}. "
            "Without a ridge the best λ can lie at infinity: fit with ridge='auto'.",
            ConvergenceWarning,
        )
    return result


def weights_for(model: Model, samples: Samples, weights: Any) -> Array:
    """Weigh samples as the fit weighed its own, unless told otherwise."""
    if weights is None:
        weights = model.extensive.attrs.get("tmi_weights", "total").removeprefix("coord:")
        if model.extensive.attrs.get("tmi_weights") == "given":
            # Training samples keep their weight, and new ones get the mean.
            mean = model.extensive.attrs["tmi_mean_weight"]
            weights = xr.full_like(samples.points["sample"], mean, dtype=float)
            if "fit_weight" in model.dataset and "sample" in model.dataset.dims:
                weights = model.dataset["fit_weight"].reindex_like(weights, fill_value=mean)
    return sample_weights(weights, samples, model.family)


def _solve(model: Model, samples: Samples, weight: Array, known: Array) -> tuple[Settled, Array]:
    """Return the samples' places, with KL as their cost, and their KL from the mean profile."""
    extensive = model.family.centred(model.extensive.values)
    n_free = len(extensive)
    # The solver works in a well-scaled gauge of its own, whichever the model is in.
    change = conditioning(extensive)
    rows, columns = [change @ extensive, model.offset[None]], [np.ones((len(weight), 1))]
    if known.size:
        rows.append(model.known_extensive[1:])
        columns.append((known - model.dataset["known_mean"].values)[:, 1:])
    centre = model.intensive.values.reshape(-1, n_free)
    centre = centre.sum(axis=0) / max(1, len(centre)) @ np.linalg.inv(change)
    extensive, prior = model.family.centred(np.vstack(rows)), model.prior.in_gauge(change)
    kind = KINDS[model.method]
    problem = build_problem(samples, model.likelihood, weight, np.hstack(columns), prior, kind=kind)
    rough = problem.approach(problem.all_at(centre), extensive, 1e-7)
    found = problem.settle(rough, extensive, double=True, gain=1e-16, max_steps=200)
    kl = problem.kl(found, extensive, double=True)
    null_cost = problem.sweep.gather(profile_cost, common=[_mean_profile(model), model.family])
    null_kl = np.maximum(np.concatenate(null_cost) + problem.data_term, 0) / problem.weight
    intensive = problem.values(found.intensive, extensive, n_free) @ change
    return Settled(intensive, kl, found.converged), null_kl


def _mean_profile(model: Model) -> Array:
    """Return the mean q of the model's samples, from an even spread of them if they are many."""
    dims, most = model.intensive.dims[:-1], max(_FEWEST_POINTS, _PROFILE_CELLS // len(model.states))
    spread = {dim: slice(None, None, 1 + model.intensive.sizes[dim] // most) for dim in dims}
    points, manifold = as_model(model.dataset.isel(spread)).own_factors()
    listed = points.values.reshape(-1, points.shape[-1])
    total = manifold.summed(listed if len(listed) else np.zeros((1, listed.shape[1])))
    return np.maximum(total / total.sum(), 1e-300)
