"""Points in a plane at equal aspect, with their trajectories and ellipses."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._plot import points, style, text
from tmi_xr._plot.cloud import Axis, Cloud, Marks
from tmi_xr._plot.style import Drawn, Plot

_THINNEST = 0.4  # the shortest side of a plot, as a share of the longest, that has room for labels
_INCHES = 6  # of a square figure, which fills the width of a printed page
_RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a normal distribution in a plane
_FEWEST_POINTS, _MOST_ELLIPSES = 3, 50  # fewer have no area, and more cannot be told apart


def visible_spans(*axes: Axis) -> list[float]:
    longest = max(axis.span for axis in axes) or 1.0
    return [max(axis.span, _THINNEST * longest) for axis in axes]


def plane(
    axes: Sequence[Axis],
    cloud: Cloud,
    pixels: int = style.FRAME,
    spans: Sequence[float] = (0,),
    ellipses: bool = False,
) -> Plot:
    """Draw the cloud with so many `pixels` along the longer side. By default it gives the spans."""
    rings = _ellipses(axes, cloud) if ellipses else []
    across, up = (
        axis._replace(values=np.concatenate([axis.values, *(ring[i] for _, ring in rings)]))
        for i, axis in enumerate(axes)
    )
    spans = spans if all(spans) else visible_spans(across, up)
    unit = max(spans) / pixels
    width, height = (round(span / unit) for span in spans)
    if entries := cloud.legend()[1]:
        height = max(height, style.LINE * (len(entries) + 4))
    limits = {"xlim": across.limits(width * unit), "ylim": up.limits(height * unit)}
    frame = {"frame_width": width, "frame_height": height, "data_aspect": 1, **limits}
    parts = points.curves(axes, [*cloud.strokes(*axes).items(), *rings], line_width=1.5)
    parts += _layers(axes, cloud, frame)
    plot = parts[0] if len(parts) == 1 else style.overlay(parts, show_legend=cloud.has_key, **frame)
    style.styled_for("bokeh", plot, hooks=[partial(_red_in_bokeh, axes)])
    red = [partial(red_in_matplotlib, axes)]
    inches = _INCHES * max(1, width / height) ** 0.5
    return style.styled_for("matplotlib", plot, show_legend=False, fig_inches=inches, hooks=red)


def _layers(axes: Sequence[Axis], cloud: Cloud, frame: dict[str, Any]) -> list[Plot]:
    """Return the points. If they become an image, the new ones stay points on top of it."""
    if cloud.marks is None or not points.is_raster(len(axes[0].values)):
        return [points.scatter(axes, cloud, **frame)]
    new = cloud.marks.new
    if cloud.marks.categories or points.is_raster(new.sum()):
        raise InputError(
            f"Past {points.RASTERISE_ABOVE:,} points a plot is an image, which has no shapes or "
            "rims. Leave out marker=, or thin the points with .isel(sample=slice(None, None, 10))."
        )
    layers = []
    for rows, marks in (~new, None), (new, Marks(new[new], cloud.marks.places[new])):
        hover = {heading: values[rows] for heading, values in cloud.hover.items()}
        own = Cloud(cloud.color and cloud.color.take(rows), hover, marks, has_key=bool(marks))
        layers.append(
            points.scatter([a._replace(values=a.values[rows]) for a in axes], own, **frame)
        )
    return layers


def _ellipses(axes: Sequence[Axis], cloud: Cloud) -> list[tuple[str, Array]]:
    """Return the shade and the outline of one around each colour. New points do not shape them."""
    color, marks = cloud.color, cloud.marks
    if color and not 0 < len(color.palette) <= _MOST_ELLIPSES:
        raise InputError(
            f"ellipses=True draws one for each colour, so color= must have {_MOST_ELLIPSES} "
            f"categories at most, which {color.name!r} does not. Colour by a category."
        )
    table = pd.DataFrame({"x": axes[0].values, "y": axes[1].values})
    table["name"] = color.values if color else "all"
    table = table[(table["name"] != text.MISSING) & (~marks.new if marks else True)]
    turn, rings, few = np.linspace(0, 2 * np.pi, 101), [], []
    circle = _RADIUS * np.column_stack([np.cos(turn), np.sin(turn)])
    for name, own in table.groupby("name")[["x", "y"]]:
        if len(own) < _FEWEST_POINTS:
            few.append(name)
            continue
        variances, directions = np.linalg.eigh(own.cov())
        ring = own.mean().to_numpy() + circle * np.sqrt(np.maximum(variances, 0)) @ directions.T
        rings.append((color.palette[name] if color else style.BLUE, ring.T))
    if few:
        warn(f"An ellipse needs {_FEWEST_POINTS} points, so there is none for {name_some(few)}.")
    return rings


def _red_in_bokeh(axes: Sequence[Axis], plot: Drawn, element: Plot) -> None:
    for axis, drawn in zip(axes, (plot.state.xaxis, plot.state.yaxis), strict=True):
        if axis.time_like:
            drawn.axis_label_text_color = drawn.axis_line_color = style.RED


def red_in_matplotlib(axes: Sequence[Axis], plot: Drawn, element: Plot) -> None:
    for axis, name in zip(axes, "xyz", strict=False):
        if axis.time_like:
            getattr(plot.handles["axis"], f"{name}axis").label.set_color(style.RED)
