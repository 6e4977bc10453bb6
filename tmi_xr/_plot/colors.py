"""Colours and hover texts from a coord, and the key to the colours."""

import re
from dataclasses import dataclass, field
from typing import Any

import colorcet
import numpy as np
import pandas as pd
import xarray as xr
from bokeh.models.annotations.legends import LegendItem

from tmi_xr._errors import InputError, name_some
from tmi_xr._kernels.arrays import Array
from tmi_xr._plot.style import (
    CMAP,
    GREY,
    LEGEND_LINE,
    MISSING,
    as_text,
    inert,
    no_tex_in_matplotlib,
)

PALETTE: list[str] = colorcet.b_glasbey_category10
_LONGEST_LEGEND = 22
_FEW_INTEGERS = 12  # up to this many distinct integers are categories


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


def hover_values(obj: xr.Dataset, hover: Any, dim: str) -> dict[str, Array]:
    """Return the labels along `dim`, and what `hover=` asks for."""
    asked = [] if hover is None else hover if isinstance(hover, list | tuple) else [hover]
    found = [obj[dim], *(values_along(obj, what, dim, "hover") for what in asked)]
    return {str(values.name): values.values for values in found}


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
