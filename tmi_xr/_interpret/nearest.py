"""The samples of a model that are nearest to some others, by their directions and their words."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from tmi_xr._arrays import Array, Rows, at_entries, row_dots
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.progress import compute_stepwise
from tmi_xr._blocks.scheduler import compute, shared, task
from tmi_xr._blocks.table import row_slices
from tmi_xr._embed.moments import model_features
from tmi_xr._errors import InputError, name_some
from tmi_xr._fit.transform import transform
from tmi_xr._interpret.directions import mean_profile, shuffled, standardising, vectors
from tmi_xr._model import GIBBS, Manifold
from tmi_xr._samples.matching import check_same_manifold
from tmi_xr._samples.new import new_table
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import one_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import kind_of
from tmi_xr._schema.results import neighbours
from tmi_xr._words.texts import Texts

# The depth in ln(1 + depth·q): rarer states count by their shares, and others by their logs. It is
# lower where there are few states, or all of them would be common.
_DEPTH, _DEPTH_A_STATE = 1000, 3
_MOST_STATES = 2**12  # the commonest. The others are too rare to move ln(1 + depth·q)
_MOST_DRAWN = 2000  # samples, from which the principal axes are found in a fraction of a second
_FEWEST_AXES = 32  # a few components make a curved surface, which needs more axes than it has
_CELLS_A_TASK = 2**25  # under a second's work
_QUERIES_A_TASK = 256  # enough for a matrix product to run at full speed
_TILE_CELLS = 2**20  # of the table of scores, which so stays near the cache
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75  # BM25's usual k₁ and b
_LEAST_MATCH = 0.5  # of a word that occurs at all, however long the text, as in BM25+
_MATCH_WEIGHT = 2 / _LEAST_MATCH  # so that having all of a query's words outweighs any cosine

Query = xr.Dataset | xr.DataArray | Iterable[Hashable] | Hashable


def nearest(
    obj: xr.Dataset | xr.DataArray,
    query: Query,
    text: Texts | None,
    n: int,
    metric: str,
    data: xr.Dataset | xr.DataArray | None,
    kept: "list[SearchIndex]",
    progress: bool | None,
) -> xr.Dataset:
    """`kept` holds the index of the last search of this object, if there was one."""
    n, metric = whole_number("n", n), one_of("metric", metric, ("cosine", "skl"))
    if (query is None) == (text is None):
        raise InputError("Pass either a query, such as a table or some sample labels, or text=.")
    points, counts = (model := as_model(obj)).listed_points(), None
    labels = points.get_index(points.dims[0])
    if text is not None or _is_table(query):
        counts = new_table(model, query if text is None else text)  # type: ignore[arg-type]
        query = _placed(model, counts)
    if isinstance(query, xr.Dataset):
        check_same_manifold(as_model(query), model, "model")
        asked = as_model(query).listed_points()
        own = np.full(len(asked), -1)
    else:
        asked = points[own := _positions(labels, query)]
    if not (n := min(n, len(points) - int(own[0] >= 0))):
        raise InputError("The model has only this sample, so it has no neighbour.")
    words, holders = sparse.csr_array((len(asked), 0)), sparse.csr_array((len(points), 0))
    if data is not None:
        if metric != "cosine" or (counts is None and own[0] < 0):
            raise InputError("data= serves the cosine of texts, a table or labels. Leave it out.")
        counts = (as_data(data) if counts is None else counts).reset_coords(drop=True)
        counts = counts[counts.indexes["sample"].get_indexer(asked.get_index(asked.dims[0]))]
        words, holders = _match_factors(model, labels, as_data(data), counts)

    if not kept or not kept[0].is_of(model, points.values):
        kept[:] = [SearchIndex(model, points.values, progress)]
    left, right = (kept[0].cosine if metric == "cosine" else kept[0].skl)(asked.values)
    held, batches = (shared(right), shared(holders)), gen_batches(len(own), _QUERIES_A_TASK)
    parts = [task(_best, *held, left[rows], words[rows], own[rows], n) for rows in batches]
    places, found = np.concatenate(compute_stepwise(parts, progress, "nearest")), {}
    if metric == "cosine":
        cosine = np.column_stack([row_dots(left, right[column]) for column in places.T])
        found["similarity"] = cosine, "cosine"
    if data is not None:
        match = np.column_stack([(words * holders[column]).sum(axis=1) for column in places.T])
        found["match"] = match, "BM25 of the query's words, from 0 to 1"
    divergence = _divergences(model, asked.values, points.values, places), "symmetrised KL in nats"
    result = neighbours(asked, points, places, **found, divergence=divergence)
    if isinstance(query, xr.Dataset) and "unexplained" in query.data_vars:
        result["unexplained"] = query["unexplained"].variable.compute().set_dims(asked.dims[:1])
    return result


def _best(points: Array, holders: Rows, queries: Array, words: Rows, own: Array, n: int) -> Array:
    """Return the rows of each query's `n` largest products with the points, but for row `own`."""
    height = max(n, _TILE_CELLS // len(queries))
    best, places = np.full((len(queries), n), -np.inf), np.zeros((len(queries), n), np.intp)
    for start in range(0, len(points), height):
        products = queries @ points[start : start + height].T
        if words.nnz:
            products += _MATCH_WEIGHT * (words @ holders[start : start + height].T).toarray()
        inside = np.flatnonzero((own >= start) & (own < start + height))
        products[inside, own[inside] - start] = -np.inf
        columns = np.flatnonzero((products > best.min(axis=1, keepdims=True)).any(axis=0))
        best = np.hstack([best, products[:, columns]])
        places = np.hstack([places, np.broadcast_to(columns + start, (len(best), len(columns)))])
        kept = np.argpartition(-best, n - 1)[:, :n]
        best, places = np.take_along_axis(best, kept, 1), np.take_along_axis(places, kept, 1)
    return np.take_along_axis(places, np.lexsort((places, -best)), 1)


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
                weights = xr.DataArray(times * np.maximum(totals, 1), [table["sample"]])
                return transform(model.dataset, table, weights)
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


class SearchIndex:
    """A model's samples as rows whose products with those of queries rank them."""

    def __init__(self, model: Model, points: Array, progress: bool | None) -> None:
        self._model, self._progress = model, progress
        # Copies, since a Dataset's arrays can be changed in place.
        self._points, self._rows = points.copy(), model.manifold.rows.copy()

    def is_of(self, model: Model, points: Array) -> bool:
        same = np.array_equal(self._points, points) and self._model.family == model.family
        return same and np.array_equal(self._rows, model.manifold.rows)

    def cosine(self, asked: Array) -> tuple[Array, Array]:
        """The products are the cosines of ln(1 + depth·q), from its mean on its principal axes."""
        manifold, axes, affine, points = self._directions
        return normalize(vectors(_projected(manifold, asked, axes), affine)), points

    def skl(self, asked: Array) -> tuple[Array, Array]:
        """The products are −sKL = Δλ·Δ⟨Y⟩, less a term that is the query's alone."""
        left = np.roll(model_features(self._model, asked), asked.shape[1], axis=1)
        return np.column_stack([left, np.ones(len(left))]), self._means

    @cached_property
    def _means(self) -> Array:
        features = model_features(self._model, self._points, self._progress)
        return np.column_stack([features, -row_dots(*np.hsplit(features, 2))])

    @cached_property
    def _directions(self) -> tuple[Manifold, Array, Array, Array]:
        model = replace(self._model, family=GIBBS)  # a direction is a matter of shares
        drawn = self._points[shuffled(model, self._points)[:_MOST_DRAWN]]
        kept = np.sort(np.argsort(-mean_profile(model, drawn), kind="stable")[:_MOST_STATES])
        manifold = Manifold(model.extensive.values[:, kept], model.offset[kept], GIBBS)
        logs = _logs(manifold.values(drawn))
        n_axes = max(_FEWEST_AXES, 2 * drawn.shape[1])
        axes = randomized_svd(logs - logs.mean(axis=0), n_axes, n_iter=2, random_state=0)[2].T
        points = _projected(manifold, self._points, axes, self._progress)
        affine = standardising(points, np.eye(axes.shape[1]))
        return manifold, axes, affine, normalize(vectors(points, affine))


def _projected(
    manifold: Manifold, points: Array, axes: Array, progress: bool | None = False
) -> Array:
    held = shared(manifold), shared(axes)
    slices = row_slices(len(points), len(axes), _CELLS_A_TASK)
    parts = [task(_block_projected, *held, points[rows]) for rows in slices]
    return np.concatenate(compute_stepwise(parts, progress, "indexing"))


def _block_projected(manifold: Manifold, axes: Array, points: Array) -> Array:
    return np.vstack([_logs(tile.values) @ axes for tile in manifold.tiles(points)])


def _logs(q: Array) -> Array:
    return np.log1p(min(_DEPTH, _DEPTH_A_STATE * q.shape[1]) * q)


def _match_factors(
    model: Model, labels: pd.Index, data: xr.DataArray, queries: xr.DataArray
) -> tuple[Rows, Rows]:
    """Return rows for the queries and for the samples with these labels, whose product is BM25.

    It is scaled to lie between 0, for none of a query's words, and 1.
    """
    table, asked = check_table(data), check_table(queries)
    if ((rows := table.labels.get_indexer(labels)) < 0).any():
        raise InputError(
            f"data= lacks some of the model's samples: {name_some(labels[rows < 0])}. Pass the "
            "table that was fitted."
        )
    lengths = table.survey.totals[rows]
    if model.depths is not None and (short := lengths < 0.999 * model.depths.ravel()).any():
        raise InputError(
            f"data= has fewer counts than were fitted for {name_some(labels[short])}, so these are "
            "other samples. Pass the table that was fitted."
        )
    used = asked.states[asked.survey.column_sums[1] > 0].intersection(table.states)
    counts = _columns(table, used)[rows]
    holders = np.bincount(counts.indices, minlength=len(used))
    rarity = np.log1p((len(rows) - holders + 0.5) / (holders + 0.5)) * (holders > 0)
    half = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / lengths.mean())
    counts.data /= counts.data + at_entries(counts, half)
    counts.data = _LEAST_MATCH + (1 - _LEAST_MATCH) * counts.data
    weights = sparse.csr_array((_columns(asked, used) > 0) * rarity)
    return sparse.csr_array(normalize(weights, "l1")) if len(used) else weights, counts


def _columns(table: Samples, states: pd.Index) -> Rows:
    parts = table.tasks(table.blocks(), _taken, shared(table.states.get_indexer(states)))
    (counts := sparse.vstack(compute(parts), format="csr", dtype=np.float64)).eliminate_zeros()
    return counts


def _taken(rows: Rows, reading: Reading, columns: Array) -> Rows:
    return sparse.csr_array(rows[:, columns])
