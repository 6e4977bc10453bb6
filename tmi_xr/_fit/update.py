"""Adding samples and states to a model, without the data that it was fitted to."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.linalg import orthogonal_procrustes

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import one_blas_thread, task
from tmi_xr._blocks.sweep import Sweep
from tmi_xr._blocks.table import Block, row_slices
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.batches import aligned, unshifted
from tmi_xr._fit.building import build_problem
from tmi_xr._fit.descent import Point
from tmi_xr._fit.known import (
    Column,
    choose_columns,
    columns_of,
    in_basis,
    known_values,
    standard_basis,
)
from tmi_xr._fit.learning import Learner
from tmi_xr._fit.plan import Shape
from tmi_xr._fit.problem import FrozenSamples, Problem
from tmi_xr._fit.result import as_dataset
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.solve import solve
from tmi_xr._fit.transform import weights_for
from tmi_xr._fit.weights import Weights
from tmi_xr._model.prior import Moments, Ridge
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.intensive import SampleSolver
from tmi_xr._samples.matching import on_states
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import seed_of
from tmi_xr._schema.coords import storable
from tmi_xr._schema.model import Model, as_model, check_coord_names
from tmi_xr._schema.names import coords_over

_RECORDS = ("loss", "fit_weight", "fit_total", "ridge_factor")
_BLOCK_CELLS = {"exact": 2**28, "sampled": 2**33}  # of old samples, for a second or so of work
_SAMPLES_PER_COMPONENT = 3  # with fewer, a subset's λ do not span those of the whole


def update(
    obj: xr.Dataset | xr.DataArray,
    data: xr.DataArray,
    weights: Weights | None,
    options: dict[str, Any],
) -> xr.Dataset:
    _check(model := as_model(obj), data)
    old, n_free = model.dataset, len(model.extensive)
    states = _joined(model.extensive, data, "state")
    settings = Settings(n_free, model.family.name, pseudocount=model.pseudocount, **options)
    samples = on_states(check_table(data, model.pseudocount), states, "model").filled()
    samples.check_likelihood(model.likelihood)
    columns, known = _known(model, samples)
    basis, weight = standard_basis(known), weights_for(model, samples, weights)
    standard, n_new, prior = known @ basis, len(samples), model.prior
    fitted = as_model(unshifted(old))
    if not model.has_learned_prior:  # back to the gauge in which the ridge is even
        prior = Ridge.of(n_free, ridge := old.attrs["ridge"], prior.count_weight)
        root = old["ridge_factor"].values / np.sqrt(ridge) if ridge else np.eye(n_free)
        fitted = as_model(model.regauged(np.linalg.inv(root)))

    # The old samples are taken to be as sparse as the new ones.
    shape = Shape(len(known), samples.width, samples.n_entries * len(known) // n_new)
    if settings.method == "auto" and shape.affords_every_cell:
        settings = replace(settings, method="exact")  # old samples have no entries to guide a step
    if settings.tol is None:  # it is a share of the objective, of which the old samples hold most
        share = max(0.25, n_new / len(known))
        settings = replace(settings, tol=settings.tolerance(shape.cells) * share)
    plan = settings.plan(shape, n_free + standard.shape[1], prior.strength / prior.count_weight)
    with one_blas_thread():
        table = samples, model.likelihood, weight, standard, prior, plan, seed_of(settings.rng)
        new = replace(build_problem(*table), shape=shape)
        problem, start = _with_old(new, fitted, known)
        found = solve(Learner(problem), lambda: start, settings)
        found = found._replace(n_supported=old.attrs.get("n_supported", n_free))
        result = as_dataset(problem, found, model.extensive.attrs, columns, known, basis)
    result = aligned(result)
    result["kl"][n_new:] = np.nan  # it would take their counts
    result["extensive"].attrs["tmi_fit_weight"] = model.whole_weight + weight.sum()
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
    if not whole or not model.intensive.size or len(set(old["ridge_factor"].shape)) > 1:
        raise InputError(
            "update needs a model as fit or update gave it, with its samples, all of its "
            "components, its variables and its attrs. To place samples on any other, use transform."
        )
    if old.attrs.get("smoothness") or model.had_missing_cells:
        raise InputError(
            "This model cannot be updated, as it does not hold all that shaped it, such as the "
            "graph of a fit with smoothness, or its missing cells. Fit the old and new data "
            "together, with init=model."
        )
    fewest = _SAMPLES_PER_COMPONENT * (len(model.extensive) + old.sizes.get("known", 0))
    if model.whole_weight > 1.5 * old["fit_weight"].sum() and len(model.intensive) < fewest:
        raise InputError(
            f"The model lists only {len(model.intensive)} of the samples that it was fitted to, "
            f"and it takes {fewest} to stand in for the others. Update the whole model, and "
            "select samples afterwards."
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


def _with_old(new: Problem, model: Model, known: Array) -> tuple[Problem, Point]:
    """Add the model's samples to a problem, frozen where they are. Return it with a start."""
    family, n_new, n_old_states = model.family, len(new.weight), len(model.states)
    weight, totals = (model.dataset[name].values for name in ("fit_weight", "fit_total"))
    size = new.prior.n_free + new.known.shape[1]
    # They stand in for any that were left out, and as plain ones with the weight that they tell.
    worth = weight * (model.whole_weight / weight.sum() / new.unit)
    worth /= model.likelihood.inflation(totals, n_old_states)

    def blocks(first: int, n_states: int) -> list[Block]:
        scale = worth / totals if family.normalised else worth
        most_cells = min(_BLOCK_CELLS[new.plan.method], new.plan.most_rows(size) * n_states)
        return [
            Block(
                slice(first + rows.start, first + rows.stop),
                task(_frozen, (worth[rows], scale[rows], totals[rows]), rows.start, n_states),
            )
            for rows in row_slices(len(weight), n_states, most_cells)
        ]

    of_known = np.zeros((known.shape[1], n_old_states))
    if known.size:
        of_known[: len(model.known_extensive)] = model.known_extensive
    intensive = np.hstack([model.intensive.values, new.known[n_new:]])
    extensive = np.vstack([model.extensive.values, in_basis(of_known, known, new.known)]).T
    information = np.asarray(model.dataset.get("fit_information", np.ones(n_old_states))) / new.unit
    old = replace(new, state_information=information, state_ranks=np.arange(n_old_states))
    extensive -= old.centre(extensive)
    old.plan = old.plan._replace(double=old.plan.exact_curvature)
    solver = SampleSolver(old.pass_at(extensive))
    free_energy, sums = Sweep(blocks(0, n_old_states)).rows_and_total(_sums, [intensive], [solver])
    information = information if "fit_information" in model.dataset else sums[:, -1]

    # At the minimum the gradient of equation 11 vanishes, which gives the data's side of it.
    moments = -sums[:, :-1] - new.prior.on_states(size).gradient(extensive, information)
    of_samples = Moments.of(intensive, family.mass(worth, totals))
    constant = model.dataset["loss"].values[-1] / new.unit - free_energy.sum()
    constant -= old.penalty(of_samples, extensive) + np.vdot(moments, extensive)
    added = 0, new.shape.n_states - n_old_states
    frozen = FrozenSamples(np.pad(moments, (added, (0, 0))), np.pad(information, added), constant)
    problem = replace(
        new,
        sweep=Sweep([*new.sweep.blocks, *blocks(n_new, new.shape.n_states)]),
        totals=np.append(new.totals, totals),
        weight=np.append(new.weight, weight / new.unit),
        state_information=new.state_information + frozen.state_information,
        frozen=frozen,
    )

    # A new state starts with the same share in every sample, as nearly as the components allow.
    share = (new.state_mass[n_old_states:] + new.prior.count_weight / 2) / problem.weight.sum()
    energy = -np.log(share) - family.normalised * free_energy.sum() / worth.sum()
    level = np.linalg.lstsq(intensive, np.ones(len(intensive)))[0]
    centre = np.tile(model.intensive.values.mean(axis=0), (n_new, 1))
    intensive = np.vstack([np.hstack([centre, new.known[:n_new]]), intensive])
    start = problem.point(intensive, np.vstack([extensive, np.outer(energy, level)]))
    return problem, problem.approach(start)


def _frozen(of_rows: tuple[Array, Array, Array], first: int, n_states: int) -> Counts:
    count = len(of_rows[0])
    ranks = first + np.arange(count)
    return Counts(sparse.csr_array((count, n_states)), *of_rows, ranks, frozen=True)


def _sums(counts: Counts, intensive: Array, solver: SampleSolver) -> tuple[Array, Array]:
    """Return the samples' free energy, and each state's −Σ w·q·λ beside its Σ w·q."""
    sums = solver.step(counts, intensive, 0)[1]
    return np.array([sums.loss]), np.column_stack([sums.gradient, sums.mass])
