"""Topics: the directions in λ that many samples share, and the states that mark them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import added, compute, shared, task, tree
from tmi_xr._blocks.stepwise import compute_stepwise
from tmi_xr._embed.factored import model_features
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._fit.transform import transform
from tmi_xr._interpret import clusters
from tmi_xr._interpret.directions import mean_profiles, shuffled, standardising, vectors, whitening
from tmi_xr._interpret.ranked import coords_at, ranks, with_coords
from tmi_xr._model import GIBBS
from tmi_xr._samples.new import TableOrTexts, new_table
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import seed_of, whole_number
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over

_MOST_TOPICS = 1_000  # since a sample's shares cost their square
_MOST_CLUSTERED, _SAMPLES_A_TOPIC = 20_000, 50  # k-means sees the larger number, in seconds
_SHARES_A_TASK = 2**14  # about a second's work
_DIMS, _ADDED_LATER = ("topic", "rank"), ("share", "prevalence", "coherence")


def topics(
    obj: xr.Dataset | xr.DataArray,
    n_topics: int,
    n_states: int = 10,
    data: TableOrTexts | None = None,
    rng: int | np.random.Generator | None = 0,
    progress: bool | None = False,
) -> xr.Dataset:
    n_topics, n_states = whole_number("n_topics", n_topics, 2), whole_number("n_states", n_states)
    if n_topics > _MOST_TOPICS:
        raise InputError(f"n_topics can be {_MOST_TOPICS:,} at most, not {n_topics:,}.")
    # A topic is a matter of shares, whatever the family says of totals.
    model = replace(as_model(obj), family=GIBBS)
    table = None if data is None else new_table(model, data)
    points = model.listed_points()
    most = max(_MOST_CLUSTERED, _SAMPLES_A_TOPIC * n_topics)
    drawn = points.values[shuffled(model, points.values, seed_of(rng))[:most]]
    # Clusters are found in ⟨Y⟩, where a blend of two topics lies between them. In λ, the states
    # that a sample lacks count for too much. But λ is at hand for every sample, so it gives shares.
    of_intensive, of_means = whitening(model, drawn)
    means = np.hsplit(model_features(model, drawn, progress), 2)[1]
    topic = clusters.clustered(vectors(means, standardising(means, of_means)), n_topics)
    members = [drawn[topic == each] for each in range(n_topics)]

    centres = np.array([each.mean(axis=0) for each in members])
    placing = _placing(model, centres, standardising(drawn, of_intensive))
    found = _with_shares(_listed(model, members, n_states).merge(placing), points, progress)
    found = found.sortby(-found["prevalence"]).assign_coords(topic=np.arange(n_topics))
    if table is None:
        return found
    found = _with_shares(found, transform(obj, table, None)["intensive"], progress)
    coherence = _coherence(check_table(table), found["state"].values)
    return found.assign(coherence=("topic", coherence, {"long_name": "NPMI of the listed states"}))


def transform_topics(
    found: xr.Dataset,
    data: TableOrTexts,
    weights: str | xr.DataArray | None,
    missing: xr.DataArray | str | None,
) -> xr.Dataset:
    """Return the topics with the shares of other samples."""
    if "tmi_extensive" not in found or "topic" not in found.dims:
        raise InputError(
            "These topics lack the model that places new samples: they are a part of a result, or "
            "from release 0.1. Find them again with model.tmi.topics(n_topics)."
        )
    found = found.drop_vars([name for name, coord in found.coords.items() if not coord.ndim])
    own = found[[name for name in found if str(name).startswith("tmi_")]]
    names = {name: str(name).removeprefix("tmi_") for name in {*own.variables, *own.dims}}
    model = own.rename(names | {"topic": "sample"})
    placed = transform(model, new_table(as_model(model), data), weights, missing)
    return _with_shares(found.drop_vars("coherence", errors="ignore"), placed["intensive"], False)


def _listed(model: Model, members: list[Array], n_states: int) -> xr.Dataset:
    """Return the states that mark each topic, from its members' λ."""
    profiles = mean_profiles(model.manifold, members)
    overall = np.average(profiles, axis=0, weights=list(map(len, members)))
    score = np.sqrt(profiles) * np.log(profiles / overall)
    top = np.argsort(-score, kind="stable")[:, :n_states]
    score, mean = (np.take_along_axis(each, top, 1) for each in (score, profiles))
    variables = {
        "state": (_DIMS, model.extensive["state"].values[top]),
        "score": (_DIMS, score, {"long_name": "√mean × ln(mean/overall mean)"}),
        "mean": (_DIMS, mean, {"long_name": "q, averaged over the topic's samples"}),
    }
    listed = xr.Dataset(variables, {"topic": np.arange(len(top)), "rank": ranks(top.shape[1])})
    return with_coords(
        listed, coords_at(model.extensive, "state", _DIMS, top), "state", *_ADDED_LATER
    )


def _placing(model: Model, centres: Array, affine: Array) -> xr.Dataset:
    """Return a model of the topics' centres, whose names have a prefix that sets them apart."""
    own = model.at(xr.DataArray(centres, dims=("topic", "component")))
    own = own.drop_vars(set(coords_over(own, "state")) - {"state"})
    own["affine"] = (("affine_row", "affine_column"), affine)
    return own.rename({name: f"tmi_{name}" for name in {*own.variables, *own.dims} - {"topic"}})


def _with_shares(found: xr.Dataset, points: xr.DataArray, progress: bool | None) -> xr.Dataset:
    """Return the topics with the shares and coords of these λ, in place of any others."""
    affine, dim = found["tmi_affine"].values, str(points.dims[0])
    centres = shared(vectors(found["tmi_intensive"].values, affine))
    blocks = np.array_split(vectors(points.values, affine), 1 + len(points) // _SHARES_A_TASK)
    parts = [task(clusters.shares, block, centres) for block in blocks]
    share = np.concatenate(compute_stepwise(parts, progress, "topics"))
    if "share" in found:
        found = found.drop_dims(set(found["share"].dims) - {"topic"})
    metadata = coords_over(points, dim)
    found = found.assign_coords({dim: metadata.pop(dim)}).assign(
        share=((dim, "topic"), share, {"long_name": "share of the topic"}),
        prevalence=("topic", share.mean(axis=0), {"long_name": "mean share"}),
    )
    return with_coords(found, metadata, dim, *_ADDED_LATER)


def _coherence(data: Samples, labels: Array) -> Array:
    listed = pd.Index(labels.ravel())
    columns = data.states.get_indexer(listed)
    if len(lacking := listed[columns < 0].unique()):
        warn(f"The data lack {name_some(lacking)}, which lowers the coherence of their topics.")
    parts = data.tasks(data.blocks(), clusters.cooccurrence, shared(columns.reshape(labels.shape)))
    return clusters.npmi(compute([tree(added, parts)])[0] / len(data))
