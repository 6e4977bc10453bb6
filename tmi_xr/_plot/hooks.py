"""What HoloViews leaves out of a scatter in each back end: our legend, shapes and hover labels."""

import numpy as np
from bokeh.core.properties import value
from bokeh.models.annotations.legends import Legend, LegendItem

from tmi_xr._plot.cloud import CLEAR, CMAP, RIM, SHAPES, Cloud, Entry
from tmi_xr._plot.style import BLUE, GREY, LINE, Drawn, Plot
from tmi_xr._plot.text import inert


def bokeh_legend(cloud: Cloud, plot: Drawn, element: Plot) -> None:
    """Bokeh lists categories as it meets them, and knows of no shapes."""
    title, entries = cloud.legend()
    if not entries:
        return

    def item(entry: Entry) -> LegendItem:
        look = {"fill_color": entry.shade, "line_color": entry.rim, "marker": entry.shape}
        mark = plot.state.scatter([np.nan], [np.nan], size=8 * SHAPES.scale[entry.shape], **look)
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
            Line2D([], [], color=shade, mec=rim, marker=SHAPES.matplotlib[shape], ms=8, ls="")
            for _, shade, shape, rim in entries
        ]
        labels = [entry.label for entry in entries]
        place = {"loc": "center left", "bbox_to_anchor": (left, 0.5), "frameon": False}
        # As an artist of its own, it outlasts an overlay's removal of the axes' legend.
        axes.add_artist(axes.legend(handles, labels, title=title, **place)).set_clip_on(False)
        axes.legend_ = None


def matplotlib_points(plot: Drawn, element: Plot) -> None:
    """HoloViews gives all points one shape, and Matplotlib hides those whose colour is NaN."""
    from matplotlib.markers import MarkerStyle

    points = plot.handles["artist"]
    if points.axes.name != "3d" and np.ma.is_masked(points.get_array()):
        points.set(offsets=element.array([0, 1]), cmap=points.cmap.with_extremes(bad=GREY))
    if "symbol" not in element.vdims:
        return
    styles = SHAPES.matplotlib.map(MarkerStyle)
    outlines = styles.map(lambda s: s.get_path().transformed(s.get_transform()))[element["symbol"]]
    points.set_paths(list(outlines))
    points.set(sizes=element["diameter"] ** 2 / 2, edgecolor=RIM, linewidth=element["rim"])
    if points.axes.name == "3d":  # it sorts the points by depth, and would leave the shapes behind
        points.get_paths = lambda: list(outlines.iloc[points._z_markers_idx])


def plotly_points(cloud: Cloud, plot: Drawn, element: Plot) -> None:
    """Split the one trace by category, so that a click on the legend hides one."""
    trace, layout, color = plot.state["data"][0], plot.state["layout"], cloud.color
    trace.pop("uid", None)
    lines = [f"{heading}: " + element[f"hover_{i}"] for i, heading in enumerate(cloud.hover)]
    texts = ["<br>".join(map(inert, parts)) for parts in zip(*lines, strict=True)]
    trace.update(hovertext=np.array(texts, object), hoverinfo="text", showlegend=False)
    shapes, scale = (SHAPES.plotly_3d, 0.5) if "z" in trace else (SHAPES.plotly, 1)
    columns = [key for key in ("x", "y", "z", "hovertext") if key in trace]
    frame = element.data.assign(category=element["color"] if color and color.palette else "")
    groups, traces = frame.groupby(["rim", "category", "symbol", "diameter"]).indices, []
    for (rim, name, shape, diameter), rows in groups.items():
        marker = {"size": scale * diameter / SHAPES.scale[shape], "symbol": shapes[shape]}
        marker |= {"color": BLUE, "line": {"color": RIM, "width": rim}}
        if color and color.palette:
            marker["color"] = color.palette[name]
        elif color:
            marker |= {"color": element["color"][rows], "coloraxis": "coloraxis"}
        own = {key: trace[key][rows] for key in columns}
        traces.append(trace | own | {"marker": marker, "name": name, "legendgroup": name})
    title, entries = cloud.legend()
    for label, shade, shape, rim in entries:
        shade, rim = ("rgba(0,0,0,0)" if each == CLEAR else each for each in (shade, rim))
        marker = {"symbol": shapes[shape], "color": shade, "line": {"color": rim, "width": 1}}
        named = {"marker": marker, "name": label, "legendgroup": label, "showlegend": True}
        traces.append(trace | {key: [None] for key in columns} | named)
    plot.state["data"][:] = traces
    layout["legend"] = {"title": {"text": title or ""}, "itemsizing": "constant"}
    if color and not color.palette:
        bar: dict[str, object] = {"title": {"text": inert(color.name)}}
        if color.ticks:
            bar |= {"tickvals": list(color.ticks), "ticktext": list(color.ticks.values())}
        layout["coloraxis"] = {"colorscale": CMAP, "colorbar": bar}
        layout["legend"] |= {"orientation": "h", "y": 1, "yanchor": "bottom"}  # clear of the bar
