"""One panel for each topic: its leading states."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style
from tmi_xr._plot.components import bar_layout, bars
from tmi_xr._plot.states import names_of
from tmi_xr._schema.arguments import whole_number

_MOST_PANELS = 24


def topic_bars(
    obj: xr.Dataset | xr.DataArray, n: int, topics: Sequence[Any] | None, label: str | None
) -> hv.Layout:
    n = whole_number("n", n)
    if not isinstance(obj, xr.Dataset) or not {"topic", "prevalence"} <= set(obj.variables):
        raise InputError("This draws the result of topics: model.tmi.topics(10).tmi.plot.topics().")
    found = obj if "topic" in obj.dims else obj.expand_dims("topic")
    labels = found.indexes["topic"]
    wanted = labels[:_MOST_PANELS] if topics is None else np.ravel(topics)
    if not len(wanted) or (labels.get_indexer(wanted) < 0).any():
        raise InputError(f"topics must be some of {name_some(labels, 10)}, but it is {topics!r}.")
    panels = []
    for topic in wanted:
        one = found.sel(topic=topic).isel(rank=slice(n))
        one = one.isel(rank=one["score"].values > 0)
        title = f"Topic {topic}: {float(one['prevalence']):.1%}"
        panel = bars(topic_names(one, label), one["score"].values, "√mean × log ratio", title)
        panels.append(style.styled(panel, fill_color=style.BLUE))
    return bar_layout(panels, 4)


def topic_names(one: xr.Dataset, label: str | None) -> Array:
    """Return what to call the listed states of one topic."""
    listed = one["score"].assign_coords(state=one["state"]).swap_dims(rank="state")
    return names_of(listed, label)
