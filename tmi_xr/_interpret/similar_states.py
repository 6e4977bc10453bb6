"""The states that rise and fall with others."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._interpret.directions import averaged, shuffled, usual_depth
from tmi_xr._interpret.ranked import coords_at, ranks, with_coords
from tmi_xr._model import GIBBS, Manifold
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import coords_over
from tmi_xr._words.record import Counting
from tmi_xr._words.tokens import normalised

_DIMS = ("state", "rank")
_MOST_CELLS = 2**27  # of the table of correlations, which takes 1 GB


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
    if len(columns) * len(states) > _MOST_CELLS:
        raise InputError(f"Ask for {_MOST_CELLS // len(states):,} states at a time, or fewer.")
    drawn = averaged(points[shuffled(model, points)], model.manifold)
    found = _correlations(model.manifold, drawn, columns, usual_depth(model))
    found[np.arange(len(columns)), columns] = -np.inf
    places = np.argsort(-found, kind="stable")[:, :n]
    own = coords_over(model.extensive.isel(state=columns), "state")
    variables = {
        "neighbor": (_DIMS, model.extensive["state"].values[places]),
        "similarity": (_DIMS, np.take_along_axis(found, places, 1), {"long_name": "correlation"}),
    }
    result = xr.Dataset(variables, {"state": own.pop("state").values, "rank": ranks(n)})
    theirs = coords_at(model.extensive, "state", _DIMS, places)
    result = with_coords(result, {f"neighbor_{name}": c for name, c in theirs.items()}, "neighbor")
    return with_coords(result, own, "state")


def _correlations(manifold: Manifold, points: Array, columns: Array, depth: float) -> Array:
    """Return the correlations of ln(1 + count) that samples of this depth would have.

    Counting noise is in the variances, or any two rare states of one topic would be near 1.
    """
    products, sums = np.zeros((len(columns), len(manifold.offset))), np.zeros((2, 1))
    for tile in manifold.tiles(points):
        logs = np.log1p(counts := depth * tile.factor[:, None] * tile.cells)
        squares = logs**2 + counts / (1 + counts) ** 2  # Poisson's variance, to first order
        products += logs[:, columns].T @ logs
        sums = sums + np.array([logs.sum(axis=0), squares.sum(axis=0)])
    mean, square = sums / len(points)
    spread = np.sqrt(square - mean**2)
    return (products / len(points) - np.outer(mean[columns], mean)) / spread / spread[columns, None]
