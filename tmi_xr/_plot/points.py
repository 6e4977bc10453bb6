"""A scatter for every back end. Very many points in a plane become an image."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.colors import RGB
from scipy.optimize import isotonic_regression

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._plot import hooks, style
from tmi_xr._plot.axes import Axis, axis_options, curve, paths, visible_spans
from tmi_xr._plot.cloud import CMAP, RIM, SHAPES, Cloud
from tmi_xr._plot.style import Drawn, Options, Plot, styled, styled_for
from tmi_xr._plot.text import as_text, inert

RASTERISE_ABOVE = 50_000  # points, past which a page is slow and they hide each other
_FAINTEST = 0.45  # opacity of a pixel that holds one point, which must still show
_NEW_SIZE, _SMALLEST_NEW = 1.3, 7  # a multiple of the others', and pixels, at which a rim shows
_INCHES = 6  # of a square figure, which fills the width of a printed page
_LETTER = 7  # pixels that a letter of a name takes, a little over the mean


def is_raster(n_points: int) -> bool:
    return n_points > RASTERISE_ABOVE


def scatter(
    axes: Sequence[Axis],
    cloud: Cloud,
    under: Sequence[Plot] = (),
    over: Sequence[Plot] = (),
    **options: Any,
) -> Plot:
    """Draw points in a plane, between other elements. `options` are those of `styled`."""
    options = {"frame": (style.FRAME, style.FRAME), **axis_options(axes), **options}
    n_old = len(axes[0].values) - cloud.n_new
    if not is_raster(n_old + cloud.n_new):
        layers = [dots(axes, cloud, **options)]
    elif cloud.marker is not None or is_raster(cloud.n_new):
        raise InputError(
            f"Past {RASTERISE_ABOVE:,} points a plot is an image, which has no shapes or "
            "rims. Leave out marker=, or thin the points with .isel(sample=slice(None, None, 10))."
        )
    elif cloud.legend()[1]:  # an image has no legend, so the new points carry it, even if none
        image = _image(axes, cloud._replace(has_key=False), options)
        layers = [image, dots(axes, cloud, slice(n_old, None), **options)]
    else:
        layers = [_image(axes, cloud, options)]
    _time_like_in_red(layers[0], axes)
    layers = [*under, *layers, *over]
    options["show_legend"] = cloud.has_key
    return layers[0] if len(layers) == 1 else style.overlay(layers, **options)


def dots(
    axes: Sequence[Axis],
    cloud: Cloud,
    rows: slice = slice(None),
    element: Callable[..., Plot] = hv.Points,
    **options: Any,
) -> Plot:
    """Draw some of the points, each with its own mark, along two or three axes."""
    color, n_points = cloud.color, len(axes[0].values)
    headings = {f"hover_{i}": heading for i, heading in enumerate(cloud.hover)}
    frame = pd.DataFrame({axis.name: axis.values[rows] for axis in axes})
    frame = frame.assign(**{name: as_text(cloud.hover[h][rows]) for name, h in headings.items()})
    size = options.pop("size", float(np.clip(60 / max(len(frame), 1) ** (1 / 3), 2.5, 8)))
    shapes = SHAPES.iloc[[0] * len(frame) if cloud.marker is None else cloud.marker.cat.codes]
    is_new = np.arange(n_points)[rows] >= n_points - cloud.n_new
    sizes = shapes["scale"].values * np.where(is_new, max(_NEW_SIZE * size, _SMALLEST_NEW), size)
    frame = frame.assign(symbol=shapes.index, diameter=sizes, rim=is_new.astype(float))

    # A page holds only the columns that vary.
    varying, look = [*headings], {"color": style.BLUE, "fill_alpha": 0.8, "line_alpha": 0}
    if color:
        frame["color"] = color.values[rows]
        varying.append("color")
        look |= color.options(cloud.has_key)
    is_marked = cloud.marker is not None or cloud.n_new > 0
    varying += ["symbol", "diameter", "rim"] * is_marked
    points = element(frame, [axis.dim for axis in axes], varying)
    styled(points, size=size, tools=[style.hover_tool(headings)], **look | options)
    styled_for("bokeh", points, hooks=[partial(hooks.bokeh_legend, cloud)])
    if is_marked:
        marks = {"marker": "symbol", "size": "diameter", "line_alpha": "rim", "line_color": RIM}
        styled_for("bokeh", points, **marks)
    styled_for("plotly", points, color=style.BLUE, hooks=[partial(hooks.plotly_points, cloud)])
    if color and color.palette:  # plain colours, or HoloViews adds a legend of its own
        styled_for("matplotlib", points, color=hv.dim("color").categorize(color.palette), cmap=None)
    own = [hooks.matplotlib_points, partial(hooks.matplotlib_key, cloud)]
    return styled_for("matplotlib", points, alpha=None, show_legend=False, hooks=own)


def _image(axes: Sequence[Axis], cloud: Cloud, options: Options) -> Plot:
    """Draw each pixel's count, mean value or mean colour, of the points that are not new."""
    color, dims, old = cloud.color, [axis.dim for axis in axes], slice(-cloud.n_new or None)
    (left, right), (bottom, top) = limits = [a.limits or a.centred(a.span or 2) for a in axes]
    bounds = (left, bottom, right, top)

    def sums(weights: Array) -> Array:
        x, y = (axis.values[old] for axis in axes)
        counted = np.histogram2d(x, y, options["frame"], limits, weights=weights[old])[0]
        return np.rot90(counted).astype("f4")

    known = np.isfinite(color.values if color and not color.palette else axes[0].values)
    counts = sums(known)
    counts[counts == 0] = np.nan
    if color is None:
        image = hv.Image(counts, dims, "points", bounds=bounds)
        styled(image, cmap=CMAP, cnorm="eq_hist", colorbar=cloud.has_key, **options)
        return styled_for("matplotlib", image, cnorm="log")
    if not color.palette:
        mean = Axis("color", color.name, sums(np.nan_to_num(color.values)) / counts)
        image = hv.Image(mean.values, dims, mean.dim, bounds=bounds)
        bar = color.options(cloud.has_key) | {"clipping_colors": {"NaN": "transparent"}}
        styled(image, tools=["hover"], **bar | options)
        return styled_for("matplotlib", image, hooks=[partial(hooks.matplotlib_key, cloud)])
    # Mean channels cost the same however many categories there are.
    shades = np.array([(c.r, c.g, c.b) for c in map(RGB.from_hex_string, color.palette.values())])
    own = shades[pd.Index(color.palette).get_indexer(color.values)]
    density = np.log(counts) / np.log(np.nanmax(counts, initial=2))
    opacity = 255 * (_FAINTEST + (1 - _FAINTEST) * density)
    rgba = np.nan_to_num(np.dstack([*(sums(channel) / counts for channel in own.T), opacity]))
    return styled(hv.RGB(rgba.round().astype("u1"), dims, list("RGBA"), bounds=bounds), **options)


