"""Styling a plot once, in Bokeh's terms, for every back end that is loaded."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import holoviews as hv
import numpy as np
from bokeh.models import HoverTool
from holoviews.plotting.plot import DimensionedPlot

from tmi_xr._plot.text import inert

Plot: TypeAlias = hv.core.Dimensioned  # an element, an overlay or a layout
Drawn: TypeAlias = DimensionedPlot  # a back end's figure in the making, as a hook gets it
Options: TypeAlias = dict[str, Any]  # of HoloViews, which are of all types

FRAME = 420  # pixels along a plot's longer side, so that two fit side by side
LINE = 16  # pixels that a line of a legend, or a label, takes
MOST_PANELS = 12  # by default, which fill a screen
BLUE, RED, GREY, SLATE, INK = "#1f77b4", "#d62728", "#b0b0b0", "#707070", "#333333"
_PIXELS_PER_INCH = 80  # at which Matplotlib's text is as large as Bokeh's
_PLOTLY_MARGINS = (70, 60, 200, 30)  # left, bottom, right and top, for the labels and a legend
_SHARED = "title ylabel xticks yticks xlim ylim zlim logy padding show_grid show_legend axiswise"
_PLOTLY_NAMES = {name: name for name in f"{_SHARED} cmap clim color invert_yaxis".split()}
_MATPLOTLIB_NAMES = _PLOTLY_NAMES | {
    **{name: name for name in ("data_aspect", "symmetric", "alpha", "xrotation")},
    "text_color": "color",
    "text_align": "horizontalalignment",
    "line_width": "linewidth",
    "line_dash": "linestyle",
    "fill_color": "facecolor",
}


def ready(backend: str = "bokeh") -> None:
    """Load a back end, in a notebook too. The current one stays; with none, it becomes Bokeh."""
    current = hv.Store.current_backend if hv.Store.renderers else "bokeh"
    # A mere import registers a renderer, but only the extension sets up a notebook.
    page_is_bare = hv.extension.__name__ == "notebook_extension" and not hv.extension._loaded
    needed = dict.fromkeys((current, backend))
    if page_is_bare or any(name not in hv.Store.renderers for name in needed):
        hv.extension(*needed, logo=False)


def styled_for(backend: str, plot: Plot, **options: Any) -> Plot:
    """Set those of one back end's options that the plot has, if it is loaded. Hooks add up."""
    if backend not in hv.Store.renderers or type(plot) not in hv.Store.registry[backend]:
        return plot
    # Each back end's own hook runs last, so that it sees what the others add.
    last = {"bokeh": _size_by_frame, "matplotlib": _no_tex, "plotly": _no_plotly_tex}[backend]
    earlier = plot.opts.get("plot", backend=backend).kwargs.get("hooks", [])[:-1]
    options["hooks"] = [*earlier, *options.get("hooks", []), last]
    groups = hv.Store.options(backend)[type(plot).__name__].groups.values()
    known = {name for group in groups for name in group.allowed_keywords.values}
    return plot.opts(backend=backend, **{k: v for k, v in options.items() if k in known})


def styled(plot: Plot, **options: Any) -> Plot:
    """Set Bokeh's options, and what they come to in Matplotlib and Plotly.

    `frame=(width, height)` gives the pixels between the axes. `title` may be a user's text.
    """
    ready()
    if "title" in options:  # which HoloViews passes through `str.format`
        options["title"] = inert(options["title"]).replace("{", "{{").replace("}", "}}")
    matplotlib, plotly = (
        {names[name]: value for name, value in options.items() if name in names}
        for names in (_MATPLOTLIB_NAMES, _PLOTLY_NAMES)
    )
    if frame := options.pop("frame", None):
        width, height = frame
        options |= {"frame_width": width, "frame_height": height}
        matplotlib["fig_inches"] = max(frame) / _PIXELS_PER_INCH
        matplotlib |= {} if "data_aspect" in options else {"aspect": width / height}
        left, bottom, right, top = plotly["margins"] = _PLOTLY_MARGINS
        plotly |= {"width": left + width + right, "height": bottom + height + top}
    if options.get("line_alpha") == 0:
        matplotlib["linewidth"] = 0
    if "size" in options:
        matplotlib["s"] = options["size"] ** 2 / 2
    if "fill_alpha" in options:
        matplotlib["alpha"] = options["fill_alpha"] or 0.3  # it has one alpha for rim and fill
    styled_for("matplotlib", plot, **matplotlib)
    styled_for("plotly", plot, **_without_dollars(plotly))  # an overlay runs no hooks there
    return styled_for("bokeh", plot, **options)


def overlay(parts: Iterable[Plot], **options: Any) -> Plot:
    plot = styled(hv.Overlay(list(parts)).collate(), legend_position="right", **options)
    x, y = plot.get(0).dimensions("all", label="label")[:2]
    labels = {"xlabel": x, "ylabel": options.get("ylabel", y)}
    return styled_for("plotly", plot, **_without_dollars(labels))


def layout(panels: list[Plot], columns: int, **spacing: float) -> hv.Layout:
    """`spacing` has Matplotlib's options."""
    return styled_for("matplotlib", hv.Layout(panels).cols(columns), sublabel_format="", **spacing)


def hover_tool(columns: Mapping[str, str]) -> HoverTool:
    """Return a hover, for `tools=[...]`, that shows each plain column name under its label."""
    return HoverTool(tooltips=[(label, f"@{{{name}}}") for name, label in columns.items()])


def _size_by_frame(plot: Drawn, element: Plot) -> None:
    """HoloViews asks for a fixed size without giving one, about which Bokeh logs a warning."""
    if plot.state.sizing_mode == "fixed" and None in (plot.state.width, plot.state.height):
        plot.state.sizing_mode = None


def _no_tex(plot: Drawn, element: Plot) -> None:
    """Keep Matplotlib from reading dollar signs as TeX."""
    for text in plot.handles["fig"].findobj(lambda artist: hasattr(artist, "set_parse_math")):
        if text.get_text().count("$") > 1 and "mathdefault" not in text.get_text():
            text.set_parse_math(False)


def _no_plotly_tex(plot: Drawn, element: Plot) -> None:
    plot.state.update(_without_dollars(plot.state))


def _without_dollars(part: Any) -> Any:
    """Escape every text in Plotly's options or figure. It reads any two dollar signs as TeX."""
    if isinstance(part, dict):
        return {key: _without_dollars(value) for key, value in part.items()}
    if isinstance(part, np.ndarray) and part.dtype.kind in "OU":
        part = list(part)
    if isinstance(part, list | tuple):
        return type(part)(map(_without_dollars, part))
    return part.replace("$", "&#36;") if isinstance(part, str) else part
