"""Topics: the directions in λ that many samples share, and the states that mark them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.progress import compute_stepwise
from tmi_xr._blocks.scheduler import added, compute, shared, task, tree
from tmi_xr._embed.moments import model_features
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._fit.transform import transform
from tmi_xr._interpret import clusters, directions
from tmi_xr._interpret.directions import standardising, vectors
from tmi_xr._model import GIBBS, Manifold
from tmi_xr._samples.new import TableOrTexts, new_table
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import Seed, seed_of, whole_number
from tmi_xr._schema.model import Model, as_model
from tmi_xr._schema.names import coords_over
from tmi_xr._schema.results import at_places, described, ranks, with_coords
from tmi_xr._words.counter import listed

Names = Sequence[str] | Mapping[int, str]
_MOST_TOPICS = 1_000  # since a sample's shares cost their square
_MOST_CLUSTERED, _SAMPLES_A_TOPIC = 20_000, 50  # k-means sees the larger number, in seconds
_SHARES_A_TASK = 2**14  # about a second's work
_MOVED = 0.5  # mean squared distance over variance: about 0 for the same samples, and 2 for others
_DEEPER = 3  # than the usual sample, at which words were more coherent in each corpus tried
_LEAST_SHARED = 0.1  # of a model's q, below which the topics of another are of other data
_DIMS = ("topic", "rank")
_OWN = (*_DIMS, "state", "score", "mean", "example", "share", "prevalence", "coherence", "name")


def topics(
    obj: xr.Dataset | xr.DataArray,
    n_topics: int | None = None,
    n_states: int = 10,
    data: TableOrTexts | None = None,
    rng: Seed = 0,
    progress: bool | None = False,
    like: xr.Dataset | None = None,
    names: Names | None = None,
) -> xr.Dataset:
    if n_topics is not None and whole_number("n_topics", n_topics, 2) > _MOST_TOPICS:
        raise InputError(f"n_topics can be {_MOST_TOPICS:,} at most, not {n_topics:,}.")
    # A topic is a matter of shares, whatever the family says of totals.
    model = replace(as_model(obj), family=GIBBS)
    table = None if data is None else new_table(model, data)
    points = model.listed_points()
    n_states = min(whole_number("n_states", n_states), len(model.states))
    most = max(_MOST_CLUSTERED, _SAMPLES_A_TOPIC * (n_topics or 0))
    drawn = points.values[rows := directions.shuffled(model, points.values, seed_of(rng))[:most]]
    cluster, affine = _clustered(model, drawn, n_topics, like, progress)
    found = _placing(model, clusters.means_of(drawn, cluster), affine)
    found = _with_shares(found, points, n_states, progress)

    # A topic that leads in no sample is described by its cluster.
    main, numbers = found["share"].values.argmax(axis=1)[rows], range(found.sizes["topic"])
    members = [drawn[(main if topic in main else cluster) == topic] for topic in numbers]
    sizes, absent = found["prevalence"].values, None
    if table is not None:
        placed, samples = transform(obj, table, None)["intensive"], check_table(table)
        found = _with_shares(found, placed, n_states, progress)
        if _are_among(points, placed, affine):
            absent = _absent(samples, model, found["share"])
    found = _with_states(found, model, members, n_states, absent)
    if table is not None:
        coherence = _coherence(samples, found["state"].values)
        found["coherence"] = ("topic", coherence, {"long_name": "NPMI of the listed states"})
    return _named(_numbered(found, sizes, like), names)


def _clustered(
    model: Model, drawn: Array, n_topics: int | None, like: xr.Dataset | None, progress: bool | None
) -> tuple[Array, Array]:
    """Return the topic of each of some λ, and the affine map after which λ gives shares.

    Clusters are found in ⟨Y⟩, where a blend of two topics lies between them. In λ, the states that
    a sample lacks count for too much. But λ is at hand for every sample, so it gives the shares.
    """
    profile = directions.mean_profile(model, drawn)
    of_intensive, of_means = directions.whitening(model, profile)
    means = np.hsplit(model_features(model, drawn, progress), 2)[1]
    means = vectors(means, standardising(means, of_means))
    affine = standardising(drawn, of_intensive)
    if like is None:
        return clusters.clustered(means, n_topics), affine
    earlier = vectors(_earlier_centres(as_model(_centres(like)), model, profile), affine)
    if not len(earlier) <= (n_topics := n_topics or len(earlier)) <= len(drawn):
        raise InputError(
            f"n_topics must lie between the {len(earlier):,} of like= and the model's "
            f"{len(drawn):,} different samples. To drop some, pass like=topics.drop_sel(...)."
        )
    nearest = clusters.assigned(vectors(drawn, affine), earlier)
    return clusters.extended(means, nearest, n_topics), affine


def _earlier_centres(old: Model, model: Model, profile: Array) -> Array:
    """Return the λ whose ln q is nearest to that of the topics' centres, which are `old`."""
    columns = old.states.get_indexer(model.states)
    if profile[both := columns >= 0].sum() < _LEAST_SHARED:
        raise InputError(
            "The topics of like= lack most of this model's states, such as "
            f"{name_some(model.states[~both])}. Pass topics of the model that it came from."
        )
    energy = old.manifold.energy(old.intensive.values)[:, columns[both]] - model.offset[both]
    basis = np.vstack([model.extensive.values[:, both], np.ones(both.sum())])
    weights = np.sqrt(profile[both])
    return np.linalg.lstsq((basis * weights).T, (energy * weights).T)[0][:-1].T


