"""One panel for each component: its top states, or its λ over time."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._interpret.top_states import loadings
from tmi_xr._plot import style
from tmi_xr._plot.colors import Coloring, coloring, values_along
from tmi_xr._plot.paper import printable
from tmi_xr._plot.points import RASTERISE_ABOVE, scatter
from tmi_xr._plot.states import (
    component_name,
    component_places,
    labelled_points,
    shortened,
    state_names,
)
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.model import as_model

_BAR, _LETTER = 15, 5.8  # pixels
_STRIP = {"frame_width": 640, "frame_height": 130, "padding": (0.02, 0.1)}


def both_ends(score: Array, n: int) -> Array:
    """Return the positions of the n highest and n lowest scores, falling, each on its own side."""
    order = np.argsort(-score, kind="stable")
    return np.concatenate([order[score[order] > 0][:n], order[score[order] < 0][-n:]])


def top_states(
    obj: xr.Dataset | xr.DataArray, n: int, components: Sequence[Any] | None, label: str | None
) -> hv.Layout:
    n, model = whole_number("n", n), as_model(obj)
    places, found = component_places(model, components), loadings(model)
    panels, scores = [], found.score
    for place in places:
        states = both_ends(scores[place], n)
        names = state_names(model, states, label)
        title = f"{component_name(model, place)}: red rises with it"
        panels.append(bars(names, scores[place, states], "slope × √mean", title))
    return bar_layout(panels, 3)


def bars(names: Array, score: Array, measure: str, title: str) -> hv.Rectangles:
    """Return one panel of named bars, from the top down."""
    at = -np.arange(len(names))
    frame = pd.DataFrame(
        {
            "left": np.minimum(score, 0),
            "bottom": at - 0.38,
            "right": np.maximum(score, 0),
            "top": at + 0.38,
            "name": names,
            "score": score,
            "shade": np.where(score > 0, style.RED, style.BLUE),
        }
    )
    axes = [style.dimension("left", measure), "bottom", "right", "top"]
    ticks = [(int(y), style.inert(shortened(name))) for y, name in zip(at, names, strict=True)]
    return style.styled(
        hv.Rectangles(frame, axes, ["name", "score", "shade"]),
        title=style.title(title),
        fill_color="shade",
        line_alpha=0,
        yticks=ticks or None,
        ylabel="",
        ylim=(0.3 - max(1, len(names)), 0.7),
        xticks=4,
        padding=0.05,
        frame_width=190,
        frame_height=_BAR * max(4, len(names)),
        shared_axes=False,
        axiswise=True,
        tools=[style.hover_tool({"name": "state", "score": "score"})],
    )


def bar_layout(panels: list[hv.Rectangles], columns: int) -> hv.Layout:
    longest = max((len(shortened(name)) for each in panels for name in each["name"]), default=0)

    def same_margins(plot: Any, element: Any) -> None:
        """If Bokeh lines the frames up itself, it cuts off those with shorter names."""
        plot.state.update(frame_align=False, min_border_left=round(20 + _LETTER * longest))

    for panel in panels:
        style.add_hook(panel, "bokeh", same_margins)
    columns = columns if longest <= 20 else min(columns, 3)
    layout = style.styled(hv.Layout(panels).cols(columns), shared_axes=False)
    # In Matplotlib the names stand in the gaps, which take their room from the panels.
    gap, columns = 0.15 + longest / 28, min(columns, len(panels))
    return printable(layout, fig_inches=3.2 * (1 + gap - gap / columns), hspace=gap, vspace=0.4)


def over_time(
    obj: xr.Dataset | xr.DataArray, time: Any, by: Any, components: Sequence[Any] | None
) -> hv.Layout:
    model = as_model(obj)
    points, dim, holder = labelled_points(model)
    given = values_along(holder, time, dim, "time")
    if given.dtype.kind not in "iufmM" or given.isnull().all():
        raise InputError(
            f"time= must hold numbers or dates, and {given.name!r} holds {given.dtype} or nothing. "
            "Convert it with .astype(float) or pandas.to_datetime."
        )
    name, times = str(given.name or "time"), given.values
    if times.dtype.kind == "m":
        name, times = f"{name} (days)", times / np.timedelta64(1, "D")
    rows = np.flatnonzero(~pd.isna(times))
    rows = rows[np.argsort(times[rows], kind="stable")]
    groups = None if by is None else values_along(holder, by, dim, "by")
    if groups is not None:  # a number names a group here, and is no quantity
        groups = groups.copy(data=style.as_text(groups.values))
    color = coloring(holder, groups, dim)
    color, times, hover = color and color.take(rows), times[rows], {dim: holder[dim].values[rows]}
    many = len(rows) > RASTERISE_ABOVE
    if many and times.dtype.kind == "M":  # an image has no axis of dates
        name = f"{name} (days from {np.datetime_as_string(times[0], 's')})"
        times = (times - times[0]) / np.timedelta64(1, "D")

    panels: list[Any] = []
    for place in component_places(model, components):
        values = points[rows, place]
        labels, names = (name, component_name(model, place)), ("time", f"lambda_{place}")
        strip: dict[str, Any] = {**_STRIP, "show_legend": not panels}
        if color and color.has_legend and not panels:
            strip["frame_height"] = max(130, style.LEGEND_LINE * (len(color.palette) + 3))
        small = {} if many else {"size": 4 if len(rows) < 3000 else 2}
        panel = scatter(
            times, values, labels=labels, names=names, color=color, hover=hover, **strip | small
        )
        if not many:
            axes = [style.dimension(*pair) for pair in zip(names, labels, strict=True)]
            lines = _lines(times, values, color, axes)
            panel = style.styled(hv.Overlay([*lines, panel]), legend_position="right", **strip)
        panels.append(panel)
    return printable(hv.Layout(panels).cols(1), fig_inches=8, aspect_weight=1, vspace=0.5)


def _lines(times: Array, values: Array, color: Coloring | None, axes: list[Any]) -> list[Any]:
    """Return one curve for each colour, with a gap where it passes from group to group."""
    if color is None:
        return [style.styled(hv.Curve((times, values), *axes), color=style.BLUE, line_width=1)]
    strokes: dict[str, list[Array]] = {}
    for name, rows in pd.Series(color.values).groupby(color.values).indices.items():
        if name != style.MISSING:
            shade = color.palette[name] if color.has_legend else style.GREY
            strokes.setdefault(shade, []).append(np.append(rows, -1))
    lines = []
    for shade, parts in strokes.items():
        rows = np.concatenate(parts)
        curve = hv.Curve((times[rows], np.where(rows < 0, np.nan, values[rows])), *axes)
        lines.append(style.styled(curve, color=shade, line_width=1, show_legend=False))
    return lines
