"""A scatter for every back end. Very many points in a plane become an image."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.colors import RGB

from tmi_xr._arrays import Array
from tmi_xr._plot import hooks, style, text
from tmi_xr._plot.cloud import RIM, Axis, Cloud
from tmi_xr._plot.style import Plot, styled, styled_for

RASTERISE_ABOVE = 50_000  # points, past which a page is slow and they hide each other
_FAINTEST = 0.45  # opacity of a pixel that holds one point, which must still show


def is_raster(n_points: int) -> bool:
    return n_points > RASTERISE_ABOVE


def scatter(
    axes: Sequence[Axis], cloud: Cloud, element: Callable[..., Plot] = hv.Points, /, **options: Any
) -> Plot:
    """Draw points along two axes, or along three as `element`. `options` are Bokeh's."""
    options = {"frame_width": style.FRAME, "frame_height": style.FRAME, **options}
    n_points, color, marks = len(axes[0].values), cloud.color, cloud.marks
    if len(axes) == 2 and is_raster(n_points):
        return _raster(axes, cloud, options)
    if color and color.name:
        cloud = cloud._replace(hover={**cloud.hover, color.name: color.raw})
    headings = {f"hover_{i}": heading for i, heading in enumerate(cloud.hover)}
    columns = {name: text.as_text(cloud.hover[heading]) for name, heading in headings.items()}
    size = float(np.clip(60 / max(n_points, 1) ** (1 / 3), 2.5, 8))
    look = {"color": style.BLUE, "size": size, "fill_alpha": 0.8, "line_alpha": 0}
    if color:
        columns["color"] = color.values
        look |= color.options(cloud.has_key)
    if marks:
        columns |= {"symbol": marks.symbols("bokeh"), "size": marks.sizes(size)}
        columns["rim"] = marks.new.astype(float)
        look |= {"marker": "symbol", "size": "size", "line_alpha": "rim", "line_color": RIM}
    frame = pd.DataFrame({axis.name: axis.values for axis in axes} | columns)
    points = element(frame, [axis.dim for axis in axes], list(columns))
    styled(points, tools=[text.hover_tool(headings)], **look | options)
    styled_for("bokeh", points, hooks=[partial(hooks.bokeh_legend, cloud)])
    styled_for(
        "plotly", points, color=style.BLUE, hooks=[partial(hooks.plotly_points, cloud, size)]
    )
    if color and color.palette:  # plain colours, or HoloViews adds a legend of its own
        styled_for("matplotlib", points, color=hv.dim("color").categorize(color.palette), cmap=None)
    own = [partial(hooks.matplotlib_points, cloud, size), partial(hooks.matplotlib_key, cloud)]
    return styled_for("matplotlib", points, alpha=None, show_legend=False, hooks=own)


def curves(
    axes: Sequence[Axis], lines: Iterable[tuple[str, Iterable[Array]]], line_width: float
) -> list[Plot]:
    """Draw lines, each given by its shade and its coordinates."""
    x, y = (axis.dim for axis in axes)
    look = {"line_width": line_width, "show_legend": False}
    return [styled(hv.Curve(tuple(line), x, y), color=shade, **look) for shade, line in lines]


def _raster(axes: Sequence[Axis], cloud: Cloud, options: dict[str, Any]) -> Plot:
    """Draw each pixel's count, mean value or mean colour."""
    (x, y), color, dims = axes, cloud.color, [axis.dim for axis in axes]
    left, right = options.get("xlim") or x.limits(x.span or 2)
    bottom, top = options.get("ylim") or y.limits(y.span or 2)
    bounds = (left, bottom, right, top)
    grid = (options["frame_height"], options["frame_width"]), ((bottom, top), (left, right))

    def sums(weights: Array | None = None) -> Array:
        return np.histogram2d(y.values, x.values, *grid, weights=weights)[0][::-1].astype("f4")

    def means(values: Array, counts: Array) -> Array:
        return sums(np.nan_to_num(values)) / np.where(counts > 0, counts, np.nan)

    key = [partial(hooks.matplotlib_key, cloud)]
    if color and not color.palette:
        pixels = means(color.values, sums(np.isfinite(color.values)))
        image = hv.Image(pixels, dims, text.dimension("color", color.name), bounds=bounds)
        bar = color.options(cloud.has_key) | {"clipping_colors": {"NaN": "transparent"}}
        return styled_for("matplotlib", styled(image, tools=["hover"], **bar | options), hooks=key)
    counts = sums()
    if color is None:
        image = hv.Image(np.where(counts > 0, counts, np.nan), dims, "points", bounds=bounds)
        styled(image, cmap=style.CMAP, cnorm="eq_hist", colorbar=cloud.has_key, **options)
        return styled_for("matplotlib", image, cnorm="log")

    # Mean channels cost the same however many categories there are.
    names = pd.Index(color.palette)
    parsed = map(RGB.from_hex_string, color.palette.values())
    shades = np.array([(shade.r, shade.g, shade.b) for shade in parsed]) / 255
    channels = [np.nan_to_num(means(c, counts)) for c in shades[names.get_indexer(color.values)].T]
    density = np.log(np.maximum(counts, 1)) / np.log(max(counts.max(), 2))
    opacity = (counts > 0) * (_FAINTEST + (1 - _FAINTEST) * density)
    rgba = np.rint(255 * np.dstack([*channels, opacity])).astype(np.uint8)
    image = styled(hv.RGB(rgba, dims, list("RGBA"), bounds=bounds), **options)
    if not cloud.legend()[1]:
        return image
    # An image has no legend, so unseen points carry it.
    unseen = styled(hv.Points([(np.nan, np.nan)], dims), show_legend=False)
    styled_for("bokeh", unseen, apply_ranges=False, hooks=[partial(hooks.bokeh_legend, cloud)])
    styled_for("matplotlib", unseen, apply_ranges=False, hooks=key)
    return style.overlay([image, unseen], **options)
