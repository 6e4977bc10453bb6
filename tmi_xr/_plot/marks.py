"""The shapes of points, and the rim of new ones."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._plot.colors import categories

RIM, NEW = "black", "new points"
_NEW_SIZE, _SMALLEST_NEW = 1.3, 7  # as a multiple of the others', and in pixels


class Shape(NamedTuple):
    bokeh: str
    matplotlib: str
    plotly: str
    plotly_3d: str  # which has few
    scale: float = 1  # makes it look as large as a circle


SHAPES = (
    Shape("circle", "o", "circle", "circle"),
    Shape("triangle", "^", "triangle-up", "diamond", 1.3),
    Shape("square", "s", "square", "square"),
    Shape("diamond", "d", "diamond-tall", "x", 1.4),
    Shape("plus", "P", "cross", "cross", 1.2),
    Shape("inverted_triangle", "v", "triangle-down", "circle-open", 1.3),
    Shape("star", "*", "star", "diamond-open", 1.4),
    Shape("hex", "H", "hexagon2", "square-open"),
)


@dataclass(frozen=True)
class Marks:
    new: Array  # whether each point is
    places: Array  # of each point's shape in `SHAPES`
    name: str | None = None  # of the coord that gives the shapes
    shapes: dict[str, Shape] = field(default_factory=dict)  # in the legend's order

    def take(self, rows: Any) -> "Marks":
        return replace(self, new=self.new[rows], places=self.places[rows])

    def symbols(self, backend: str) -> Array:
        return np.array([getattr(shape, backend) for shape in SHAPES], object)[self.places]

    def sizes(self, size: float) -> Array:
        scales = np.array([shape.scale for shape in SHAPES])[self.places]
        return scales * np.where(self.new, max(_NEW_SIZE * size, _SMALLEST_NEW), size)


def marks_of(new: Array, name: str | None = None, raw: Array | None = None) -> Marks | None:
    """Give each category in `raw` a shape. Plain points need no marks."""
    if raw is None:
        return Marks(new, np.zeros(len(new), int)) if new.any() else None
    values, ordered = categories(raw, int(np.sum(~new)))
    if len(ordered) > len(SHAPES):
        raise InputError(
            f"marker= has {len(SHAPES)} shapes, and {name!r} has {len(ordered):,} values. Show it "
            "with color= or hover=, or merge some values."
        )
    places = np.argmax(values[:, None] == np.array(ordered, object), axis=1)
    return Marks(new, places, name, dict(zip(ordered, SHAPES, strict=False)))
