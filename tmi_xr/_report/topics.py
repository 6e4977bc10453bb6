"""The topics of a report: what marks each, where it is common, and whether it can be trusted."""

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import compute
from tmi_xr._errors import InputError, name_some
from tmi_xr._interpret.clusters import occurrence
from tmi_xr._interpret.topics import topics
from tmi_xr._plot.text import MISSING, state_names, topic_name
from tmi_xr._report.explore import drawn_at_random
from tmi_xr._report.menu import Coloring, distinct_colors
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.model import Model

_N_STATES, _N_EXAMPLES, _N_IN_NAME = 10, 4, 3  # which fill a card, and its heading
_N_SHARES = 3  # the largest of a sample's, which hold nearly all of it
_FEWEST_SAMPLES = 8  # for topics: two of four samples each
_MOST_IN_HALF = 5000  # samples, which are clustered in a second or two
_SAME_TOPIC = 0.5  # the Jaccard index above which two clusters have most of their samples in common
_FEWEST_IN_CLASS = 5  # samples, below which a mean share is mostly chance


def topics_of(model: Model, given: int | xr.Dataset | None) -> xr.Dataset | None:
    """Return the given topics, or so many of them, or as many as the samples suggest."""
    if isinstance(given, xr.Dataset):
        return given.sel(sample=model.intensive["sample"].values)
    if given is None and len(np.unique(model.intensive.values.round(6), axis=0)) < _FEWEST_SAMPLES:
        return None
    return topics(model.dataset, given, _N_STATES)


def only_states_held(found: xr.Dataset, table: xr.DataArray) -> xr.Dataset:
    """Give no score to a listed state that none of its topic's samples has."""
    listed = found["state"].transpose("topic", "rank")
    columns, states = pd.factorize(listed.values.ravel())
    samples, main = check_table(table.sel(state=states)), found["share"].argmax("topic").values
    parts = [samples.tasks([b], occurrence, main[b.rows], len(listed))[0] for b in samples.blocks()]
    counts = np.take_along_axis(np.sum(compute(parts), axis=0), columns.reshape(listed.shape), 1)
    return found.assign(score=found["score"].where(listed.copy(data=counts).variable > 0, 0))


def checked_examples(model: Model, given: xr.Dataset) -> Array:
    """Check that these are the model's topics, and return the positions of their examples."""
    if not {"share", "example"} <= set(given) or not {"sample", "topic"} <= set(given.dims):
        raise InputError(
            "topics= takes a number, or the whole result of model.tmi.topics(), with its 'share' "
            "and 'example'. Find topics from an earlier release again."
        )
    labels = model.intensive.indexes["sample"]
    if len(lacking := labels[~labels.isin(given.indexes["sample"])]):
        raise InputError(
            f"These topics have no shares for the samples {name_some(lacking)}. Place them with "
            "topics.tmi.transform(data)."
        )
    if len(foreign := pd.Index(given["state"].values.ravel()).difference(model.states)):
        raise InputError(f"These topics are another model's: this one lacks {name_some(foreign)}.")
    return np.flatnonzero(labels.isin(given["example"].values.ravel()))


def cards(
    found: xr.Dataset, model: Model, label: str | None, colorings: list[Coloring]
) -> list[dict[str, object]]:
    """Describe each topic. Its `examples` are positions among the model's samples."""
    share, rows = found["share"].transpose("sample", "topic").values, model.intensive["sample"]
    counts = np.bincount(share.argmax(axis=1), minlength=share.shape[1])
    colors, recurs, listed = distinct_colors(len(counts)), _recurs(model, share), []
    for place, topic in enumerate(found["topic"].values):
        one = found.isel(topic=place, rank=slice(_N_STATES))
        marks, scores = one["score"].values > 0, one["score"].values
        names = state_names(model.extensive.sel(state=one["state"].values[marks]), label)
        examples = rows.to_index().get_indexer(one["example"].values)
        card = {
            "number": topic,
            "name": topic_name(one) or _name_from(names),
            "color": colors[place],
            "count": int(counts[place]),
            "recurs": bool(recurs[place]),
            "states": list(zip(names, scores[marks] / scores.max(), strict=True)),
            "examples": examples[examples >= 0][:_N_EXAMPLES].tolist(),
            "spread": list(filter(None, (_spread(share[:, place], by) for by in colorings))),
        }
        listed.append(card)
    return listed


def _name_from(names: Array) -> str:
    """Join the first states, with numbers last, and with only one of "file" and "files"."""
    kept: list[str] = []
    for name in sorted((name.split(" · ")[0] for name in names), key=str.isdigit):
        if not {name, f"{name}s", name.removesuffix("s")} & set(kept):
            kept.append(name)
    return ", ".join(kept[:_N_IN_NAME]) or "unremarkable"


def _spread(share: Array, by: Coloring) -> dict[str, object] | None:
    """Return a topic's mean share along a scale, or in the category where that is highest."""
    classes = pd.Series(share).groupby(by.classes).agg(["mean", "size"])
    classes.index = np.array(by.legend, object)[classes.index]
    means = classes["mean"][classes["size"] >= _FEWEST_IN_CLASS].drop(MISSING, errors="ignore")
    if by.kind == "identifier" or len(means) < 2:
        return None
    found = {"name": by.name, "top": means.idxmax(), "most": means.max(), "overall": share.mean()}
    return found | {"steps": [] if by.kind == "category" else list(means.items())}


def movers(found: xr.Dataset, by: Coloring) -> dict[str, int]:
    """Return the positions of the topics that rise and fall most along a scale."""
    known = np.array(by.legend, object)[by.classes] != MISSING
    if by.kind not in ("number", "date") or not known.any():
        return {}
    steps = by.classes[known] - by.classes[known].mean()
    slopes = steps @ found["share"].transpose("sample", "topic").values[known]
    return {"rising": int(slopes.argmax()), "falling": int(slopes.argmin())}


def _recurs(model: Model, share: Array) -> Array:
    """Tell which topics are found again in each of two halves of the samples, clustered apart."""
    rows, n_topics = drawn_at_random(len(share), 2 * _MOST_IN_HALF), share.shape[1]
    recurs = np.ones(n_topics, bool)
    for half in np.array_split(np.random.default_rng(0).permutation(rows), 2):
        try:
            again = topics(model.dataset.isel(sample=half), n_topics, 1)["share"].values
        except InputError:  # too few samples
            return ~recurs
        both = np.zeros((n_topics, again.shape[1]))
        np.add.at(both, (share[half].argmax(axis=1), again.argmax(axis=1)), 1)
        either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
        recurs &= (both > _SAME_TOPIC * either).any(axis=1)
    return recurs


def leading_shares(found: xr.Dataset) -> dict[str, object]:
    """Return each sample's largest shares, in percent, and the positions of their topics."""
    share = found["share"].transpose("sample", "topic").values
    places = np.argsort(-share, kind="stable")[:, :_N_SHARES]
    percents = np.rint(100 * np.take_along_axis(share, places, 1)).astype(int)
    return {"n": places.shape[1], "places": places, "percents": percents}
