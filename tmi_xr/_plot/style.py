"""What all plots share: back ends, inert text, colours by a coord, and the scatter.

Importing this module imports HoloViews, so the accessor imports plots inside its methods.

    ready()                          before a plot is built (`styled` and `scatter` call it)
    styled(element, **options)       Bokeh options, whichever back end is current
    inert(text), title(text)         users' text for a label, tick or legend; for `title=`
    dimension("x", text)             a plain column name that is shown as users' text
    hover_tool({"column": text})     a Bokeh hover over plain column names
    coloring(obj, color)             colours from a coord, a variable or a DataArray
    scatter(x, y, labels=, ...)      points, or a raster of them if there are many
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import colorcet
import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from bokeh.models import HoverTool
from bokeh.models.annotations.legends import LegendItem

from tmi_xr._errors import InputError, name_some
from tmi_xr._kernels.arrays import Array

RASTERISE_ABOVE = 50_000
FRAME = 420  # pixels along a plot's longer side
BLUE, RED, GREY = "#1f77b4", "#d62728", "#b0b0b0"
PALETTE: list[str] = colorcet.b_glasbey_category10
LEGEND_LINE = 16  # pixels
CMAP = "viridis"
MISSING = "(missing)"

_LONGEST_LEGEND = 22
_FEW_INTEGERS = 12  # up to this many distinct integers are categories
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
    text = series.map("{:.6g}".format) if series.dtype.kind == "f" else series.astype(str)
    # Zarr stores a missing string as "".
    return np.where(series.isna() | (text == ""), MISSING, text.to_numpy(dtype=object))


@dataclass(frozen=True)
class Coloring:
    """Colours for some points: by category if there is a `palette`, else along a colour bar."""

    name: str
    raw: Array  # as given
    values: Array  # inert category names, or floats with NaN for gaps
    palette: dict[str, str] = field(default_factory=dict)  # in the legend's order
    ticks: list[tuple[float, str]] = field(default_factory=list)  # for dates

    @property
    def has_legend(self) -> bool:
        return 0 < len(self.palette) <= _LONGEST_LEGEND

    def take(self, rows: Any) -> "Coloring":
        return Coloring(self.name, self.raw[rows], self.values[rows], self.palette, self.ticks)

    def options(self) -> dict[str, Any]:
        """Return the Bokeh options of an element that holds `values` in a column "color"."""
        if self.palette:
            legend = {"show_legend": self.has_legend, "legend_position": "right"}
            return {"color": "color", "cmap": self.palette, **legend}
        bar = {"colorbar": True, "clabel": inert(self.name), "cticks": self.ticks or None}
        return {"color": "color", "cmap": CMAP, "clipping_colors": {"NaN": GREY}, **bar}


def values_along(obj: xr.Dataset | xr.DataArray, what: Any, dim: str, argument: str) -> Any:
    """Return the DataArray along `dim` that a plot's argument names or is, matched by label."""
    if isinstance(what, xr.DataArray):
        if what.dims != (dim,):
            raise InputError(f"{argument}= must lie along {dim!r} alone, not {what.dims}.")
        if dim in what.indexes and dim in obj.indexes:
            if len(lacking := obj.indexes[dim].difference(what.indexes[dim], sort=False)):
                raise InputError(f"{argument}= has no value for {name_some(lacking)}. Add them.")
            return what.sel({dim: obj.indexes[dim]})
        if what.size != obj.sizes[dim]:
            raise InputError(f"{argument}= has {what.size} values, and needs {obj.sizes[dim]}.")
        return what
    variables = obj.variables if isinstance(obj, xr.Dataset) else obj.coords
    choices = [name for name in variables if obj[name].dims == (dim,)]
    if not isinstance(what, str) or what not in [*choices, dim]:
        raise InputError(
            f"{argument}= must name a coord along {dim!r}, or be a DataArray, but it is "
            f"{name_some([what])}. The choices are {name_some(choices, 30)}."
        )
    return obj[what]


