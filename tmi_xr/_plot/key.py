"""One legend for the colours, the shapes and the new points, in each back end."""

from typing import Any, NamedTuple

import numpy as np
from bokeh.models.annotations.legends import Legend, LegendItem

from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.marks import NEW, RIM, SHAPES, Marks, Shape
from tmi_xr._plot.style import LEGEND_LINE, inert, no_tex_in_matplotlib

_NEUTRAL = "#707070"
CLEAR = "#ffffff00"


class Entry(NamedTuple):
    label: str
    shade: str = CLEAR  # as a heading is
    shape: Shape = SHAPES[0]
    rim: str = CLEAR


def legend_of(color: Coloring | None, marks: Marks | None) -> tuple[str | None, list[Entry]]:
    """Return the title and the entries."""
    title, entries = None, []
    shapes = dict(marks.shapes) if marks else {}
    if color and color.has_legend:
        together = shapes if marks and marks.name == color.name else {}
        title = inert(color.name) or None
        entries = [
            Entry(n, shade, together.pop(n, SHAPES[0])) for n, shade in color.palette.items()
        ]
    if marks and shapes:
        entries += [Entry(" "), Entry(inert(marks.name))] if title else []
        entries += [Entry(name, _NEUTRAL, shape) for name, shape in shapes.items()]
        title = title or inert(marks.name)
    if marks and marks.new.any():
        shade = color.palette.get(NEW, "white") if color else "white"
        entries = [*(entry for entry in entries if entry.label != NEW), Entry(NEW, shade, rim=RIM)]
    return title, entries


def key_in_bokeh(color: Coloring | None, marks: Marks | None, plot: Any, element: Any) -> None:
    """Bokeh lists categories as it meets them, and knows of no shapes; list our entries instead."""
    title, entries = legend_of(color, marks)
    if not entries:
        return
    renderer, rows = plot.handles["glyph_renderer"], {}
    if marks is None:
        found, first = np.unique(element.dimension_values("color"), return_index=True)
        rows = dict(zip(found, first.tolist(), strict=True))
        entries = [entry for entry in entries if entry.label in rows]

    def item(entry: Entry) -> LegendItem:
        label: Any = {"value": entry.label}
        if rows and not plot.overlaid:
            return LegendItem(label=label, renderers=[renderer], index=rows[entry.label])
        # An overlay keeps only one entry for each renderer.
        look = {"fill_color": entry.shade, "line_color": entry.rim, "marker": entry.shape.bokeh}
        mark = plot.state.scatter([np.nan], [np.nan], size=8 * entry.shape.scale, **look)
        return LegendItem(label=label, renderers=[mark])

    if not plot.state.legend:
        plot.state.add_layout(Legend(), "right")
    legend = plot.state.legend[0]
    others = [each for each in legend.items if renderer not in each.renderers]
    legend.items = [*map(item, entries), *others]
    legend.update(title=title, border_line_alpha=0, spacing=0, padding=4, visible=True)
    legend.update(glyph_height=LEGEND_LINE, label_height=LEGEND_LINE)


def key_in_matplotlib(color: Coloring | None, marks: Marks | None, plot: Any, element: Any) -> None:
    """Add the colour bar, and the legend."""
    from matplotlib.lines import Line2D

    axes = plot.handles["axis"]
    left = 1.2 if axes.name == "3d" else 1.02
    if color and not color.palette:  # HoloViews would draw two bars in 3-D
        slot = axes.inset_axes([left + 0.02, 0.1, 0.04, 0.8])
        bar = axes.figure.colorbar(plot.handles["artist"], cax=slot, label=color.name)
        if color.ticks:
            bar.set_ticks([at for at, _ in color.ticks], labels=[text for _, text in color.ticks])
        left += 0.22 + 0.12 * bool(color.ticks)
    title, entries = legend_of(color, marks)
    if entries:
        handles = [
            Line2D([], [], color=e.shade, mec=e.rim, marker=e.shape.matplotlib, ms=8, linestyle="")
            for e in entries
        ]
        labels = [entry.label for entry in entries]
        place = {"loc": "center left", "bbox_to_anchor": (left, 0.5), "frameon": False}
        # As an artist of its own, it outlasts an overlay's removal of the axes' legend.
        legend = axes.add_artist(axes.legend(handles, labels, title=title, **place))
        legend.set_clip_on(False)
        axes.legend_ = None
    no_tex_in_matplotlib(plot, element)
