"""Very many points, drawn as an image."""

from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.colors import RGB

from tmi_xr._arrays import Array
from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.key import key_in_bokeh, key_in_matplotlib
from tmi_xr._plot.style import CMAP, GREY, dimension, styled

_FAINTEST = 0.45  # opacity of a pixel that holds one point


def raster(
    x: Array, y: Array, *, axes: list[Any], color: Coloring | None, options: dict[str, Any]
) -> Any:
    """Draw each pixel's count, mean value or mean colour."""
    (left, right), (bottom, top) = _span(x, options.get("xlim")), _span(y, options.get("ylim"))
    bounds = (left, bottom, right, top)
    grid = (options["frame_height"], options["frame_width"]), ((bottom, top), (left, right))

    def sums(weights: Array | None = None) -> Array:
        return np.histogram2d(y, x, *grid, weights=weights)[0][::-1].astype(np.float32)

    def means(values: Array, counts: Array) -> Array:
        return sums(np.nan_to_num(values)) / np.where(counts > 0, counts, np.nan)

    if color and not color.palette:
        pixels = means(color.values, sums(np.isfinite(color.values)))
        image = hv.Image(pixels, axes, dimension("color", color.name), bounds=bounds)
        bar = {k: v for k, v in color.options().items() if k not in ("color", "clipping_colors")}
        hooks = [partial(key_in_matplotlib, color if options.get("colorbar", True) else None, None)]
        styled(image, "matplotlib", cmap=CMAP, clim=color.limits or (np.nan, np.nan), hooks=hooks)
        return styled(image, tools=["hover"], **bar | options)
    counts = sums()
    if color is None:
        image = hv.Image(np.where(counts > 0, counts, np.nan), axes, "points", bounds=bounds)
        styled(image, "matplotlib", cmap=CMAP, cnorm="log")
        return styled(image, cmap=CMAP, cnorm="eq_hist", **{"colorbar": True} | options)

    # Mean channels cost the same however many categories there are.
    names = pd.Index(color.palette)
    parsed = map(RGB.from_hex_string, color.palette.values())
    shades = np.array([(shade.r, shade.g, shade.b) for shade in parsed]) / 255
    channels = [np.nan_to_num(means(c, counts)) for c in shades[names.get_indexer(color.values)].T]
    density = np.log(np.maximum(counts, 1)) / np.log(max(counts.max(), 2))
    opacity = (counts > 0) * (_FAINTEST + (1 - _FAINTEST) * density)
    rgba = np.rint(255 * np.dstack([*channels, opacity])).astype(np.uint8)
    key = color.has_legend and options.get("show_legend", True)
    options = {name: value for name, value in options.items() if name != "colorbar"}
    image = styled(hv.RGB(rgba, axes, list("RGBA"), bounds=bounds), **options)
    if not key:
        return image
    nowhere = np.full(len(names), np.nan)
    marks = hv.Points((nowhere, nowhere, names.to_numpy(object)), axes, "color")
    hooks = [partial(key_in_matplotlib, color, None)]
    styled(marks, "matplotlib", color=GREY, apply_ranges=False, show_legend=False, hooks=hooks)
    hooks = [partial(key_in_bokeh, color, None)]
    return image * styled(marks, size=8, apply_ranges=False, hooks=hooks, **color.options())


def _span(values: Array, limits: tuple[float, float] | None) -> tuple[float, float]:
    if limits:
        return limits
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    margin = 0.03 * (high - low) or 1.0
    return low - margin, high + margin