def _time_like_in_red(plot: Plot, axes: Sequence[Axis]) -> None:
    red = [letter for letter, axis in zip("xy", axes, strict=True) if axis.time_like]
    parts = [f"{letter}axis.axis_{part}_color" for letter in red for part in ("label_text", "line")]
    styled_for("bokeh", plot, backend_opts=dict.fromkeys(parts, style.RED))
    parts = [f"axes.{letter}axis.label.color" for letter in red]
    styled_for("matplotlib", plot, backend_opts=dict.fromkeys(parts, style.RED))


def plane(
    axes: Sequence[Axis],
    cloud: Cloud,
    pixels: int = style.FRAME,
    outlines: Sequence[tuple[str, pd.DataFrame]] = (),
    span: float = 0,
) -> Plot:
    """Draw points and their trajectories at equal aspect, with `pixels` along the longer side.

    `outlines` are more lines, each with its colour. Each side covers at least `span`.
    """
    covered = [
        axis._replace(values=np.concatenate([axis.values, *(o[axis.name] for _, o in outlines)]))
        for axis in axes
    ]
    spans = np.maximum(visible_spans(covered), span)
    unit = spans.max() / pixels
    width, height = (round(each / unit) for each in spans)
    if entries := cloud.legend()[1]:
        height = max(height, style.LINE * (len(entries) + 4))
    x = axes[0]._replace(limits=covered[0].centred(width * unit))
    y = axes[1]._replace(limits=covered[1].centred(height * unit))
    strokes = [*cloud.strokes(axes), *outlines]
    lines = [curve(axes, line, color=shade, line_width=1.5) for shade, line in strokes]
    plot = scatter([x, y], cloud, lines, frame=(width, height), data_aspect=1)
    inches = _INCHES * max(1, width / height) ** 0.5
    return styled_for("matplotlib", plot, show_legend=False, fig_inches=inches)


def named_scatter(
    axes: Sequence[Axis],
    cloud: Cloud,
    named: pd.DataFrame,
    frame: tuple[int, int],
    over: Sequence[Plot] = (),
    **options: Any,
) -> Plot:
    """Draw points within the axes' limits, and widen the plot until some names fit beside them.

    `named` has each `text`, the `x` and `y` that it names, and the x of its `start`.
    """
    (left, right), (bottom, top) = (axis.limits or (0, 1) for axis in axes)
    unit, gap = (right - left) / frame[0], style.LINE * (top - bottom) / frame[1]
    layers, ends = [*over], [left, right]
    for is_left, side in named.sort_values("y").groupby(named["start"] < named["x"]):
        # Move the names as little as will leave a gap between each and the next.
        steps = gap * np.arange(len(side))
        level = isotonic_regression(side["y"] - steps).x
        heights = np.clip(level, bottom + gap, top - gap - steps[-1]) + steps
        spots = np.column_stack([side["start"], heights])
        layers.append(paths(axes, np.stack([side[["x", "y"]], spots], axis=1), color=style.GREY))
        texts = hv.Labels((*spots.T, side["text"].map(inert)), [a.dim for a in axes], "text")
        look = {"text_font_size": "9pt", "background_fill_color": "#ffffffb0", "show_legend": False}
        styled(texts, text_align="right" if is_left else "left", text_color=style.INK, **look)
        layers.append(styled_for("matplotlib", texts, hooks=[_on_white]))
        lengths = unit * (_LETTER * side["text"].str.len() + 12)
        ends.extend(side["start"] - lengths if is_left else side["start"] + lengths)
    x, width = axes[0]._replace(limits=(min(ends), max(ends))), round(np.ptp(ends) / unit)
    return scatter([x, axes[1]], cloud, over=layers, frame=(width, frame[1]), **options)


def _on_white(plot: Drawn, element: Plot) -> None:
    for label in plot.handles["artist"]:
        label.set(size=8, bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0})
