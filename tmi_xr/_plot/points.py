"""A scatter for every back end."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.key import CLEAR, key_in_bokeh, key_in_matplotlib, legend_of
from tmi_xr._plot.marks import RIM, Marks
from tmi_xr._plot.raster import raster
from tmi_xr._plot.style import (
    BLUE,
    CMAP,
    FRAME,
    GREY,
    as_text,
    dimension,
    hover_tool,
    inert,
    ready,
    styled,
)

RASTERISE_ABOVE = 50_000


def is_raster(n_points: int) -> bool:
    return n_points > RASTERISE_ABOVE


def scatter(
    *coordinates: Array,
    labels: Sequence[Any],
    color: Coloring | None = None,
    marks: Any = None,
    hover: Mapping[str, Any] | None = None,
    names: Sequence[str] = ("x", "y", "z"),
    element: Any = None,
    **options: Any,
) -> Any:
    """Draw points at x, y, or at x, y, z for Plotly. Very many in a plane become a raster.

    `labels` are the axes' texts and `names` their plain names, by which plots share axes. `marks`
    are the points' `Marks`, and `hover` maps a heading to a value for each point. `options` are
    Bokeh plot options, and `element` makes the HoloViews element.
    """
    axes = [dimension(name, label) for name, label in zip(names, labels, strict=False)]
    options = {"frame_width": FRAME, "frame_height": FRAME, **options}
    n_points, flat = len(coordinates[0]), len(coordinates) == 2
    ready("bokeh" if flat else "plotly")
    if flat and is_raster(n_points):
        return raster(*coordinates, axes=axes, color=color, options=options)

    shown = {**(hover or {}), **({color.name: color.raw} if color else {})}
    headings = {f"hover_{i}": heading for i, heading in enumerate(shown)}
    columns = {name: as_text(shown[heading]) for name, heading in headings.items()}
    texts = {heading: columns[name] for name, heading in headings.items()}
    if color:
        columns["color"] = color.values
    size = float(np.clip(60 / max(n_points, 1) ** (1 / 3), 2.5, 8))
    if marks:
        columns |= {"symbol": marks.symbols("bokeh"), "size": marks.sizes(size)}
        columns["rim"] = marks.new.astype(float)
    frame = pd.DataFrame({a.name: c for a, c in zip(axes, coordinates, strict=True)} | columns)
    element = element or (hv.Points if flat else hv.Scatter3D)
    points = element(frame, axes, list(columns))
    key = (color, marks) if options.get("show_legend", True) else (None, None)
    paint = color.options() if color else {"color": BLUE}
    if flat:
        hooks = [partial(key_in_bokeh, *key), *options.pop("hooks", [])]
        tools = [hover_tool(headings)] if headings else []
        look = {"size": size, "alpha": 0.8, "line_alpha": 0, "tools": tools, "hooks": hooks}
        if marks:
            look |= {"marker": "symbol", "size": "size", "line_alpha": "rim", "line_color": RIM}
            look["fill_alpha"] = look.pop("alpha")
        styled(points, **look | paint | options)
    styled(points, "plotly", hooks=[partial(_plotly_points, color, marks, texts, size)])
    basic = {key: paint[key] for key in ("color", "cmap", "clim") if key in paint}
    if color and color.palette:  # plain colours, or HoloViews adds a legend of its own
        basic = {"color": hv.dim("color").categorize(color.palette)}
    hooks = [
        partial(_matplotlib_marks, marks, size),
        _matplotlib_gaps,
        partial(key_in_matplotlib, *key),
    ]
    return styled(points, "matplotlib", s=size**2 / 2, show_legend=False, hooks=hooks, **basic)


def _matplotlib_marks(marks: Marks | None, size: float, plot: Any, element: Any) -> None:
    """HoloViews gives all of Matplotlib's points one shape."""
    if marks is None:
        return
    from matplotlib.markers import MarkerStyle

    symbols = marks.symbols("matplotlib")
    styles = {symbol: MarkerStyle(symbol) for symbol in set(symbols)}
    paths = {symbol: s.get_path().transformed(s.get_transform()) for symbol, s in styles.items()}
    points = plot.handles["artist"]
    points.set_paths([paths[symbol] for symbol in symbols])
    points.set(sizes=marks.sizes(size) ** 2 / 2, edgecolor=RIM, linewidth=marks.new * 1.0)
    if points.axes.name == "3d":  # it sorts the points by depth, and would leave the shapes behind
        points.get_paths = lambda: [paths[s] for s in symbols[points._z_markers_idx]]


