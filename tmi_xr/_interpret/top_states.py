"""The states at the two ends of each component."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import compute, shared, task
from tmi_xr._blocks.table import row_slices
from tmi_xr._errors import InputError
from tmi_xr._interpret.ranked import coords_at, ranks, with_coords
from tmi_xr._model import Manifold
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.model import Model, as_model

_MOST_CELLS = 2**28  # over which q is averaged, in a second or two; past it, samples are drawn
_FEWEST_DRAWN = 10_000  # which give a mean to 1% of their spread
_DIMS = ("component", "end", "rank")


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
    most = max(_FEWEST_DRAWN, _MOST_CELLS // n_states)
    if len(intensive) > most:
        intensive = np.random.default_rng(0).choice(intensive, most, replace=False)
    held = shared(manifold)
    slices = row_slices(len(intensive), n_states, 2**26)
    sums = compute(task(Manifold.summed, held, intensive[rows]) for rows in slices)
    mean = np.sum(sums, axis=0) / len(intensive)
    return Loadings(model.family.centred(-model.extensive.values, mean), mean)


def top_states(obj: xr.Dataset | xr.DataArray, n: int) -> xr.Dataset:
    n, model = whole_number("n", n), as_model(obj)
    found = loadings(model)
    score = found.score
    order = np.stack([np.argsort(sign * score, kind="stable")[:, :n] for sign in (-1, 1)], axis=1)
    component = np.arange(len(score))[:, None, None]
    labels = model.extensive["state"].values[order]
    variables = {
        "state": (_DIMS, labels),
        "score": (_DIMS, score[component, order], {"long_name": "slope × √mean"}),
        "slope": (_DIMS, found.slope[component, order], {"long_name": "∂ ln q/∂λ"}),
        "mean": (_DIMS, found.mean[order], {"long_name": "q, averaged over the samples"}),
    }
    own = {
        "component": model.extensive["component"].values,
        "end": np.array(["high", "low"], dtype=object),
        "rank": ranks(order.shape[-1]),
    }
    carried = coords_at(model.extensive, "state", _DIMS, order)
    return with_coords(xr.Dataset(variables, own), carried, "state")