def coloring(obj: xr.Dataset | xr.DataArray, color: Any, dim: str = "sample") -> Coloring | None:
    """Return the colours that `color=` asks for: None, a name along `dim`, or a DataArray."""
    if color is None:
        return None
    array = values_along(obj, color, dim, "color")
    name, raw = "color" if array.name is None else str(array.name), array.values
    series = pd.Series(raw).infer_objects()
    kind = series.dtype.kind
    if kind in "mM" and series.notna().any():
        marks = pd.Series(series.min() + (series.max() - series.min()) * np.linspace(0, 1, 5))
        if series.max() - series.min() >= pd.Timedelta(days=4):
            marks = marks.dt.ceil("D").clip(upper=series.max())
        days, at = ((s - series.min()) / pd.Timedelta(days=1) for s in (series, marks))
        ticks = list(zip(at, marks.dt.round("s").astype(str), strict=True))
        return Coloring(name, raw, days.to_numpy(float), ticks=ticks)
    if kind == "f" or (kind in "iu" and series.nunique() > _FEW_INTEGERS):
        numbers = series.to_numpy(float)
        if np.isfinite(numbers).any():
            return Coloring(name, raw, np.where(np.isfinite(numbers), numbers, np.nan))
    codes, found = pd.factorize(as_text(raw))
    names = np.array([inert(text) for text in found], dtype=object)
    ordered = sorted(set(names) - {MISSING}, key=_natural_order)
    palette = {text: PALETTE[i % len(PALETTE)] for i, text in enumerate(ordered)}
    return Coloring(
        name, raw, names[codes], palette | ({MISSING: GREY} if MISSING in found else {})
    )


def _natural_order(text: str) -> list[Any]:
    """Put "day 2" before "day 10"."""
    return [(len(part), part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]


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
        from tmi_xr._plot.raster import raster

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


def order_legend(color: Coloring | None, plot: Any, element: Any) -> None:
    """Bokeh lists categories as it meets them; list them as the palette does."""
    if color is None or not color.has_legend:
        return
    renderer = plot.handles["glyph_renderer"]
    found, first = np.unique(element.dimension_values("color"), return_index=True)
    rows = dict(zip(found, first.tolist(), strict=True))

    def entry(name: str) -> LegendItem:
        if not plot.overlaid:
            return LegendItem(label={"value": name}, renderers=[renderer], index=rows[name])
        # An overlay keeps only one entry for each renderer.
        mark = plot.state.scatter([np.nan], [np.nan], color=color.palette[name], size=8)
        return LegendItem(label={"value": name}, renderers=[mark])

    for legend in plot.state.legend:
        if any(renderer in item.renderers for item in legend.items):
            others = [item for item in legend.items if renderer not in item.renderers]
            legend.items = [entry(name) for name in color.palette if name in rows] + others
            legend.update(title=inert(color.name), border_line_alpha=0, spacing=0, padding=4)
            legend.update(glyph_height=LEGEND_LINE, label_height=LEGEND_LINE)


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


def key_in_matplotlib(color: Coloring | None, plot: Any, element: Any) -> None:
    """Add the legend or colour bar."""
    from matplotlib.lines import Line2D

    axes = plot.handles["axis"]
    if color and color.has_legend:
        marks = [Line2D([], [], color=c, marker="o", linestyle="") for c in color.palette.values()]
        place = {"loc": "center left", "bbox_to_anchor": (1.02, 0.5), "frameon": False}
        # As an artist of its own, it outlasts an overlay's removal of the axes' legend.
        legend = axes.add_artist(axes.legend(marks, color.palette, title=color.name, **place))
        legend.set_clip_on(False)
        axes.legend_ = None
    elif color and not color.palette:  # HoloViews would draw two bars in 3-D
        slot = axes.inset_axes([1.25 if axes.name == "3d" else 1.04, 0.1, 0.04, 0.8])
        bar = axes.figure.colorbar(plot.handles["artist"], cax=slot, label=color.name)
        if color.ticks:
            bar.set_ticks([at for at, _ in color.ticks], labels=[text for _, text in color.ticks])
    no_tex_in_matplotlib(plot, element)


def no_tex_in_matplotlib(plot: Any, element: Any) -> None:
    """Keep Matplotlib from reading dollar signs as TeX."""
    for text in plot.handles["fig"].findobj(lambda artist: hasattr(artist, "set_parse_math")):
        if text.get_text().count("$") > 1 and "mathdefault" not in text.get_text():
            text.set_parse_math(False)
