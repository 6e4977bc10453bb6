"""Placing samples on a model's manifold."""

from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._blocks.scheduler import one_blas_thread
from tmi_xr._errors import ConvergenceWarning, name_some, warn
from tmi_xr._fit.known import columns_of, known_values
from tmi_xr._fit.problem import build_problem
from tmi_xr._fit.settings import KINDS
from tmi_xr._fit.weights import sample_weights
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.fit.gauge import conditioning
from tmi_xr._kernels.fit.passes import Settled
from tmi_xr._samples.matching import on_states
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._schema.names import variable


def transform(obj: xr.Dataset | xr.DataArray, data: Any, weights: Any) -> xr.Dataset:
    model = as_model(obj)
    data = as_data(data)
    check_coord_names(data)
    return place(model, samples_for(model, data), weights)


def samples_for(model: Model, data: xr.DataArray) -> Samples:
    """Check a table, and put it on a model's states."""
    states = xr.Dataset(coords={"state": model.extensive["state"].variable})
    return on_states(check_table(data, model.pseudocount), states, "model").filled()


def place(model: Model, samples: Samples, weights: Any) -> xr.Dataset:
    weight = weights_for(model, samples, weights)
    known = known_values(samples.points, columns_of(model.dataset))
    with one_blas_thread():
        found = _solve(model, samples, weight, known)

    intensive = xr.DataArray(found.intensive, dims=("sample", "component"))
    result = model.at(intensive.assign_coords(samples.points.coords))
    result["kl"] = variable("kl", ("sample",), found.cost / weight)
    if known.size:
        result["known_intensive"] = variable("known_intensive", ("sample", "known"), known)
    result["fit_weight"] = variable("fit_weight", ("sample",), weight)
    result["fit_total"] = variable("fit_total", ("sample",), samples.totals)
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


def _solve(model: Model, samples: Samples, weight: Array, known: Array) -> Settled:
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
    start = np.hstack([np.tile(centre, (len(weight), 1)), *columns])
    extensive, prior = model.family.centred(np.vstack(rows)), model.prior.in_gauge(change)
    kind = KINDS[model.method]
    problem = build_problem(samples, model.family, weight, start[:, n_free:], prior, kind=kind)
    rough = problem.approach(start, extensive, 1e-7)
    found = problem.settle(rough, extensive, double=True, gain=1e-16, max_steps=200)
    return Settled(found.intensive[:, :n_free] @ change, found.cost * problem.unit, found.converged)