def _matplotlib_gaps(plot: Any, element: Any) -> None:
    """Matplotlib hides a point whose colour is NaN."""
    points = plot.handles["artist"]
    if points.axes.name != "3d" and np.ma.is_masked(points.get_array()):
        points.set(offsets=element.array([0, 1]), cmap=points.cmap.with_extremes(bad=GREY))


def _plotly_points(
    color: Coloring | None,
    marks: Marks | None,
    hover: Mapping[str, Array],
    size: float,
    plot: Any,
    element: Any,
) -> None:
    """Add what HoloViews leaves out of Plotly's points: hover labels, shapes and a legend."""
    trace = plot.state["data"][0]
    trace.pop("uid", None)
    lines = [
        [_no_dollars(inert(f"{heading}: {text}")) for text in texts]
        for heading, texts in hover.items()
    ]
    if lines:
        joined = np.array(["<br>".join(parts) for parts in zip(*lines, strict=True)], dtype=object)
        trace.update(hovertext=joined, hoverinfo="text")
    backend, size = ("plotly_3d", size / 2) if "z" in trace else ("plotly", size)
    columns = [key for key in ("x", "y", "z", "hovertext") if key in trace]

    def part(rows: Array, shade: Any, rim: bool) -> dict[str, Any]:
        marker: dict[str, Any] = {"size": size * (1.3 if rim else 1), "color": shade}
        if marks:
            marker |= {
                "symbol": marks.symbols(backend)[rows],
                "line": {"color": RIM, "width": +rim},
            }
        if color and not color.palette:
            marker["coloraxis"] = "coloraxis"
        own = {key: trace[key][rows] for key in columns}
        return trace | own | {"marker": marker, "showlegend": False}

    new = marks.new if marks else np.zeros(len(trace["x"]), bool)
    layers = [(rows, rim) for rows, rim in ((~new, False), (new, True)) if rows.any()]
    if color and color.palette:
        listed = color.has_legend and not marks
        traces = [
            part(rows, shade, rim)
            | {"name": _no_dollars(name), "legendgroup": name, "showlegend": listed}
            for layer, rim in layers
            for name, shade in color.palette.items()
            if (rows := layer & (color.values == name)).any()
        ]
    else:
        traces = [part(rows, color.values[rows] if color else BLUE, rim) for rows, rim in layers]
    title, entries = legend_of(color, marks)
    for entry in entries if marks else []:
        look = {"symbol": getattr(entry.shape, backend), "color": _rgba(entry.shade)}
        look["line"] = {"color": _rgba(entry.rim), "width": 1}
        named = {"name": _no_dollars(entry.label), "legendgroup": entry.label, "showlegend": True}
        traces.append(trace | {key: [None] for key in columns} | {"marker": look} | named)
    plot.state["data"][:] = traces or [trace]
    layout = plot.state["layout"]
    layout["legend"] = {"title": {"text": _no_dollars(title or "")}, "itemsizing": "constant"}
    if color and not color.palette:
        bar: dict[str, Any] = {"title": {"text": _no_dollars(inert(color.name))}}
        if color.ticks:
            bar["tickvals"], bar["ticktext"] = map(list, zip(*color.ticks, strict=True))
        layout["coloraxis"] = {"colorscale": CMAP, "colorbar": bar}
        layout["legend"]["orientation"] = "h"  # under the plot, clear of the bar


def _rgba(shade: str) -> str:
    return "rgba(0,0,0,0)" if shade == CLEAR else shade


def _no_dollars(text: str) -> str:
    """Plotly reads any two dollar signs as TeX, whatever lies between them."""
    return text.replace("$", "&#36;")
