"""Lists of states: those at the two ends of each component, and those that go with others."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import compute, shared, task
from tmi_xr._blocks.table import row_slices
from tmi_xr._errors import InputError, name_some
from tmi_xr._interpret.directions import averaged, shuffled, usual_depth
from tmi_xr._model import GIBBS, Manifold
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.results import at_places, described, neighbours, ranks, with_coords
from tmi_xr._words.record import Counting
from tmi_xr._words.tokens import normalised

_MOST_CELLS = 2**28  # over which q is averaged, in a second or two; past it, samples are drawn
_FEWEST_DRAWN = 10_000  # which give a mean to 1% of their spread
_MOST_CORRELATIONS = 2**27  # which take 1 GB


class Loadings(NamedTuple):
    slope: Array  # (component, state): ∂ ln q/∂λ at the mean profile
    mean: Array  # (state,): q, averaged over the samples

    @property
    def score(self) -> Array:
        """Its squares add up to the diagonal of the Fisher metric at the mean profile."""
        return self.slope * np.sqrt(self.mean)


def loadings(model: Model) -> Loadings:
    points, manifold = model.own_factors()
    intensive, n_states = points.values.reshape(-1, points.shape[-1]), len(model.states)
    if not len(intensive):
        raise InputError("The model has no samples. Check the selection before this.")
    if len(intensive) > (most := max(_FEWEST_DRAWN, _MOST_CELLS // n_states)):
        intensive = np.random.default_rng(0).choice(intensive, most, replace=False)
    held, slices = shared(manifold), row_slices(len(intensive), n_states, _MOST_CELLS // 4)
    sums = compute(task(Manifold.summed, held, intensive[rows]) for rows in slices)
    mean = np.sum(sums, axis=0) / len(intensive)
    return Loadings(model.family.centred(-model.extensive.values, mean), mean)


def top_states(obj: xr.Dataset | xr.DataArray, n: int) -> xr.Dataset:
    n, model, dims = whole_number("n", n), as_model(obj), ("component", "end", "rank")
    found = loadings(model)
    order = np.argsort(np.stack([-found.score, found.score], axis=1), kind="stable")[..., :n]
    labels, coords = at_places(model.extensive.T, dims, order)
    variables = described(
        *dims,
        score=(np.take_along_axis(found.score[:, None], order, 2), "slope × √mean"),
        slope=(np.take_along_axis(found.slope[:, None], order, 2), "∂ ln q/∂λ"),
        mean=(found.mean[order], "q, averaged over the samples"),
    )
    axes = {
        "component": model.extensive["component"].values,
        "end": np.array(["high", "low"], dtype=object),
        "rank": ranks(order.shape[-1]),
    }
    return with_coords(xr.Dataset({"state": labels, **variables}, axes), coords, "state")


def similar_states(
    obj: xr.Dataset | xr.DataArray, state: Hashable | Iterable[Hashable], n: int
) -> xr.Dataset:
    model = replace(as_model(obj), family=GIBBS)
    states, points = model.states, model.listed_points().values
    n, wanted = min(whole_number("n", n), len(states) - 1), pd.Index(np.ravel(np.asarray(state)))
    if counting := Counting.of(model.extensive):
        wanted = wanted.map(lambda word: normalised(str(word), counting.lowercase))
    if ((columns := states.get_indexer(wanted := wanted.unique())) < 0).any() or wanted.empty:
        raise InputError(
            f"The model has no state {name_some(wanted[columns < 0])}; its states are "
            f"{name_some(states, 3)}. A word may have been left out by min_df or stop_words."
        )
    if len(columns) > (most := _MOST_CORRELATIONS // len(states)):
        raise InputError(f"Ask for {most:,} states at a time, or fewer.")
    drawn = averaged(points[shuffled(model, points)], model.manifold)
    found = _correlations(model.manifold, drawn, columns, usual_depth(model))
    found[np.arange(len(columns)), columns] = -np.inf
    places = np.argsort(-found, kind="stable")[:, :n]
    similarity = np.take_along_axis(found, places, 1), "correlation"
    source = model.extensive.T.assign_coords(state=model.extensive["state"].values)  # no attrs
    return neighbours(source[columns], source, places, similarity=similarity)


def _correlations(manifold: Manifold, points: Array, columns: Array, depth: float) -> Array:
    """Return the correlations of ln(1 + count) that samples of this depth would have.

    Counting noise is in the variances, or any two rare states of one topic would be near 1.
    """
    products, sums = np.zeros((len(columns), len(manifold.offset))), np.zeros((2, 1))
    for tile in manifold.tiles(points):
        logs = np.log1p(counts := depth * tile.values)
        squares = logs**2 + counts / (1 + counts) ** 2  # Poisson's variance, to first order
        products += logs[:, columns].T @ logs
        sums = sums + np.array([logs.sum(axis=0), squares.sum(axis=0)])
    mean, square = sums / len(points)
    spread = np.sqrt(square - mean**2)
    return (products / len(points) - np.outer(mean[columns], mean)) / spread / spread[columns, None]
