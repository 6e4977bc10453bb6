"""Colours from a coord."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple, TypeAlias

import colorcet
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._plot.style import CMAP, GREY
from tmi_xr._plot.text import MISSING, as_text, inert
from tmi_xr._schema.arguments import values_along

Coord: TypeAlias = str | xr.DataArray  # a coord's name, or values to match by label
_LONGEST_LEGEND = 24  # entries, which fit beside a plot
_FEW_INTEGERS = 12  # up to this many distinct integers are categories, such as months


class Coloring(NamedTuple):
    """Colours for some points: by category if there is a `palette`, else along a colour bar."""

    name: str
    raw: Array  # as given
    values: Array  # inert category names, or floats with NaN for gaps
    palette: Mapping[str, str] = {}  # in the legend's order
    limits: tuple[float, float] = (0, 1)  # of the colour bar
    ticks: Mapping[float, str] = {}  # on a bar of dates

    @property
    def has_legend(self) -> bool:
        return 0 < len(self.palette) <= _LONGEST_LEGEND

    def take(self, rows: Array | slice) -> "Coloring":
        """Return the colours that these points have among all."""
        return self._replace(raw=self.raw[rows], values=self.values[rows])

    def options(self, has_key: bool) -> dict[str, object]:
        """Return the Bokeh options of an element that holds `values` in a column "color"."""
        if self.palette:
            legend = {"show_legend": has_key and self.has_legend, "legend_position": "right"}
            return {"color": "color", "cmap": self.palette, **legend}
        bar = {"colorbar": has_key, "clabel": inert(self.name), "clim": self.limits}
        bar["cticks"] = list(self.ticks.items()) or None
        return {"color": "color", "cmap": CMAP, "clipping_colors": {"NaN": GREY}, **bar}


def listed(hover: Coord | Sequence[Coord] | None) -> Sequence[Coord]:
    return [] if hover is None else [hover] if isinstance(hover, str | xr.DataArray) else hover


def coloring(ds: xr.Dataset, color: Coord | None, dim: str) -> Coloring | None:
    """Return the colours that `color=` asks for."""
    if color is None:
        return None
    array = values_along(ds, color, dim, "color")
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
        ticks = dict(zip(at, marks.dt.round("s").astype(str), strict=True))
        return Coloring(name, raw, days.to_numpy(float), limits=(0, days.max()), ticks=ticks)
    if kind == "f" or (kind in "iu" and series[:n_first].nunique() > _FEW_INTEGERS):
        numbers = series.to_numpy(float)
        if (finite := np.isfinite(numbers)).any():
            limits = numbers[finite].min(), numbers[finite].max()
            return Coloring(name, raw, np.where(finite, numbers, np.nan), limits=limits)
    values, ordered = categories(raw, n_first)
    shades = zip(ordered, cycle(colorcet.b_glasbey_category10))
    return Coloring(name, raw, values, {n: GREY if n == MISSING else shade for n, shade in shades})


def categories(raw: Array, n_first: int | None = None) -> tuple[Array, list[str]]:
    """Return values as inert names, and those names in a legend's order."""
    codes, found = pd.factorize(as_text(raw))
    names = np.array([inert(text) for text in found], dtype=object)
    first = set(names[np.unique(codes[:n_first])])
    return names[codes], sorted(
        names, key=lambda n: (n == MISSING, n not in first, natural_order(n))
    )


def natural_order(text: str) -> list[tuple[int, str] | str]:
    """Put "day 2" before "day 10"."""
    return [(len(part), part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]