def _numbered(found: xr.Dataset, sizes: Array, like: xr.Dataset | None) -> xr.Dataset:
    """Give the first topics the numbers and names of `like`, and number the others by size."""
    kept = np.arange(0) if like is None else like["topic"].values
    others = np.argsort(-sizes[len(kept) :], kind="stable")
    numbers = np.append(kept, kept.max(initial=-1) + 1 + np.arange(len(others)))
    found = found.isel(topic=np.append(np.arange(len(kept)), len(kept) + others))
    found = found.assign_coords(topic=numbers)
    if like is None or "name" not in like.coords:
        return found
    return _named(found, like["name"].to_series().to_dict())


def _named(found: xr.Dataset, names: Names | None) -> xr.Dataset:
    """Add names, or replace some. A topic without one has the empty string."""
    if names is None:
        return found
    topics = found.indexes["topic"]
    if not isinstance(names, Mapping):
        if len(given := listed("names", names, "names")) != len(topics):
            raise InputError(
                f"There are {len(given):,} names for {len(topics):,} topics. To name some, pass a "
                "dict such as {0: 'sport'}."
            )
        return _named(found, dict(zip(topics.tolist(), map(str, given), strict=True)))
    if unknown := [number for number in names if number not in topics]:
        raise InputError(f"There is no topic {name_some(unknown)}, only {name_some(topics, 30)}.")
    old = found["name"].values if "name" in found.coords else [""] * len(topics)
    merged = [str(names.get(number, name)) for number, name in zip(topics, old, strict=True)]
    return found.assign_coords(name=("topic", np.array(merged, object)))


def transform_topics(
    found: xr.Dataset,
    data: TableOrTexts,
    weights: str | xr.DataArray | None,
    missing: xr.DataArray | str | None,
) -> xr.Dataset:
    """Return the topics with the shares of other samples."""
    model = _centres(found)
    placed = transform(model, new_table(as_model(model), data), weights, missing)
    scalars = [name for name, coord in found.coords.items() if not coord.ndim]
    found = found.drop_vars(["coherence", *scalars], errors="ignore")
    return _with_shares(found, placed["intensive"], found.sizes.get("rank", 1), False)


def _centres(found: xr.Dataset) -> xr.Dataset:
    """Return the model that `_placing` put among the topics, with a sample for each."""
    if "tmi_extensive" not in getattr(found, "data_vars", ()) or "topic" not in found.dims:
        raise InputError(
            "These topics lack the model that places new samples: they are a part of a result, or "
            "from release 0.1. Find them again with model.tmi.topics(n_topics)."
        )
    own = found[[name for name in found if str(name).startswith("tmi_")]]
    own = own.drop_vars([n for n, c in own.coords.items() if n == "name" or not c.ndim])
    names = {name: str(name).removeprefix("tmi_") for name in {*own.variables, *own.dims}}
    return own.rename(names | {"topic": "sample"})


def _are_among(points: xr.DataArray, placed: xr.DataArray, affine: Array) -> bool:
    """Whether the model's samples were placed again. Labels may be mere positions, so λ decides."""
    rows = placed.indexes["sample"].get_indexer(points.get_index(points.dims[0]))
    own, again = (vectors(each, affine) for each in (points.values, placed.values[rows]))
    return bool(rows.min() >= 0 and np.mean((own - again) ** 2) < _MOVED * own.var(axis=0).mean())


