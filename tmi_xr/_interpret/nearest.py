"""The samples of a model that are nearest to some others."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils import gen_batches

from tmi_xr._arrays import Array, Rows, row_dots
from tmi_xr._blocks.progress import compute_stepwise
from tmi_xr._blocks.scheduler import shared, task
from tmi_xr._embed.factored import model_features
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.transform import transform
from tmi_xr._interpret.index import SearchIndex
from tmi_xr._interpret.keywords import LEAST_MATCH, match_factors
from tmi_xr._interpret.ranked import coords_at, ranks, with_coords
from tmi_xr._samples.matching import check_same_manifold
from tmi_xr._samples.new import new_table
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.arguments import one_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over, kind_of
from tmi_xr._words.texts import Texts

_QUERIES_A_TASK = 256  # enough for a matrix product to run at full speed
_TILE_CELLS = 2**20  # of the table of scores, which so stays near the cache
_MATCH_WEIGHT = 2 / LEAST_MATCH  # so that having all of a query's words outweighs any cosine

Factors = tuple[Rows, Rows]
Query = xr.Dataset | xr.DataArray | Iterable[Hashable] | Hashable


def nearest(
    obj: xr.Dataset | xr.DataArray,
    query: Query,
    text: Texts | None,
    n: int,
    metric: str,
    data: xr.Dataset | xr.DataArray | None,
    kept: list[SearchIndex],
    progress: bool | None,
) -> xr.Dataset:
    """`kept` holds the index of the last search of this object, if there was one."""
    n, metric = whole_number("n", n), one_of("metric", metric, ("cosine", "skl"))
    if (query is None) == (text is None):
        raise InputError("Pass either a query, such as a table or some sample labels, or text=.")
    points = (model := as_model(obj)).listed_points()
    dim, counts = str(points.dims[0]), None
    if text is not None or _is_table(query):
        counts = new_table(model, query if text is None else text)  # type: ignore[arg-type]
        query = _placed(model, counts)
    if isinstance(query, xr.Dataset):
        check_same_manifold(as_model(query), model, "model")
        asked = as_model(query).listed_points()
        own = np.full(len(asked), -1)
    else:
        asked = points[own := _positions(points.indexes[dim], query)]
    if not (n := min(n, len(points) - int(own[0] >= 0))):
        raise InputError("The model has only this sample, so it has no neighbour.")
    words = None
    if data is not None:
        if metric != "cosine" or (counts is None and own[0] < 0):
            raise InputError("data= serves the cosine of texts, a table or labels. Leave it out.")
        data, labels = as_data(data), asked.get_index(asked.dims[0])
        counts = (data if counts is None else counts).reset_coords(drop=True)
        counts = counts.isel(sample=counts.indexes["sample"].get_indexer(labels))
        words = match_factors(model, points.indexes[dim], data, counts)

    if not kept or not kept[0].is_of(model, points.values):
        kept[:] = [SearchIndex(model, points.values, progress)]
    left, right = (kept[0].cosine if metric == "cosine" else kept[0].skl)(asked.values)
    places, scores = _searched(left, right, words, n, own, progress)

    dims = (str(asked.dims[0]), "rank")
    metadata = coords_over(asked, dims[0])
    result = xr.Dataset(
        {"neighbor": (dims, points[dim].values[places])},
        {dims[0]: metadata.pop(dims[0]), "rank": ranks(n)},
    )
    if metric == "cosine":
        cosine = np.column_stack([row_dots(left, right[column]) for column in places.T])
        result["similarity"] = (dims, cosine, {"long_name": "cosine"})
    if words:
        match = np.round((scores - cosine) / _MATCH_WEIGHT, 9) + 0  # no −0
        result["match"] = (dims, match, {"long_name": "BM25 of the query's words, from 0 to 1"})
    divergence = _divergences(model, asked.values, points.values, places)
    result["divergence"] = (dims, divergence, {"long_name": "symmetrised KL in nats"})
    if isinstance(query, xr.Dataset) and "unexplained" in query.data_vars:
        result["unexplained"] = query["unexplained"].variable.compute().set_dims(dims[0])
    theirs: dict[Hashable, xr.Variable] = {
        f"neighbor_{name}": c for name, c in coords_at(points, dim, dims, places).items()
    }
    return with_coords(with_coords(result, theirs, "neighbor"), metadata, dims[0])


def _searched(
    left: Array, right: Array, words: Factors | None, n: int, own: Array, progress: bool | None
) -> Iterator[Array]:
    held, held_words = shared(right), words and shared(words[1])
    parts = [
        task(
            _largest_products, left[rows], held, words and words[0][rows], held_words, n, own[rows]
        )
        for rows in gen_batches(len(own), _QUERIES_A_TASK)
    ]
    return map(np.concatenate, zip(*compute_stepwise(parts, progress, "nearest"), strict=True))


def _largest_products(
    queries: Array, points: Array, words: Rows | None, holders: Rows | None, n: int, own: Array
) -> tuple[Array, Array]:
    """Return the rows of each query's `n` largest products, but for row `own`, and the products."""
    height = max(n, _TILE_CELLS // len(queries))
    best, places = np.full((len(queries), n), -np.inf), np.zeros((len(queries), n), np.intp)
    for start in range(0, len(points), height):
        products = queries @ points[start : start + height].T
        if words is not None and holders is not None:
            products += _MATCH_WEIGHT * (words @ holders[start : start + height].T).toarray()
        inside = np.flatnonzero((own >= start) & (own < start + height))
        products[inside, own[inside] - start] = -np.inf
        columns = np.flatnonzero((products > best.min(axis=1, keepdims=True)).any(axis=0))
        best = np.hstack([best, products[:, columns]])
        places = np.hstack([places, np.broadcast_to(columns + start, (len(best), len(columns)))])
        kept = np.argpartition(-best, n - 1)[:, :n]
        best, places = np.take_along_axis(best, kept, 1), np.take_along_axis(places, kept, 1)
    order = np.lexsort((places, -best))
    return np.take_along_axis(places, order, 1), np.take_along_axis(best, order, 1)


def _divergences(model: Model, asked: Array, points: Array, places: Array) -> Array:
    """Return the sKL of each query and neighbour, from differences, which keep small ones exact."""
    rows, back = np.unique(places, return_inverse=True)
    features, queries = model_features(model, points[rows]), model_features(model, asked)
    steps = (features[column] - queries for column in back.reshape(places.shape).T)
    return np.column_stack([np.maximum(row_dots(*np.hsplit(step, 2)), 0) for step in steps])


def _is_table(query: Query) -> bool:
    if isinstance(query, xr.DataArray):
        return "state" in query.dims or query.ndim > 1
    return isinstance(query, xr.Dataset) and kind_of(query) != "model"


def _placed(model: Model, table: xr.DataArray) -> xr.Dataset:
    """Place queries, with short ones repeated up to the model's median depth.

    The prior would otherwise hold a few words near the mean, among the blandest samples. A
    dispersion would take repeats for a burst and discount them, so there a query is weighted up.
    """
    by_total = model.extensive.attrs.get("tmi_weights", "total") == "total"
    weighs = by_total and model.family.normalised and model.likelihood.dispersion
    known = table.isel(state=np.flatnonzero(table.indexes["state"].isin(model.states)))
    if known.size:  # or else transform says what is wrong
        totals = check_table(known).survey.totals
        if not totals.any():
            raise InputError(
                "The query is empty: it has no word, or other state, that the model knows. The "
                f"model has {name_some(model.states)}."
            )
        depth = 0 if model.depths is None else np.median(model.depths)
        if (times := np.maximum(1, depth // np.where(totals, totals, np.inf))).max() > 1:
            if weighs:
                weights = xr.DataArray(times * np.maximum(totals, 1), dims="sample")
                return transform(
                    model.dataset, table, weights.assign_coords(sample=table["sample"])
                )
            table = table.copy(data=(table.variable * xr.Variable("sample", times)).data)
    return transform(model.dataset, table, None)


def _positions(labels: pd.Index, query: Query) -> Array:
    query = query.values if isinstance(query, xr.DataArray) else query
    listed = list(query if pd.api.types.is_list_like(query) else np.ravel(query))  # type: ignore
    if getattr(query, "ndim", 1) > 1 or any(map(pd.api.types.is_list_like, listed)):
        raise InputError("A table must have labels: pass tmi_xr.from_table(table, state=...).")
    if not len(wanted := pd.Index(listed).unique()):
        raise InputError("The query is empty. Pass a table, a model or some sample labels.")
    if ((positions := labels.get_indexer(wanted)) < 0).any():
        raise InputError(
            f"The model has no sample {name_some(wanted[positions < 0])}; its labels are "
            f"{name_some(labels, 3)}. To search by words, pass text=."
        )
    return positions
