"""Fitting a model to a table."""

import numpy as np
import xarray as xr

from tmi_xr._blocks.scheduler import one_blas_thread
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.batches import aligned
from tmi_xr._fit.checkpoint import Checkpoint, as_begun
from tmi_xr._fit.descent import Point
from tmi_xr._fit.known import choose_columns, columns_of, in_basis, known_values, standard_basis
from tmi_xr._fit.result import as_dataset, in_words
from tmi_xr._fit.settings import Settings
from tmi_xr._fit.solve import solve
from tmi_xr._fit.start import continued_start, fresh_start
from tmi_xr._samples.missing import missing_in
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import as_model, check_coord_names


def fit(obj: xr.Dataset | xr.DataArray, settings: Settings) -> xr.Dataset:
    data = as_data(obj)
    check_coord_names(data)
    settings.first_size(*data.shape)  # a quick refusal, before the table is read
    missing = missing_in(data, settings.missing)
    samples = check_table(data, settings.pseudocount, missing=missing).filled()
    check_states_seen(samples)
    return fit_samples(samples, settings)


def check_states_seen(samples: Samples) -> None:
    if samples.missing:
        unseen = samples.missing.transposed_times(np.ones(len(samples))) == len(samples)
        if unseen.any():
            raise InputError(
                f"These states are missing in every sample, so nothing can be learnt of them: "
                f"{name_some(samples.states[unseen])}. Leave them out with .drop_sel(state=...), "
                "and check that missing= is True where a cell is missing."
            )


def fit_samples(samples: Samples, settings: Settings) -> xr.Dataset:
    settings = as_begun(settings)
    init = None if settings.init is None else as_model(settings.init)
    columns = choose_columns(samples.points, settings.baseline, settings.covariates)
    known = known_values(samples.points, columns)
    basis = standard_basis(known)
    with one_blas_thread():
        learner = settings.learner(samples, known @ basis)
        problem = learner.problem
        checkpoint = None if settings.checkpoint is None else Checkpoint(learner, settings, samples)

        def start() -> Point:
            if init is None:
                return fresh_start(problem)
            same = columns and columns_of(init.dataset) == columns
            given = in_basis(init.known_extensive, known, problem.known) if same else None
            return continued_start(problem, init, samples.labels, samples.states, given)

        found = solve(learner, start, settings, checkpoint)
        model = as_dataset(problem, found, settings.recipe(problem.unit), columns, known, basis)
        model.attrs = in_words(problem, found, chose_size=learner.chooses_size) | model.attrs
    model = aligned(model).assign_coords({**samples.points.coords, **samples.cells.coords})
    return model.assign_attrs(smoothness=settings.smoothness)