def _absent(data: Samples, model: Model, share: xr.DataArray) -> Array:
    """Return whether each of the model's states is in none of the samples of each topic."""
    own = data.take(data.labels.get_indexer(share.indexes["sample"]))  # some may have no share
    topic, n_topics = share.values.argmax(axis=1), share.sizes["topic"]
    parts = [own.tasks([b], clusters.occurrence, topic[b.rows], n_topics)[0] for b in own.blocks()]
    columns = own.states.get_indexer(model.states)
    return (compute([tree(added, parts)])[0][:, columns] == 0) & (columns >= 0)


def _with_states(
    found: xr.Dataset, model: Model, members: list[Array], n_states: int, absent: Array | None
) -> xr.Dataset:
    """Add the states that mark each topic, from its members' λ.

    The log of the counts keeps a state that is rife in a few samples from outranking one in many.
    """
    held, depth = shared(model.manifold), _DEEPER * directions.usual_depth(model)
    some = (directions.averaged(each, model.manifold, len(members)) for each in members)
    profiles, logs = np.stack(compute(task(_profiles, held, each, depth) for each in some), axis=1)
    score = np.sqrt(logs) * np.log(logs / np.average(logs, 0, list(map(len, members))))
    if absent is not None:
        score[absent] = -np.inf
    top = np.argsort(-score, kind="stable")[:, :n_states]
    labels, coords = at_places(model.extensive.T, _DIMS, top)
    variables = described(
        *_DIMS,
        score=(np.take_along_axis(score, top, 1), "how strongly the state marks the topic"),
        mean=(np.take_along_axis(profiles, top, 1), "q, averaged over the topic's samples"),
    )
    return with_coords(found.assign({"state": labels, **variables}), coords, "state", *_OWN)


def _profiles(manifold: Manifold, points: Array, depth: float) -> Array:
    """Return the means of q and of ln(1 + depth·q)."""
    tiles = (tile.values for tile in manifold.tiles(points))
    sums = sum(np.array([q.sum(axis=0), np.log1p(depth * q).sum(axis=0)]) for q in tiles)
    return np.asarray(sums) / len(points)


def _placing(model: Model, centres: Array, affine: Array) -> xr.Dataset:
    """Return a model of the topics' centres, whose names have a prefix that sets them apart."""
    own = model.at(xr.DataArray(centres, dims=("topic", "component")))
    own = own.drop_vars(set(coords_over(own, "state")) - {"state"})
    own["affine"] = (("affine_row", "affine_column"), affine)
    return own.rename({name: f"tmi_{name}" for name in {*own.variables, *own.dims} - {"topic"}})


def _with_shares(
    found: xr.Dataset, points: xr.DataArray, n_examples: int, progress: bool | None
) -> xr.Dataset:
    """Return the topics with the shares, examples and coords of these λ, in place of any others."""
    affine, dim = found["tmi_affine"].values, str(points.dims[0])
    centres, own = vectors(found["tmi_intensive"].values, affine), vectors(points.values, affine)
    blocks, held = np.array_split(own, 1 + len(own) // _SHARES_A_TASK), shared(centres)
    parts = [task(clusters.shares, block, held) for block in blocks]
    share = np.concatenate(compute_stepwise(parts, progress, "topics"))
    if "share" in found:
        found = found.drop_dims(set(found["share"].dims) - {"topic"})
        found = found.drop_vars([n for n, v in found.variables.items() if "tmi_example" in v.attrs])
    metadata = coords_over(points, dim)
    places = clusters.typical(own, centres, share.argmax(axis=1), points[dim].values, n_examples)
    labels, theirs = at_places(points, _DIMS, places, "example_")
    rank = found.indexes.get("rank", ranks(n_examples))
    found = found.assign_coords({dim: metadata.pop(dim), "rank": rank}).assign(
        share=((dim, "topic"), share, {"long_name": "share of the topic"}),
        prevalence=("topic", share.mean(axis=0), {"long_name": "mean share"}),
        example=(_DIMS, labels.data, {"long_name": "most typical samples"}),
    )
    for coord in theirs.values():
        coord.attrs = {"tmi_example": 1}  # so that other samples' can take their place
    return with_coords(with_coords(found, metadata, dim, *_OWN), theirs, "example")


def _coherence(data: Samples, labels: Array) -> Array:
    columns = data.states.get_indexer(labels.ravel())
    if len(lacking := pd.unique(labels.ravel()[columns < 0])):
        warn(f"The data lack {name_some(lacking)}, which lowers the coherence of their topics.")
    parts = data.tasks(data.blocks(), clusters.cooccurrence, shared(columns.reshape(labels.shape)))
    return clusters.npmi(compute([tree(added, parts)])[0] / len(data))
