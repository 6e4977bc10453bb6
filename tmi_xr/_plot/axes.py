"""Axes with their values, and the lines that are drawn along them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import holoviews as hv
import numpy as np
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array
from tmi_xr._plot.style import Options, Plot, styled
from tmi_xr._plot.text import inert, shortened

_THINNEST = 0.4  # the shortest side of a plot, as a share of the longest, that has room for labels
_MOST_TICKS = 9  # on a log axis, whose labels then stay apart


class Axis(NamedTuple):
    name: str  # a plain identifier, by which plots share an axis
    label: str  # may be a user's text
    values: Array
    limits: tuple[float, float] | None = None
    ticks: list[tuple[float, str]] | None = None
    time_like: bool = False

    @property
    def dim(self) -> hv.Dimension:
        return hv.Dimension(self.name, label=inert(self.label) or self.name)

    @property
    def span(self) -> float:
        """The range of the values, with a margin."""
        return 1.1 * float(np.nanmax(self.values) - np.nanmin(self.values))

    def centred(self, span: float) -> tuple[float, float]:
        """Return limits so far apart, with the values in their middle."""
        middle = float(np.nanmax(self.values) + np.nanmin(self.values)) / 2
        return middle - span / 2, middle + span / 2


def log_axis(name: str, label: str, values: Array, unit: str = "") -> Axis:
    """Return an axis of log₁₀ values, with any zeros on a line of their own below the others.

    A true log axis has no place for zeros, or for an image.
    """
    logs = np.log10(values[values > 0]) if values.any() else np.zeros(1)
    low, high = int(np.floor(logs.min())), int(np.ceil(logs.max()))
    marks = np.add.outer(np.arange(low, high + 1), np.log10([1, 2, 5])).ravel()
    marks = marks[np.sum(marks <= logs.min()) - 1 : np.sum(marks < logs.max()) + 1]
    step = 1 + (high - low) // _MOST_TICKS
    labelled = marks if high - low <= 2 else marks[marks % step == 0]
    ticks, zero = [(float(mark), f"{10**mark:g}{unit}") for mark in labelled], marks[0] - step / 2
    bottom, ticks = (marks[0], ticks) if values.all() else (zero, [(zero, "0"), *ticks])
    heights = np.log10(values, out=np.full(values.shape, zero), where=values > 0)
    return Axis(name, label, heights, (bottom - 0.2, marks[-1] + 0.1), ticks)


def named_axis(name: str, label: str, names: Sequence[str] | Array) -> Axis:
    """Return an axis with these names at 0, 1, 2 and so on."""
    ticks: list[tuple[float, str]] = [(at, inert(shortened(n))) for at, n in enumerate(names)]
    return Axis(name, label, np.arange(len(names)), (-0.7, max(1, len(names)) - 0.3), ticks)


def visible_spans(axes: Sequence[Axis]) -> Array:
    spans = np.array([axis.span for axis in axes])
    return np.maximum(spans, _THINNEST * (spans.max() or 1.0))


def axis_options(axes: Sequence[Axis]) -> Options:
    """Return the limits and ticks that these axes have, as HoloViews names them."""
    options: Options = {}
    for letter, axis in zip("xyz", axes, strict=False):
        options |= {f"{letter}lim": axis.limits, f"{letter}ticks": axis.ticks}
    return {name: value for name, value in options.items() if value}


def curve(axes: Sequence[Axis], line: ArrayLike | None = None, **options: Any) -> hv.Curve:
    """Draw a line, with a column for each axis. By default it joins the axes' own values."""
    points = tuple(axis.values for axis in axes) if line is None else line
    drawn = hv.Curve(points, *(axis.dim for axis in axes), label=options.pop("label", ""))
    return styled(drawn, show_legend=bool(drawn.label), **options)


def paths(axes: Sequence[Axis], lines: Iterable[Array], label: str = "", **options: Any) -> Plot:
    """Draw many lines in one colour. Each has a row for each of its points."""
    drawn = hv.Path(list(lines), [axis.dim for axis in axes], label=label)
    return styled(drawn, show_legend=bool(label), **{"line_width": 1} | options)
