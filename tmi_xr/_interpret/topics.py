"""Topics: the directions in λ that many samples share, and the states that mark them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import added, compute, shared, task, tree
from tmi_xr._blocks.stepwise import compute_stepwise
from tmi_xr._blocks.table import row_slices
from tmi_xr._embed.factored import model_features
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._interpret import clusters as kernel
from tmi_xr._interpret.ranked import coords_at, ranks, with_coords
from tmi_xr._model import Manifold
from tmi_xr._model.gibbs import GIBBS
from tmi_xr._samples.matching import shared_columns
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import seed_of, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import coords_over

_MOST_TOPICS = 1_000
_FEWEST_GROUPED, _MOST_GROUPED = 8_000, 20_000  # samples that k-means sees
_MOST_CELLS, _FEWEST_AVERAGED = 2**27, 300  # over which q is averaged, in all and for one topic
_SHARE_COST = 2**12  # of one sample, in cells
_DIMS = ("topic", "rank")


def topics(
    obj: xr.Dataset | xr.DataArray,
    n_topics: int,
    n_states: int = 10,
    data: Any = None,
    rng: Any = 0,
    progress: bool | None = False,
) -> xr.Dataset:
    n_topics, n_states = whole_number("n_topics", n_topics, 2), whole_number("n_states", n_states)
    if n_topics > _MOST_TOPICS:
        raise InputError(f"n_topics can be {_MOST_TOPICS:,} at most, not {n_topics:,}.")
    model, seed = as_model(obj), seed_of(rng, 2**32)
    points = model.listed_points()
    if data is not None:
        data = check_table(as_data(data))
        shared_columns(data, model.states, "model")
    # A topic is a matter of shares, whatever the family says of totals.
    model, intensive = replace(model, family=GIBBS), points.values
    most = max(_FEWEST_GROUPED, min(_MOST_GROUPED, 2 * _MOST_CELLS // len(model.states)))
    drawn = np.random.default_rng(seed).permutation(len(intensive))[: max(most, 50 * n_topics)]
    [profile] = _mean_profiles(model.manifold, [intensive[drawn[: 4 * _FEWEST_AVERAGED]]])
    for_intensive, for_means = kernel.fisher_axes(model.extensive.values, profile)
    # Groups are found in ⟨Y⟩, where a blend of two topics lies between them. In λ, the states
    # that a sample lacks count for too much. But λ is at hand for every sample, so it gives shares.
    means = np.hsplit(model_features(model, intensive[drawn], progress), 2)[1]
    vectors = kernel.lifted((means - means.mean(axis=0)) @ for_means)
    members = [drawn[rows] for rows in _members(vectors, n_topics, seed)]

    vectors = kernel.lifted((intensive - intensive[drawn].mean(axis=0)) @ for_intensive)
    centres = shared(np.array([vectors[rows].mean(axis=0) for rows in members]))
    slices = row_slices(len(vectors), _SHARE_COST, 2**26)
    parts = [task(kernel.shares, vectors[rows], centres) for rows in slices]
    share = np.concatenate(compute_stepwise(parts, progress, "topics"))
    order = np.argsort(-share.mean(axis=0), kind="stable")
    share, members = share[:, order], [members[topic] for topic in order]

    profiles = _mean_profiles(model.manifold, [intensive[rows] for rows in members])
    overall = np.average(profiles, axis=0, weights=[len(rows) for rows in members])
    score = np.sqrt(profiles) * np.log(profiles / overall)
    top = np.argsort(-score, kind="stable")[:, :n_states]
    score, mean = (np.take_along_axis(each, top, 1) for each in (score, profiles))
    dim = str(points.dims[0])
    result = xr.Dataset(
        {
            "state": (_DIMS, model.extensive["state"].values[top]),
            "score": (_DIMS, score, {"long_name": "√mean × ln(mean/overall mean)"}),
            "mean": (_DIMS, mean, {"long_name": "q, averaged over the topic's samples"}),
            "share": ((dim, "topic"), share, {"long_name": "share of the topic"}),
            "prevalence": ("topic", share.mean(axis=0), {"long_name": "mean share"}),
        },
        {"topic": np.arange(n_topics), "rank": ranks(top.shape[1]), dim: points[dim].values},
    )
    if data is not None:
        coherence = _coherence(data, result["state"].values)
        result["coherence"] = ("topic", coherence, {"long_name": "NPMI of the listed states"})
    metadata = {name: coord for name, coord in coords_over(points, dim).items() if name != dim}
    result = with_coords(result, coords_at(model.extensive, "state", _DIMS, top), "state")
    return with_coords(result, metadata, dim)


def _members(vectors: Array, n_topics: int, seed: int) -> list[Array]:
    if (distinct := len(np.unique(vectors.round(6), axis=0))) < n_topics:
        raise InputError(
            f"The model has only {distinct:,} different sample(s), which cannot make {n_topics:,} "
            "topics. Lower n_topics."
        )
    found = kernel.grouped(vectors, n_topics, seed)
    return [np.flatnonzero(found == topic) for topic in range(n_topics)]


def _mean_profiles(manifold: Manifold, groups: list[Array]) -> Array:
    """Return the mean q of each group of points, which are in random order."""
    most = max(_FEWEST_AVERAGED, _MOST_CELLS // (len(groups) * len(manifold.offset)))
    held = shared(manifold)
    sums = np.array(compute(task(Manifold.summed, held, each[:most]) for each in groups))
    return sums / sums.sum(axis=1, keepdims=True)


def _coherence(data: Samples, labels: Array) -> Array:
    listed = pd.Index(labels.ravel())
    columns = data.states.get_indexer(listed)
    if len(lacking := listed[columns < 0].unique()):
        warn(f"The data lack {name_some(lacking)}, which lowers the coherence of their topics.")
    parts = data.tasks(data.blocks(), kernel.together, shared(columns.reshape(labels.shape)))
    return kernel.npmi(compute([tree(added, parts)])[0] / len(data))
