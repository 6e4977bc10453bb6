"""What HoloViews leaves out of a scatter in each back end: our legend, shapes and hover labels."""

import numpy as np
import pandas as pd
from bokeh.core.properties import value
from bokeh.models.annotations.legends import Legend, LegendItem

from tmi_xr._plot import text
from tmi_xr._plot.cloud import CLEAR, RIM, Cloud, Entry
from tmi_xr._plot.style import BLUE, CMAP, GREY, LINE, Drawn, Plot, no_tex


def bokeh_legend(cloud: Cloud, plot: Drawn, element: Plot) -> None:
    """Bokeh lists categories as it meets them, and knows of no shapes."""
    title, entries = cloud.legend()
    if not entries:
        return

    def item(entry: Entry) -> LegendItem:
        look = {"fill_color": entry.shade, "line_color": entry.rim, "marker": entry.shape.bokeh}
        mark = plot.state.scatter([np.nan], [np.nan], size=8 * entry.shape.scale, **look)
        return LegendItem(label=value(entry.label), renderers=[mark])

    if not plot.state.legend:
        plot.state.add_layout(Legend(), "right")
    legend, renderer = plot.state.legend[0], plot.handles["glyph_renderer"]
    others = [each for each in legend.items if renderer not in each.renderers]
    legend.items = [*map(item, entries), *others]
    legend.update(title=title, border_line_alpha=0, spacing=0, padding=4, visible=True)
    legend.update(glyph_height=LINE, label_height=LINE)


def matplotlib_key(cloud: Cloud, plot: Drawn, element: Plot) -> None:
    """Add the colour bar, and the legend."""
    from matplotlib.lines import Line2D

    axes, color = plot.handles["axis"], cloud.color
    left = 1.2 if axes.name == "3d" else 1.02
    if cloud.has_key and color and not color.palette:  # HoloViews would draw two bars in 3-D
        slot = axes.inset_axes([left + 0.02, 0.1, 0.04, 0.8])
        bar = axes.figure.colorbar(plot.handles["artist"], cax=slot, label=color.name)
        if color.ticks:
            bar.set_ticks(list(color.ticks), labels=list(color.ticks.values()))
        left += 0.22 + 0.12 * bool(color.ticks)
    title, entries = cloud.legend()
    if entries:
        handles = [
            Line2D([], [], color=e.shade, mec=e.rim, marker=e.shape.matplotlib, ms=8, linestyle="")
            for e in entries
        ]
        labels = [entry.label for entry in entries]
        place = {"loc": "center left", "bbox_to_anchor": (left, 0.5), "frameon": False}
        # As an artist of its own, it outlasts an overlay's removal of the axes' legend.
        axes.add_artist(axes.legend(handles, labels, title=title, **place)).set_clip_on(False)
        axes.legend_ = None
    no_tex(plot, element)


def matplotlib_points(cloud: Cloud, size: float, plot: Drawn, element: Plot) -> None:
    """HoloViews gives all points one shape, and Matplotlib hides those whose colour is NaN."""
    from matplotlib.markers import MarkerStyle

    points, marks = plot.handles["artist"], cloud.marks
    if points.axes.name != "3d" and np.ma.is_masked(points.get_array()):
        points.set(offsets=element.array([0, 1]), cmap=points.cmap.with_extremes(bad=GREY))
    if marks is None:
        return
    symbols = marks.symbols("matplotlib")
    styles = {symbol: MarkerStyle(symbol) for symbol in set(symbols)}
    paths = {symbol: s.get_path().transformed(s.get_transform()) for symbol, s in styles.items()}
    points.set_paths([paths[symbol] for symbol in symbols])
    points.set(sizes=marks.sizes(size) ** 2 / 2, edgecolor=RIM, linewidth=marks.new * 1.0)
    if points.axes.name == "3d":  # it sorts the points by depth, and would leave the shapes behind
        points.get_paths = lambda: [paths[s] for s in symbols[points._z_markers_idx]]


def plotly_points(cloud: Cloud, size: float, plot: Drawn, element: Plot) -> None:
    """Split the one trace by colour and rim, so that a click on the legend hides a category."""
    trace, layout = plot.state["data"][0], plot.state["layout"]
    color, marks = cloud.color, cloud.marks
    trace.pop("uid", None)
    lines = [f"{heading}: " + text.as_text(values) for heading, values in cloud.hover.items()]
    texts = ["<br>".join(map(_inert, parts)) for parts in zip(*lines, strict=True)]
    trace.update(hovertext=np.array(texts, object), hoverinfo="text", showlegend=False)
    backend, size = ("plotly_3d", size / 2) if "z" in trace else ("plotly", size)
    columns = [key for key in ("x", "y", "z", "hovertext") if key in trace]
    groups = pd.DataFrame({"rim": marks.new if marks else False}, range(len(texts)))
    groups["name"] = color.values if color and color.palette else ""
    traces = []
    for (rim, name), rows in groups.groupby(["rim", "name"]).indices.items():
        marker: dict[str, object] = {"size": size * (1.3 if rim else 1), "color": BLUE}
        if color and color.palette:
            marker["color"] = color.palette[name]
        elif color:
            marker |= {"color": color.values[rows], "coloraxis": "coloraxis"}
        if marks:
            marker["symbol"] = marks.symbols(backend)[rows]
            marker["line"] = {"color": RIM, "width": int(rim)}
        own = {key: trace[key][rows] for key in columns}
        traces.append(trace | own | {"marker": marker, "name": _inert(name), "legendgroup": name})
    title, entries = cloud.legend()
    for label, shade, shape, rim in entries:
        shade, rim = ("rgba(0,0,0,0)" if each == CLEAR else each for each in (shade, rim))
        look = {
            "symbol": getattr(shape, backend),
            "color": shade,
            "line": {"color": rim, "width": 1},
        }
        named = {"marker": look, "name": _inert(label), "legendgroup": label, "showlegend": True}
        traces.append(trace | {key: [None] for key in columns} | named)
    plot.state["data"][:] = traces
    layout["legend"] = {"title": {"text": _inert(title or "")}, "itemsizing": "constant"}
    if color and not color.palette:
        bar: dict[str, object] = {"title": {"text": _inert(color.name)}}
        if color.ticks:
            bar |= {"tickvals": list(color.ticks), "ticktext": list(color.ticks.values())}
        layout["coloraxis"] = {"colorscale": CMAP, "colorbar": bar}
        layout["legend"]["orientation"] = "h"  # under the plot, clear of the bar


def _inert(label: str) -> str:
    """Plotly reads any two dollar signs as TeX, whatever lies between them."""
    return text.inert(label).replace("$", "&#36;")
