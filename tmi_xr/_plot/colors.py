"""Colours and hover texts from a coord."""

import re
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any

import colorcet
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._plot.style import (
    CMAP,
    GREY,
    MISSING,
    as_text,
    inert,
)
from tmi_xr._schema.along import values_along

PALETTE: list[str] = colorcet.b_glasbey_category10
_LONGEST_LEGEND = 24
_FEW_INTEGERS = 12  # up to this many distinct integers are categories


@dataclass(frozen=True)
class Coloring:
    """Colours for some points: by category if there is a `palette`, else along a colour bar."""

    name: str
    raw: Array  # as given
    values: Array  # inert category names, or floats with NaN for gaps
    palette: dict[str, str] = field(default_factory=dict)  # in the legend's order
    ticks: list[tuple[float, str]] = field(default_factory=list)  # for dates
    limits: tuple[float, float] | None = None  # of the colour bar, if not those of the values

    @property
    def has_legend(self) -> bool:
        return 0 < len(self.palette) <= _LONGEST_LEGEND

    def take(self, rows: Any) -> "Coloring":
        """Return the colours that these points have among all."""
        limits = None if self.palette else (np.nanmin(self.values), np.nanmax(self.values))
        return replace(
            self, raw=self.raw[rows], values=self.values[rows], limits=self.limits or limits
        )

    def options(self) -> dict[str, Any]:
        """Return the Bokeh options of an element that holds `values` in a column "color"."""
        if self.palette:
            legend = {"show_legend": self.has_legend, "legend_position": "right"}
            return {"color": "color", "cmap": self.palette, **legend}
        bar = {"colorbar": True, "clabel": inert(self.name), "cticks": self.ticks or None}
        bar |= {"clim": self.limits} if self.limits else {}
        return {"color": "color", "cmap": CMAP, "clipping_colors": {"NaN": GREY}, **bar}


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
    return colors_of("color" if array.name is None else str(array.name), array.values)


def colors_of(name: str, raw: Array, n_first: int | None = None) -> Coloring:
    """Colour some values. Categories that the first `n_first` lack get the later colours."""
    series = pd.Series(raw).infer_objects()
    kind = series.dtype.kind
    if kind in "mM" and series.notna().any():
        marks = pd.Series(series.min() + (series.max() - series.min()) * np.linspace(0, 1, 5))
        if series.max() - series.min() >= pd.Timedelta(days=4):
            marks = marks.dt.ceil("D").clip(upper=series.max())
        days, at = ((s - series.min()) / pd.Timedelta(days=1) for s in (series, marks))
        ticks = list(zip(at, marks.dt.round("s").astype(str), strict=True))
        return Coloring(name, raw, days.to_numpy(float), ticks=ticks)
    if kind == "f" or (kind in "iu" and series[:n_first].nunique() > _FEW_INTEGERS):
        numbers = series.to_numpy(float)
        if np.isfinite(numbers).any():
            return Coloring(name, raw, np.where(np.isfinite(numbers), numbers, np.nan))
    values, ordered = categories(raw, n_first)
    shades = zip(ordered, cycle(PALETTE))
    return Coloring(name, raw, values, {n: GREY if n == MISSING else shade for n, shade in shades})


def categories(raw: Array, n_first: int | None = None) -> tuple[Array, list[str]]:
    """Return values as inert names, and those names in a legend's order."""
    codes, found = pd.factorize(as_text(raw))
    names = np.array([inert(text) for text in found], dtype=object)
    first = set(names[np.unique(codes[:n_first])])
    return names[codes], sorted(
        names, key=lambda n: (n == MISSING, n not in first, _natural_order(n))
    )


def _natural_order(text: str) -> list[Any]:
    """Put "day 2" before "day 10"."""
    return [(len(part), part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]
