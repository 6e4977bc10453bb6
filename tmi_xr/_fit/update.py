"""Adding samples and states to a model, without the data that it was fitted to."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import orthogonal_procrustes

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import one_blas_thread, task
from tmi_xr._blocks.sweep import Sweep
from tmi_xr._blocks.table import Block, row_slices
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.known import (
    Column,
    choose_columns,
    columns_of,
    in_basis,
    known_values,
    standard_basis,
)
from tmi_xr._fit.log_svd import level
from tmi_xr._fit.problem import Problem, build_problem
from tmi_xr._fit.sampled import affords_every_cell
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.solve import as_dataset, solve
from tmi_xr._fit.start import Start, placed_start
from tmi_xr._fit.transform import weights_for
from tmi_xr._fit.weights import automatic_ridge
from tmi_xr._model.prior import Prior
from tmi_xr._passes.held import Held, held_counts, model_moments
from tmi_xr._passes.outline import second_moments
from tmi_xr._passes.wide import WideManifold
from tmi_xr._samples.matching import on_states
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import seed_of
from tmi_xr._schema.coords import storable
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._schema.names import coords_over

_RECORDS = ("loss", "fit_weight", "fit_total", "ridge_factor")
_BLOCK_CELLS = {"exact": 2**28, "sampled": 2**33}


def update(
    obj: xr.Dataset | xr.DataArray, data: Any, weights: Any, options: dict[str, Any]
) -> xr.Dataset:
    model, data = as_model(obj), as_data(data)
    _check(model, data)
    old, n_free, ridge = model.dataset, len(model.extensive), model.dataset.attrs["ridge"]
    options |= {"pseudocount": model.pseudocount, "dispersion": model.likelihood.dispersion}
    settings = Settings(n_free, model.family.name, ridge=ridge, **options)
    states = _joined(model.extensive, data, "state")
    samples = on_states(check_table(data, model.pseudocount), states, "model").filled()
    samples.check_likelihood(model.likelihood)
    columns, known = _known(model, samples)
    basis, weight = standard_basis(known), weights_for(model, samples, weights)
    standard, n_new = known @ basis, len(samples)

    # The old samples are taken to be as sparse as the new ones.
    n_entries = samples.n_entries * len(known) // n_new
    automatic = automatic_ridge(samples, model.family.mass(weight, samples.totals).mean(), n_free)
    cells = len(known) * samples.width
    if settings.method == "auto" and affords_every_cell(cells, n_entries):
        settings = replace(settings, method="exact")  # old samples have no entries to guide a step
    kind = settings.kind(len(known), samples.width, n_entries, ridge / automatic)
    if settings.tol is None:  # it is a share of the objective, of which the old samples hold most
        settings = replace(settings, tol=settings.tolerance(cells) * max(0.25, n_new / len(known)))
    prior, seed = Prior.even(n_free, ridge), seed_of(settings.rng)
    with one_blas_thread():
        new = build_problem(
            samples, model.likelihood, weight, standard[:n_new], prior, seed=seed, kind=kind
        )
        problem, start = _with_old(replace(new, n_entries=n_entries), model, known, standard)
        found = solve(problem, lambda: start, settings)
        result = as_dataset(problem, found, model.extensive.attrs, columns, known, basis)
    result["kl"][n_new:] = np.nan  # it would take their counts
    result = result.roll(sample=-n_new).assign_attrs(smoothness=0.0)
    result = result.assign_coords(
        {**_joined(old, samples.points, "sample").coords, **states.coords}
    )
    turn = orthogonal_procrustes(result["intensive"].values[:-n_new], model.intensive.values)[0]
    return as_model(result).regauged(turn.T, model.extensive["component"].values)


def _check(model: Model, data: xr.DataArray) -> None:
    old = model.dataset
    check_coord_names(data)
    whole = set(_RECORDS) <= set(old) and "ridge" in old.attrs and "sample" in model.intensive.dims
    if not whole or not model.intensive.size or len(set(model.prior.root.shape)) > 1:
        raise InputError(
            "update needs a model as fit or update gave it, with its samples, all of its "
            "components, its variables and its attrs. To place samples on any other, use transform."
        )
    if old.attrs.get("smoothness") or model.had_missing_cells or not model.family.log_linear:
        raise InputError(
            "This model cannot be updated, as it does not hold all that shaped it, such as the "
            "graph of a fit with smoothness, or its missing cells. Fit the old and new data "
            "together, with init=model."
        )
    labels = data.indexes["sample"]
    if (repeated := labels.isin(model.intensive.indexes["sample"])).any():
        raise InputError(
            f"The model has these samples already: {name_some(labels[repeated])}. Leave them out "
            "with .drop_sel or, if they are new, give them labels of their own with "
            ".assign_coords(sample=...)."
        )
    if not data.indexes["state"].isin(model.states).any():
        raise InputError(
            f"The data share no state with the model: theirs are {name_some(data.indexes['state'])}"
            f", and its are {name_some(model.states)}. Label them alike."
        )


def _joined(old: xr.Dataset | xr.DataArray, new: xr.Dataset | xr.DataArray, dim: str) -> xr.Dataset:
    """Return the old labels and then the new ones, with the coords of both. Gaps are NaN."""
    parts = [coords_over(each, dim) for each in (old, new)]
    frames = [pd.DataFrame({name: c.values for name, c in part.items()}) for part in parts]
    frame = pd.concat([frames[0], frames[1][~frames[1][dim].isin(frames[0][dim])]])
    attrs = {name: coord.attrs for part in parts[::-1] for name, coord in part.items()}
    return xr.Dataset(coords={name: (dim, storable(frame[name]), attrs[name]) for name in frame})


def _known(model: Model, samples: Samples) -> tuple[list[Column], Array]:
    """Return the known columns, with any new level of a category, and λ: new samples, then old."""
    columns = columns_of(model.dataset)
    if not columns:
        return [], np.ones((len(samples) + len(model.intensive), 0))
    old = model.dataset["known_intensive"].transpose(..., "known").values
    categories = [column.covariate for column in columns if column.level]
    found = choose_columns(samples.points, False, categories)
    columns += [column for column in found if column.level and column not in columns]
    old = np.pad(old, ((0, 0), (0, len(columns) - old.shape[1])))
    return columns, np.vstack([known_values(samples.points, columns), old])


def _with_old(new: Problem, model: Model, known: Array, standard: Array) -> tuple[Problem, Start]:
    """Add the model's samples to a problem, held where they are. Return it with a start."""
    family, n_new, n_added = model.family, len(new.weight), new.n_states - len(model.states)
    weight, totals = (model.dataset[name].values for name in ("fit_weight", "fit_total"))
    weight, slices = (
        weight / new.unit,
        row_slices(len(weight), new.n_states, _BLOCK_CELLS[new.method]),
    )
    # Overdispersed samples stand in as plain ones, with as much weight as their counts tell.
    worth = weight / model.likelihood.inflation(totals, len(model.states))
    mass = family.mass(worth, totals)
    blocks = [Block(r, task(held_counts, (worth[r], mass[r]), new.n_states)) for r in slices]

    # Back to the gauge of the fit, in which the ridge is the same for every component.
    root = (
        model.prior.root / np.sqrt(model.dataset.attrs["ridge"])
        if new.prior.ridge
        else np.eye(new.n_free)
    )
    free, extensive = model.intensive.values @ root, np.linalg.solve(root, model.extensive.values)
    of_known = np.zeros((known.shape[1], len(model.states)))
    if known.size:
        of_known[: len(model.known_extensive)] = model.known_extensive

    def factors(known: Array, standard: Array) -> Array:
        return family.centred(np.vstack([extensive, in_basis(of_known, known, standard)]))

    own = known[n_new:] @ standard_basis(known[n_new:])
    intensive, fitted = np.hstack([free, own]), factors(known[n_new:], own)
    sums = Sweep(blocks).total(model_moments, [intensive], [WideManifold(fitted, family)])
    # At the minimum the gradient of equation 11 vanishes, which gives the data's side of it.
    moments, free_energy = sums[:-1, :-1].T - new.prior.extensive_gradient(fitted), sums[-1, 0]
    penalty = new.prior.of_samples(free).sum() + new.prior.of_states(fitted)
    constant = (
        model.dataset["loss"].values[-1] / new.unit
        - penalty
        - free_energy
        - np.vdot(moments, fitted)
    )
    to_start = np.linalg.lstsq(intensive, np.hstack([free, standard[n_new:]]))[0]
    held = Held(
        np.pad(to_start.T @ moments, ((0, 0), (0, n_added))),
        np.pad(sums[:-1, -1], (0, n_added)),
        constant,
    )
    shifted = [Block(slice(r.start + n_new, r.stop + n_new), data) for r, data in blocks]
    problem = replace(
        new,
        sweep=Sweep([*new.sweep.blocks, *shifted]),
        totals=np.append(new.totals, totals),
        weight=np.append(new.weight, weight),
        known=standard,
        ranks=np.append(new.ranks, n_new + np.arange(len(weight))),
        held=held,
    )

    # A new state starts with the same share in every sample, as nearly as the components allow.
    intensive = np.hstack([np.vstack([np.tile(free.mean(axis=0), (n_new, 1)), free]), standard])
    share = (problem.state_mass[len(model.states) :] + new.prior.ridge / 6) / problem.weight.sum()
    energy = -np.log(np.maximum(share, 1e-12)) - family.normalised * free_energy / worth.sum()
    start = family.centred(
        np.hstack(
            [factors(known, standard), np.outer(level(second_moments(intensive[n_new:])), energy)]
        )
    )
    return problem, placed_start(problem, problem.keep(intensive), start)
