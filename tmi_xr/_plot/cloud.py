"""What a scatter shows, whichever back end draws it: its axes, and how each point looks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import holoviews as hv
import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._plot import text
from tmi_xr._plot.colors import Coloring, categories
from tmi_xr._plot.style import GREY

RIM, NEW, CLEAR, _SLATE = "black", "new points", "#ffffff00", "#707070"
_NEW_SIZE, _SMALLEST_NEW = 1.3, 7  # a multiple of the others', and pixels, at which a rim shows


class Axis(NamedTuple):
    name: str  # a plain identifier, by which plots share an axis
    label: str
    values: Array
    time_like: bool = False

    @property
    def dim(self) -> hv.Dimension:
        return text.dimension(self.name, self.label)

    @property
    def span(self) -> float:
        return 1.1 * float(np.nanmax(self.values) - np.nanmin(self.values))

    def limits(self, span: float) -> tuple[float, float]:
        middle = float(np.nanmax(self.values) + np.nanmin(self.values)) / 2
        return middle - span / 2, middle + span / 2


class Shape(NamedTuple):
    bokeh: str
    matplotlib: str
    plotly: str
    plotly_3d: str  # which has few
    scale: float = 1  # makes it look as large as a circle


_SHAPES = (
    Shape("circle", "o", "circle", "circle"),
    Shape("triangle", "^", "triangle-up", "diamond", 1.3),
    Shape("square", "s", "square", "square"),
    Shape("diamond", "d", "diamond-tall", "x", 1.4),
    Shape("plus", "P", "cross", "cross", 1.2),
    Shape("inverted_triangle", "v", "triangle-down", "circle-open", 1.3),
    Shape("star", "*", "star", "diamond-open", 1.4),
    Shape("hex", "H", "hexagon2", "square-open"),
)


class Marks(NamedTuple):
    """The shapes of points, and the rim of new ones."""

    new: Array  # whether each point is
    places: Array  # of each point's shape in `_SHAPES`
    name: str = ""  # of the coord that gives the shapes
    categories: Sequence[str] = ()  # in the order of their shapes

    def symbols(self, backend: str) -> Array:
        return np.array([getattr(shape, backend) for shape in _SHAPES], object)[self.places]

    def sizes(self, size: float) -> Array:
        scales = np.array([shape.scale for shape in _SHAPES])[self.places]
        return scales * np.where(self.new, max(_NEW_SIZE * size, _SMALLEST_NEW), size)


def marks_of(name: str, raw: Array, new: Array) -> Marks:
    """Give each category in `raw` a shape."""
    values, ordered = categories(raw, int(np.sum(~new)))
    if len(ordered) > len(_SHAPES):
        raise InputError(
            f"marker= has {len(_SHAPES)} shapes, and {name!r} has {len(ordered):,} values. Show it "
            "with color= or hover=, or merge some values."
        )
    return Marks(
        new, np.argmax(values[:, None] == np.array(ordered, object), axis=1), name, ordered
    )


class Entry(NamedTuple):
    """A line of a legend."""

    label: str
    shade: str = CLEAR  # as a heading is
    shape: Shape = _SHAPES[0]
    rim: str = CLEAR


class Cloud(NamedTuple):
    """All about some points but where they lie."""

    color: Coloring | None = None
    hover: Mapping[str, Array] = {}  # by heading
    marks: Marks | None = None
    lines: Sequence[Array] = ()  # the positions along each trajectory
    has_key: bool = True  # whether to show the legend or colour bar

    def strokes(self, *axes: Axis, plain: str = GREY) -> dict[str, list[Array]]:
        """Return the trajectories of each colour as one line, with NaN between them."""
        joined: dict[str, list[int]] = {}
        for rows in self.lines:
            shade = plain
            if self.color and self.color.palette and len(set(self.color.values[rows])) == 1:
                shade = self.color.palette[self.color.values[rows[0]]]
            joined.setdefault(shade, []).extend([-1, *rows])
        *others, last = axes
        return {
            shade: [
                *(a.values[rows] for a in others),
                np.where(rows < 0, np.nan, last.values[rows]),
            ]
            for shade, rows in ((shade, np.array(rows[1:])) for shade, rows in joined.items())
        }

    def legend(self) -> tuple[str | None, list[Entry]]:
        """Return the title and the entries of one legend for colours, shapes and new points."""
        color, marks, title, entries = self.color, self.marks, None, []
        shapes = dict(zip(marks.categories, _SHAPES, strict=False)) if marks else {}
        if color and color.has_legend:
            both = shapes if marks and marks.name == color.name else {}
            title = text.inert(color.name) or None
            entries = [Entry(n, s, both.pop(n, _SHAPES[0])) for n, s in color.palette.items()]
        if marks and shapes:
            entries += [Entry(" "), Entry(text.inert(marks.name))] if title else []
            taken = {entry.label for entry in entries}  # an overlay merges entries of one label
            entries += [Entry(n + text.JOINER * (n in taken), _SLATE, s) for n, s in shapes.items()]
            title = title or text.inert(marks.name)
        if marks and marks.new.any():
            shade = color.palette.get(NEW, "white") if color else "white"
            entries = [*(each for each in entries if each.label != NEW), Entry(NEW, shade, rim=RIM)]
        return title, entries if self.has_key else []
