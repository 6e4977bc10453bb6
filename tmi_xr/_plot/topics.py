"""One panel for each topic: its leading states, or its share over time or by group."""

import textwrap

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._interpret.prevalence import as_topics, prevalence
from tmi_xr._plot import style, text
from tmi_xr._plot.components import bar_layout, bars
from tmi_xr._plot.states import Labels, names_of
from tmi_xr._schema.arguments import whole_number

_MOST_PANELS = 24  # by default: six rows of four
_MOST_GROUPS = 30  # bars in a panel, which is then as tall as a page allows
_TITLE_LETTERS = 30  # which fit above a panel
_SHARE = "mean share (%)"


def _name(one: xr.Dataset) -> str:
    """Return the user's name for one topic, which is empty if there is none."""
    return str(one["name"].item()) if "name" in one.coords and not one["name"].ndim else ""


def topic_bars(
    obj: xr.Dataset | xr.DataArray, n: int, topics: Labels, label: str | None
) -> hv.Layout:
    n, panels = whole_number("n", n), []
    for one in _each_topic(as_topics(obj), topics):
        one = one.isel(rank=slice(n))
        one = one.isel(rank=one["score"].values > 0)
        name = _name(one) or f"Topic {one['topic'].item()}"
        title = f"{name}: {float(one['prevalence']):.1%}"
        score = one["score"].assign_coords(state=one["state"]).swap_dims(rank="state")
        names = names_of(score, label)
        panels.append(bars(names, score.values, "score", title, style.BLUE))
    return bar_layout(panels, 4)


def prevalence_panels(
    obj: xr.Dataset | xr.DataArray,
    by: str | xr.DataArray,
    period: str | float | None,
    topics: Labels,
) -> hv.Layout:
    found, panels = as_topics(obj), []
    table = prevalence(found, by, period)
    [dim] = table["n_samples"].dims
    if of_groups := "categories" in table[dim].attrs:
        table = table.isel({dim: np.sort(np.argsort(-table["n_samples"].values)[:_MOST_GROUPS])})
    for one in _each_topic(found, topics):
        own = table.sel(topic=(number := one["topic"].item()))
        title = _name(one) or f"{number}: {', '.join(map(str, one['state'].values[:3]))}"
        title = textwrap.shorten(title, _TITLE_LETTERS, placeholder="…").replace(",…", "")
        share, error = 100 * own["prevalence"].values, 100 * own["standard_error"].values
        if of_groups:
            panels.append(bars(text.as_text(own[dim].values), share, _SHARE, title, style.BLUE))
        else:
            panels.append(_trend(own[dim], share, 1.96 * np.nan_to_num(error), title))
    if of_groups:
        return bar_layout(panels, 4)
    layout = style.layout(panels, min(4, len(panels)), fig_inches=3, hspace=0.45, vspace=0.55)
    return style.styled_for("bokeh", layout, shared_axes=False)


def _trend(times: xr.DataArray, share: Array, margin: Array, title: str) -> style.Plot:
    x, y = text.dimension("time", times.name), text.dimension("share", _SHARE)
    edges = times.values, np.maximum(share - margin, 0), np.minimum(share + margin, 100)
    band = style.styled(
        hv.Area(edges, x, [y, "upper"]), color=style.BLUE, fill_alpha=0.2, line_alpha=0
    )
    line = style.styled(hv.Curve((times.values, share), x, y), color=style.BLUE, tools=["hover"])
    look = {"frame_width": 220, "frame_height": 140, "ylim": (0, 1.05 * edges[2].max() or 1)}
    panel = style.overlay([band, line], title=text.title(title), xticks=3, axiswise=True, **look)
    is_dated = times.dtype.kind == "M"
    return style.styled_for("matplotlib", panel, hooks=[_short_dates] * is_dated)


def _short_dates(plot: style.Drawn, element: style.Plot) -> None:
    """Matplotlib would write each date in full, at even steps."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axis, ticks = plot.handles["axis"].xaxis, AutoDateLocator(minticks=2, maxticks=5)
    axis.set_major_locator(ticks)
    axis.set_major_formatter(ConciseDateFormatter(ticks))


def _each_topic(found: xr.Dataset, topics: Labels) -> list[xr.Dataset]:
    labels = found.indexes["topic"]
    wanted = labels[:_MOST_PANELS] if topics is None else np.ravel(np.asarray(topics))
    if not len(wanted) or (labels.get_indexer(wanted) < 0).any():
        raise InputError(f"topics must be some of {name_some(labels, 10)}, but it is {topics!r}.")
    return [found.sel(topic=topic) for topic in wanted]
