"""One panel for each component: its top states, or its λ over time."""

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._interpret.states import loadings
from tmi_xr._plot import style, text
from tmi_xr._plot.cloud import Axis, Cloud
from tmi_xr._plot.colors import Coord, colors_of
from tmi_xr._plot.points import curves, is_raster, scatter
from tmi_xr._plot.states import Labels, component_places, points_of, state_names
from tmi_xr._schema.arguments import values_along, whole_number
from tmi_xr._schema.model import as_model

_TICK_LETTER = 5.8  # pixels that a letter of a tick's label takes


def both_ends(score: Array, n: int) -> Array:
    """Return the positions of the n highest and n lowest scores, falling, each on its own side."""
    order = np.argsort(-score, kind="stable")
    return np.concatenate([order[score[order] > 0][:n], order[score[order] < 0][-n:]])


def top_states(
    obj: xr.Dataset | xr.DataArray, n: int, components: Labels, label: str | None
) -> hv.Layout:
    n, model = whole_number("n", n), as_model(obj)
    places, found = component_places(model, components), loadings(model)
    panels, scores = [], found.score
    for place in places:
        states = both_ends(scores[place], n)
        names = state_names(model, states, label)
        title = f"λ {model.extensive.indexes['component'][place]}: red rises with it"
        panels.append(bars(names, scores[place, states], "slope × √mean", title))
    return bar_layout(panels, 3)


def bars(
    names: Array, score: Array, measure: str, title: str, rising: str = style.RED
) -> hv.Rectangles:
    """Return one panel of named bars, from the top down."""
    at = -np.arange(len(names))
    corners = np.minimum(score, 0), at - 0.38, np.maximum(score, 0), at + 0.38
    shades = np.where(score > 0, rising, style.BLUE)
    axes = [text.dimension("left", measure), "bottom", "right", "top"]
    ticks = [(int(y), text.inert(text.shortened(name))) for y, name in zip(at, names, strict=True)]
    return style.styled(
        hv.Rectangles((*corners, names, score, shades), axes, ["name", "score", "shade"]),
        title=text.title(title),
        fill_color="shade",
        line_alpha=0,
        yticks=ticks or None,
        ylabel="",
        ylim=(0.3 - max(1, len(names)), 0.7),
        xticks=4,
        padding=0.05,
        frame_width=190,
        frame_height=style.LINE * max(4, len(names)),
        shared_axes=False,
        axiswise=True,
        tools=[text.hover_tool({"name": "state", "score": "score"})],
    )


def bar_layout(panels: list[hv.Rectangles], columns: int) -> hv.Layout:
    longest = max((len(text.shortened(n)) for each in panels for n in each["name"]), default=0)

    def same_margins(plot: style.Drawn, element: style.Plot) -> None:
        """If Bokeh lines the frames up itself, it cuts off those with shorter names."""
        plot.state.update(frame_align=False, min_border_left=round(20 + _TICK_LETTER * longest))

    panels = [style.styled_for("bokeh", panel, hooks=[same_margins]) for panel in panels]
    # In Matplotlib the names stand in the gaps, which take their room from the panels.
    gap, columns = 0.15 + longest / 28, min(columns if longest <= 20 else 3, len(panels))
    inches = 3.2 * (1 + gap - gap / columns)
    layout = style.layout(panels, columns, fig_inches=inches, hspace=gap, vspace=0.4)
    return style.styled_for("bokeh", layout, shared_axes=False)


def over_time(
    obj: xr.Dataset | xr.DataArray, time: Coord, by: Coord | None, components: Labels
) -> hv.Layout:
    model = as_model(obj)
    points = points_of(model)
    given = values_along(points.ds, time, points.dim, "time")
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
    color, lines, many = None, [np.arange(len(rows))], is_raster(len(rows))
    if by is not None:
        groups = values_along(points.ds, by, points.dim, "by")
        # A number names a group here, and is no quantity.
        color = colors_of(str(groups.name or "by"), text.as_text(groups.values)).take(rows)
        members = pd.Series(color.values).groupby(color.values).indices
        lines = [own for group, own in members.items() if group != text.MISSING]
    times, hover = times[rows], {points.dim: points.labels[points.dim][rows]}
    if many and times.dtype.kind == "M":  # an image has no axis of dates
        name = f"{name} (days from {np.datetime_as_string(times[0], 's')})"
        times = (times - times[0]) / np.timedelta64(1, "D")

    panels: list[style.Plot] = []
    for axis in map(points.axis, component_places(model, components)):
        axes = Axis("time", name, times), axis._replace(values=axis.values[rows])
        cloud = Cloud(color, hover, lines=[] if many else lines, has_key=not panels)
        height = max(130, style.LINE * (len(cloud.legend()[1]) + 3))
        strip = {"frame_width": 640, "frame_height": height, "padding": (0.02, 0.1)}
        # Lines of more colours than a legend can name would hide the points.
        drawn = cloud if color and color.has_legend else cloud._replace(color=None)
        strokes = drawn.strokes(*axes, plain=style.GREY if color else style.BLUE).items()
        dots = scatter(axes, cloud, size=4 if len(rows) < 3000 else 2, **strip)
        panels.append(
            style.overlay([*curves(axes, strokes, 1), dots], show_legend=not panels, **strip)
        )
        if times.dtype.kind == "M":  # Matplotlib writes each date in full
            style.styled_for("matplotlib", panels[-1], xticks=4)
    return style.layout(panels, 1, fig_inches=8, aspect_weight=1, vspace=0.5)
