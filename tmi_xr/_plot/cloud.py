"""How the points of a scatter look, whichever back end draws them: colours, shapes and legend."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import colorcet
import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._plot.axes import Axis
from tmi_xr._plot.style import GREY, SLATE
from tmi_xr._plot.text import JOINER, MISSING, as_text, inert, natural_order

CMAP, RIM, NEW, CLEAR = "viridis", "black", "new points", "#ffffff00"
_LONGEST_LEGEND = 24  # entries, which fit beside a plot
_FEW_INTEGERS = 12  # up to this many distinct integers are categories, such as months

# By Bokeh's name. Plotly has few shapes in 3-D. `scale` makes each look as large as a circle.
SHAPES = pd.DataFrame(
    [
        ("circle", "o", "circle", "circle", 1),
        ("triangle", "^", "triangle-up", "diamond", 1.3),
        ("square", "s", "square", "square", 1),
        ("diamond", "d", "diamond-tall", "x", 1.4),
        ("plus", "P", "cross", "cross", 1.2),
        ("inverted_triangle", "v", "triangle-down", "circle-open", 1.3),
        ("star", "*", "star", "diamond-open", 1.4),
        ("hex", "H", "hexagon2", "square-open", 1),
    ],
    columns=["bokeh", "matplotlib", "plotly", "plotly_3d", "scale"],
).set_index("bokeh")


class Coloring(NamedTuple):
    """Colours for some points: by category if there is a `palette`, else along a colour bar."""

    name: str
    values: Array  # inert category names, or floats with NaN for gaps
    palette: Mapping[str, str] = {}  # in the legend's order
    ticks: Mapping[float, str] = {}  # on a bar of dates

    @property
    def has_legend(self) -> bool:
        return 0 < len(self.palette) <= _LONGEST_LEGEND

    def options(self, has_key: bool) -> dict[str, object]:
        """Return the Bokeh options of an element that holds `values` in a column "color"."""
        if self.palette:
            legend = {"show_legend": has_key and self.has_legend, "legend_position": "right"}
            return {"color": "color", "cmap": self.palette, **legend}
        limits = np.nanmin(self.values), np.nanmax(self.values)
        bar = {"colorbar": has_key, "clabel": inert(self.name), "clim": limits}
        bar["cticks"] = list(self.ticks.items()) or None
        return {"color": "color", "cmap": CMAP, "clipping_colors": {"NaN": GREY}, **bar}


def colors_of(name: str, raw: Array, n_old: int | None = None) -> Coloring:
    """Colour some values. Categories that the first `n_old` lack get the later colours."""
    series = pd.Series(raw).infer_objects()
    kind = series.dtype.kind
    if kind in "mM" and series.notna().any():
        marks = pd.Series(series.min() + (series.max() - series.min()) * np.linspace(0, 1, 5))
        if series.max() - series.min() >= pd.Timedelta(days=4):
            marks = marks.dt.ceil("D").clip(upper=series.max())
        days, at = ((s - series.min()) / pd.Timedelta(days=1) for s in (series, marks))
        ticks = dict(zip(at, marks.dt.round("s").astype(str), strict=True))
        return Coloring(name, days.to_numpy(float), ticks=ticks)
    if kind == "f" or (kind in "iu" and series[:n_old].nunique() > _FEW_INTEGERS):
        numbers = series.to_numpy(float)
        if (finite := np.isfinite(numbers)).any():
            return Coloring(name, np.where(finite, numbers, np.nan))
    found = categories(raw, n_old)
    shades = zip(found.categories, cycle(colorcet.b_glasbey_category10))
    palette = {category: GREY if category == MISSING else shade for category, shade in shades}
    return Coloring(name, np.asarray(found, object), palette)


def categories(raw: Array, n_old: int | None = None) -> pd.Categorical:
    """Return values as inert names, whose categories are in a legend's order."""
    found = pd.Categorical(as_text(raw)).map(inert, na_action=None)
    old = set(found[:n_old].unique())
    order = sorted(found.unique(), key=lambda n: (n == MISSING, n not in old, natural_order(n)))
    return pd.Categorical(found, order)


class Entry(NamedTuple):
    """A line of a legend."""

    label: str
    shade: str = CLEAR  # as a heading is
    shape: str = "circle"
    rim: str = CLEAR


class Cloud(NamedTuple):
    """All about some points but where they lie."""

    hover: Mapping[str, Array]  # by heading
    color: Coloring | None = None
    marker: pd.Series | None = None  # named categories, which take the `SHAPES` in turn
    n_new: int = 0  # how many of the last points are new, and have a rim
    lines: Sequence[Array] = ()  # the positions along each trajectory
    has_key: bool = True  # whether to show the legend or colour bar

    def strokes(self, axes: Sequence[Axis], plain: str = GREY) -> list[tuple[str, pd.DataFrame]]:
        """Return each colour, and its trajectories as one line with gaps between them."""
        joined: dict[str, list[int]] = {}
        for rows in self.lines:
            shade = plain
            if self.color and self.color.palette and len(set(self.color.values[rows])) == 1:
                shade = self.color.palette[self.color.values[rows[0]]]
            joined.setdefault(shade, []).extend([*rows, -1])
        points = pd.DataFrame({axis.name: axis.values for axis in axes})
        return [(shade, points.reindex(rows[:-1])) for shade, rows in joined.items()]

    def legend(self) -> tuple[str | None, list[Entry]]:
        """Return the title and the entries of one legend for colours, shapes and new points."""
        color, marker, title, entries = self.color, self.marker, None, []
        shaped = [] if marker is None else marker.cat.categories
        shapes = dict(zip(shaped, SHAPES.index, strict=False))
        if color and color.has_legend:
            both = shapes if marker is not None and marker.name == color.name else {}
            title = inert(color.name) or None
            entries = [Entry(n, s, both.pop(n, "circle")) for n, s in color.palette.items()]
        if marker is not None and shapes:
            entries += [Entry(" "), Entry(inert(marker.name))] if title else []
            taken = {entry.label for entry in entries}  # an overlay merges entries of one label
            entries += [Entry(n + JOINER * (n in taken), SLATE, s) for n, s in shapes.items()]
            title = title or inert(marker.name)
        if self.n_new:
            shade = color.palette.get(NEW, "white") if color else "white"
            entries = [*(each for each in entries if each.label != NEW), Entry(NEW, shade, rim=RIM)]
        return title, entries if self.has_key else []
