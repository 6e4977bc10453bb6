"""A scatter for every back end."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from tmi_xr._kernels.arrays import Array
from tmi_xr._plot.colors import Coloring, key_in_matplotlib, order_legend
from tmi_xr._plot.raster import raster
from tmi_xr._plot.style import (
    BLUE,
    CMAP,
    FRAME,
    as_text,
    dimension,
    hover_tool,
    inert,
    ready,
    styled,
)

RASTERISE_ABOVE = 50_000


def scatter(
    *coordinates: Array,
    labels: Sequence[Any],
    color: Coloring | None = None,
    hover: Mapping[str, Any] | None = None,
    names: Sequence[str] = ("x", "y", "z"),
    element: Any = None,
    **options: Any,
) -> Any:
    """Draw points at x, y, or at x, y, z for Plotly. Very many in a plane become a raster.

    `labels` are the axes' texts and `names` their plain names, by which plots share axes. `hover`
    maps a heading to a value for each point. `options` are Bokeh plot options, and `element`
    makes the HoloViews element.
    """
    axes = [dimension(name, label) for name, label in zip(names, labels, strict=False)]
    options = {"frame_width": FRAME, "frame_height": FRAME, **options}
    n_points, flat = len(coordinates[0]), len(coordinates) == 2
    ready("bokeh" if flat else "plotly")
    if flat and n_points > RASTERISE_ABOVE:
        return raster(*coordinates, axes=axes, color=color, options=options)

    shown = {**(hover or {}), **({color.name: color.raw} if color else {})}
    headings = {f"hover_{i}": heading for i, heading in enumerate(shown)}
    columns = {name: as_text(shown[heading]) for name, heading in headings.items()}
    texts = {heading: columns[name] for name, heading in headings.items()}
    if color:
        columns["color"] = color.values
    frame = pd.DataFrame({a.name: c for a, c in zip(axes, coordinates, strict=True)} | columns)
    element = element or (hv.Points if flat else hv.Scatter3D)
    points = element(frame, axes, list(columns))
    size = float(np.clip(60 / max(n_points, 1) ** (1 / 3), 2.5, 8))
    paint = color.options() if color else {"color": BLUE}
    if flat:
        hooks = [partial(order_legend, color), *options.pop("hooks", [])]
        tools = [hover_tool(headings)] if headings else []
        look = {"size": size, "alpha": 0.8, "line_alpha": 0, "tools": tools, "hooks": hooks}
        styled(points, **look | paint | options)
    styled(points, "plotly", hooks=[partial(_plotly_points, color, texts, size)])
    basic = {key: paint[key] for key in ("color", "cmap") if key in paint}
    if color and color.palette:  # plain colours, or HoloViews adds a legend of its own
        basic = {"color": hv.dim("color").categorize(color.palette)}
    hooks = [partial(key_in_matplotlib, color if options.get("show_legend", True) else None)]
    return styled(points, "matplotlib", s=size**2 / 2, show_legend=False, hooks=hooks, **basic)


def _plotly_points(
    color: Coloring | None, hover: Mapping[str, Array], size: float, plot: Any, element: Any
) -> None:
    """Add what HoloViews leaves out of Plotly's points: hover labels, and a legend."""
    trace = plot.state["data"][0]
    lines = [
        [_no_dollars(inert(f"{heading}: {text}")) for text in texts]
        for heading, texts in hover.items()
    ]
    if lines:
        joined = np.array(["<br>".join(parts) for parts in zip(*lines, strict=True)], dtype=object)
        trace.update(hovertext=joined, hoverinfo="text")
    marker = {"size": size / 2 if "z" in trace else size, "color": BLUE}
    trace.update(marker=marker, showlegend=False)
    if color and color.palette:
        columns = [key for key in ("x", "y", "z", "hovertext") if key in trace]
        trace.pop("uid", None)
        plot.state["data"][:] = [
            trace
            | {key: trace[key][rows] for key in columns}
            | {"name": _no_dollars(name), "legendgroup": name, "showlegend": color.has_legend}
            | {"marker": marker | {"color": shade}}
            for name, shade in color.palette.items()
            if (rows := color.values == name).any()
        ]
        heading = {"title": {"text": _no_dollars(inert(color.name))}, "itemsizing": "constant"}
        plot.state["layout"]["legend"] = heading
    elif color:
        bar: dict[str, Any] = {"title": {"text": _no_dollars(inert(color.name))}}
        if color.ticks:
            bar["tickvals"], bar["ticktext"] = map(list, zip(*color.ticks, strict=True))
        marker.update(color=color.values, colorscale=CMAP, showscale=True, colorbar=bar)


def _no_dollars(text: str) -> str:
    """Plotly reads any two dollar signs as TeX, whatever lies between them."""
    return text.replace("$", "&#36;")
