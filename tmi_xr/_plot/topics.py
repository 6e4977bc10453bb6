"""One panel for each topic: its leading states."""

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style
from tmi_xr._plot.components import bar_layout, bars
from tmi_xr._plot.states import Labels, names_of
from tmi_xr._schema.arguments import whole_number

_MOST_PANELS = 24  # by default: six rows of four


def topic_title(one: xr.Dataset) -> str:
    """Return the user's name for one topic, or else its number."""
    named = "name" in one.coords and not one["name"].ndim and one["name"].item()
    return str(named) if named else f"Topic {one['topic'].item()}"


def topic_bars(
    obj: xr.Dataset | xr.DataArray, n: int, topics: Labels, label: str | None
) -> hv.Layout:
    n = whole_number("n", n)
    if not isinstance(obj, xr.Dataset) or not {"topic", "prevalence"} <= set(obj.variables):
        raise InputError("This draws the result of topics: model.tmi.topics(10).tmi.plot.topics().")
    found = obj if "topic" in obj.dims else obj.expand_dims("topic")
    labels = found.indexes["topic"]
    wanted = labels[:_MOST_PANELS] if topics is None else np.ravel(np.asarray(topics))
    if not len(wanted) or (labels.get_indexer(wanted) < 0).any():
        raise InputError(f"topics must be some of {name_some(labels, 10)}, but it is {topics!r}.")
    panels = []
    for topic in wanted:
        one = found.sel(topic=topic).isel(rank=slice(n))
        one = one.isel(rank=one["score"].values > 0)
        title = f"{topic_title(one)}: {float(one['prevalence']):.1%}"
        score = one["score"].assign_coords(state=one["state"]).swap_dims(rank="state")
        names = names_of(score, label)
        panels.append(bars(names, score.values, "score", title, style.BLUE))
    return bar_layout(panels, 4)
