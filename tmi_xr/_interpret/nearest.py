"""The samples of a model that are nearest to some others."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._blocks.stepwise import compute_stepwise
from tmi_xr._embed.factored import model_features
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.transform import transform
from tmi_xr._interpret import search as kernel
from tmi_xr._interpret.ranked import coords_at, ranks, with_coords
from tmi_xr._samples.matching import check_same_manifold
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over, kind_of

_QUERIES_A_TASK = 256


def nearest(
    obj: xr.Dataset | xr.DataArray, query: Any, n: int, progress: bool | None = False
) -> xr.Dataset:
    n, model = whole_number("n", n), as_model(obj)
    points = model.listed_points()
    dim = str(points.dims[0])
    if _is_table(query):
        query = _placed(model, query)
    if isinstance(query, xr.Dataset):
        asked = _points_on(model, as_model(query))
        own = np.full(len(asked), -1)
    else:
        own = _positions(points.indexes[dim], query)
        asked = points[own]
    if not (n := min(n, len(points) - int(own[0] >= 0))):
        raise InputError("The model has only this sample, so it has no neighbour.")

    features = model_features(model, points.values, progress)
    queries = features[own] if own[0] >= 0 else model_features(model, asked.values, progress)
    held = shared(features)
    slices = [slice(at, at + _QUERIES_A_TASK) for at in range(0, len(own), _QUERIES_A_TASK)]
    parts = [task(kernel.nearest, queries[s], held, n, own[s]) for s in slices]
    found = compute_stepwise(parts, progress, "nearest")
    places, divergence = (np.concatenate(each) for each in zip(*found, strict=True))

    dims = (str(asked.dims[0]), "rank")
    metadata = coords_over(asked, dims[0])
    result = xr.Dataset(
        {
            "neighbor": (dims, points[dim].values[places]),
            "divergence": (dims, divergence, {"long_name": "symmetrised KL in nats"}),
        },
        {dims[0]: metadata.pop(dims[0]), "rank": ranks(n)},
    )
    if isinstance(query, xr.Dataset) and "unexplained" in query.data_vars:
        result["unexplained"] = query["unexplained"].variable.compute().set_dims(dims[0])
    theirs = {f"neighbor_{name}": c for name, c in coords_at(points, dim, dims, places).items()}
    return with_coords(with_coords(result, theirs, "neighbor"), metadata, dims[0])


def _is_table(query: Any) -> bool:
    if isinstance(query, xr.DataArray):
        return "state" in query.dims or query.ndim > 1
    return isinstance(query, xr.Dataset) and kind_of(query) != "model"


def _placed(model: Model, table: xr.Dataset | xr.DataArray) -> xr.Dataset:
    data = as_data(table)
    if not check_table(data).survey.totals.any():
        raise InputError(
            "The query is empty: it has no word, or other state, that the model knows. The model "
            f"has {name_some(model.states)}."
        )
    return transform(model.dataset, data, None)


def _points_on(model: Model, query: Model) -> xr.DataArray:
    check_same_manifold(query, model, "model")
    return query.listed_points()


def _positions(labels: pd.Index, query: Any) -> Array:
    query = query.values if isinstance(query, xr.DataArray) else query
    query = query if pd.api.types.is_list_like(query) else np.ravel(query)
    if getattr(query, "ndim", 1) > 1 or any(map(pd.api.types.is_list_like, query := list(query))):
        raise InputError("A table must have labels: pass tmi_xr.from_table(table, state=...).")
    if not len(wanted := pd.Index(query).unique()):
        raise InputError("The query is empty. Pass a table, a model or some sample labels.")
    if ((positions := labels.get_indexer(wanted)) < 0).any():
        raise InputError(
            f"The model has no sample {name_some(wanted[positions < 0])}; its labels are "
            f"{name_some(labels, 3)}. To search by words, pass tmi_xr.from_texts([text])."
        )
    return positions
