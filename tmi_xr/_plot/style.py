"""What all plots share: back ends, and users' text made inert. This imports HoloViews."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from bokeh.models import HoverTool

from tmi_xr._arrays import Array

Plot: TypeAlias = hv.core.Dimensioned  # an element, an overlay or a layout
Coord: TypeAlias = str | xr.DataArray  # a coord's name, or values to match by label

FRAME = 420  # pixels along a plot's longer side
BLUE, RED, GREY = "#1f77b4", "#d62728", "#b0b0b0"
LEGEND_LINE = 16  # pixels
CMAP = "viridis"
MISSING = "(missing)"
_JOINER = "\u2060"  # has no width


def ready(backend: str = "bokeh") -> None:
    """Load a back end, in a notebook too. The current one stays; with none, it becomes Bokeh."""
    current = hv.Store.current_backend if hv.Store.renderers else "bokeh"
    # A mere import registers a renderer, but only the extension sets up a notebook.
    page_is_bare = hv.extension.__name__ == "notebook_extension" and not hv.extension._loaded
    needed = dict.fromkeys((current, backend))
    if page_is_bare or any(name not in hv.Store.renderers for name in needed):
        hv.extension(*needed, logo=False)


def styled(element: Any, backend: str = "bokeh", /, **options: Any) -> Any:
    """Set one back end's options. Those of a back end other than Bokeh apply if it is loaded."""
    ready()
    if backend not in hv.Store.renderers:
        return element
    if backend == "bokeh" and "frame_width" in options:
        options["hooks"] = [*options.get("hooks", []), _size_by_frame]
    return element.opts(backend=backend, **options)


def add_hook(element: Any, backend: str, hook: Any) -> None:
    if backend in hv.Store.renderers:
        hooks = element.opts.get("plot", backend=backend).kwargs.get("hooks", [])
        styled(element, backend, hooks=[*hooks, hook])


def _size_by_frame(plot: Any, element: Any) -> None:
    """HoloViews asks for a fixed size without giving one, about which Bokeh logs a warning."""
    if plot.state.sizing_mode == "fixed" and None in (plot.state.width, plot.state.height):
        plot.state.sizing_mode = None


def inert(text: Any) -> str:
    """Return text that looks the same, and that no back end reads as HTML or TeX."""
    return re.sub(r"<(?=[\w/!?])|&(?=#?\w+;)|\\(?=[(\[])|\$(?=\$)", rf"\g<0>{_JOINER}", str(text))


def title(text: Any) -> str:
    """Return inert text for the `title` option, which HoloViews passes through `str.format`."""
    return inert(text).replace("{", "{{").replace("}", "}}")


def dimension(name: str, label: Any) -> hv.Dimension:
    """Return a dimension. `name` is ours, and a plain identifier; `label` may be the user's."""
    return hv.Dimension(name, label=inert(label) or name)


def hover_tool(columns: Mapping[str, Any]) -> HoverTool:
    """Return a hover, for `tools=[...]`, that shows each plain column name under its label."""
    return HoverTool(tooltips=[(str(label), f"@{{{name}}}") for name, label in columns.items()])


def as_text(values: Any) -> Array:
    """Return labels of any type as strings, with gaps marked."""
    series = pd.Series(np.asarray(values))
    text = series.astype(str)
    if series.dtype.kind == "f":
        # Six digits read best, but must not merge values, or round a date such as 20110101.
        short = series.map("{:.6g}".format)
        suffices = short[series.notna()].nunique() == series.nunique() and series.abs().max() < 1e5
        text = short if suffices else text.str.removesuffix(".0")
    # Zarr stores a missing string as "".
    return np.where(series.isna() | (text == ""), MISSING, text.to_numpy(dtype=object))


def no_tex_in_matplotlib(plot: Any, element: Any) -> None:
    """Keep Matplotlib from reading dollar signs as TeX."""
    for text in plot.handles["fig"].findobj(lambda artist: hasattr(artist, "set_parse_math")):
        if text.get_text().count("$") > 1 and "mathdefault" not in text.get_text():
            text.set_parse_math(False)
