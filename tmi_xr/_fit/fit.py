"""Fitting a model to a table."""

from typing import Any

import numpy as np
import xarray as xr

from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.scheduler import one_blas_thread
from tmi_xr._errors import ConvergenceWarning, warn
from tmi_xr._fit.checkpoint import Checkpoint, fingerprint
from tmi_xr._fit.known import (
    Column,
    choose_columns,
    column_coords,
    columns_of,
    known_values,
    standard_basis,
)
from tmi_xr._fit.problem import Problem
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.start import continued_start, fresh_start
from tmi_xr._fit.weights import RULES
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.fit.gauge import conventional_change
from tmi_xr._kernels.fit.passes import Settled
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._schema.names import FORMAT, variable
from tmi_xr._solvers.alternating import Descent, descend

_DOUBLE_BELOW_CELLS = 2**16  # so small that float64 costs nothing
_ADVICE = {
    "max_iter": "Raise max_iter or tol, or go on from here with init=model.",
    "stalled": "No step lowers the objective. Raise ridge or tol, or use fewer components.",
}


def fit(obj: xr.Dataset | xr.DataArray, settings: Settings) -> xr.Dataset:
    data = as_data(obj)
    check_coord_names(data)
    settings.check_size(*data.shape)
    return fit_samples(check_table(data, settings.pseudocount).filled(), settings)


def fit_samples(samples: Samples, settings: Settings) -> xr.Dataset:
    settings.check_size(len(samples), samples.width)
    init = None if settings.init is None else as_model(settings.init)
    with one_blas_thread(), progress_bar(settings.progress, desc="fit", unit="pass") as bar:
        columns = choose_columns(samples.points, settings.baseline, settings.covariates)
        known = known_values(samples.points, columns)
        basis = standard_basis(known)
        problem, checkpoint = settings.problem(samples, known @ basis), None
        if settings.checkpoint is not None:
            checkpoint = Checkpoint(settings.checkpoint, fingerprint(problem, settings, samples))
        state = checkpoint and checkpoint.load()
        if not state:
            if init is None:
                start = fresh_start(problem)
            else:
                given = _known_part(init, columns, known, problem.known)
                start = continued_start(problem, init, samples.labels, samples.states, given)
            state = Descent(*start, double=problem.cells < _DOUBLE_BELOW_CELLS)

        def after_pass(state: Descent) -> None:
            bar.set_postfix(objective=f"{state.losses[-1] * problem.unit:.6g}", refresh=False)
            bar.update(len(state.losses) - bar.n)
            if checkpoint:
                checkpoint.save_if_due(state)

        tol = settings.tolerance(problem.cells)
        reason = descend(problem, state, tol, settings.max_iter - 1, after_pass)  # and a last pass
        if checkpoint:
            checkpoint.save(state)
        settled, extensive = _last_pass(problem, state)
        bar.update(len(state.losses) - bar.n)

        model = _as_dataset(problem, settled, extensive, state.losses, settings)
        model = model.assign_coords({**samples.points.coords, **samples.cells.coords})
        if columns:
            model = _with_known(model, columns, known, basis @ extensive[problem.n_free :])
        change = conventional_change(model["intensive"].values, model["extensive"].values)
        model = as_model(model).regauged(np.linalg.inv(change))
    model.attrs.update(converged=int(reason == "tol"), stop_reason=reason, tol=tol)
    if reason != "tol":
        warn(
            f"The fit stopped ({reason}) after {len(state.losses)} passes, before its objective "
            f"fell by less than tol={tol:.3g} a pass. {_ADVICE[reason]}",
            ConvergenceWarning,
        )
    return model


def _known_part(init: Model, columns: list[Column], known: Array, used: Array) -> Array | None:
    """Return init's known Y in the basis that this fit uses, if they have the same columns."""
    if not columns or columns_of(init.dataset) != columns:
        return None
    return (used.T @ known / len(known)) @ init.known_extensive


def _last_pass(problem: Problem, state: Descent) -> tuple[Settled, Array]:
    """Bring every λ to its minimum, which is where `transform` will put it."""
    best = state.best or state
    gain = 1e-16 if state.double else 1e-8
    settled = problem.settle(
        best.intensive, best.extensive, double=state.double, gain=gain, max_steps=100
    )
    prior = problem.prior
    penalty = prior.of_samples(settled.intensive).sum() + prior.of_states(best.extensive)
    state.record(settled.cost.sum() + penalty, problem.sample_mass.sum())
    return settled, best.extensive


def _as_dataset(
    problem: Problem,
    settled: Settled,
    extensive: Array,
    losses: list[float],
    settings: Settings,
) -> xr.Dataset:
    n_free, unit, prior = problem.n_free, problem.unit, problem.prior.times(problem.unit)
    recipe: dict[str, Any] = {"tmi_pseudocount": settings.pseudocount, "tmi_weights": "given"}
    if isinstance(settings.weights, str):
        is_rule = settings.weights in RULES
        recipe["tmi_weights"] = settings.weights if is_rule else f"coord:{settings.weights}"
    else:
        recipe["tmi_mean_weight"] = unit
    return xr.Dataset(
        {
            "intensive": variable(
                "intensive", ("sample", "component"), settled.intensive[:, :n_free]
            ),
            "extensive": variable(
                "extensive",
                ("component", "state"),
                extensive[:n_free],
                tmi_format=FORMAT,
                tmi_family=problem.family.name,
                **recipe,
            ),
            "kl": variable("kl", ("sample",), settled.cost / problem.weight),
            "loss": variable("loss", ("iteration",), unit * np.array(losses)),
            "fit_weight": variable("fit_weight", ("sample",), unit * problem.weight),
            "fit_total": variable("fit_total", ("sample",), problem.totals),
            "ridge_factor": variable("ridge_factor", ("component", "ridge_axis"), prior.root),
        },
        {"iteration": np.arange(1, len(losses) + 1)},
        {
            "n_iter": len(losses),
            "ridge": float(f"{prior.ridge:.15g}"),
            "smoothness": settings.smoothness,
        },
    )


def _with_known(
    model: xr.Dataset, columns: list[Column], intensive: Array, extensive: Array
) -> xr.Dataset:
    return model.assign(
        known_intensive=variable("known_intensive", ("sample", "known"), intensive),
        known_extensive=variable("known_extensive", ("known", "state"), extensive),
        known_mean=variable("known_mean", ("known",), intensive.mean(axis=0)),
    ).assign_coords(column_coords(columns))
