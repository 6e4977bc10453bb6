"""Points in a plane at equal aspect, with their trajectories and ellipses."""

from functools import partial
from typing import Any, NamedTuple

import holoviews as hv
import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._plot import points, style
from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.ellipses import ellipses
from tmi_xr._plot.key import legend_of
from tmi_xr._plot.marks import Marks
from tmi_xr._plot.points import scatter

THINNEST = 0.4  # the shortest side of a plot, as a share of the longest
_INCHES = 6  # of a square figure for print


class Axis(NamedTuple):
    name: str
    label: str
    values: Array
    time_like: bool = False

    @property
    def span(self) -> float:
        return 1.1 * float(np.nanmax(self.values) - np.nanmin(self.values))

    def limits(self, span: float) -> tuple[float, float]:
        middle = float(np.nanmax(self.values) + np.nanmin(self.values)) / 2
        return middle - span / 2, middle + span / 2


class Cloud(NamedTuple):
    """All about the points but where they lie."""

    color: Coloring | None
    hover: dict[str, Array]
    lines: list[Array]  # the positions along each trajectory
    marks: Marks | None = None
    ellipses: bool = False

    def take(self, rows: Array) -> "Cloud":
        """Return some of the points, without lines."""
        hover = {heading: values[rows] for heading, values in self.hover.items()}
        color, marks = (part and part.take(rows) for part in (self.color, self.marks))
        return Cloud(color, hover, [], marks)  # type: ignore[arg-type]

    def strokes(self, *axes: Axis) -> dict[str, Array]:
        """Return the trajectories of each colour as one line, with NaN where the pen lifts."""
        places = np.column_stack([axis.values for axis in axes])
        pieces: dict[str, list[Array]] = {}
        for rows in self.lines:
            shade = style.GREY
            if self.color and self.color.palette and len(set(self.color.values[rows])) == 1:
                shade = self.color.palette[self.color.values[rows[0]]]
            pieces.setdefault(shade, []).extend([places[rows], np.full((1, len(axes)), np.nan)])
        return {shade: np.vstack(parts[:-1]) for shade, parts in pieces.items()}


def visible_spans(*axes: Axis) -> list[float]:
    longest = max(axis.span for axis in axes) or 1.0
    return [max(axis.span, THINNEST * longest) for axis in axes]


def plane(
    x: Axis,
    y: Axis,
    cloud: Cloud,
    spans: Any = None,
    pixels: int = style.FRAME,
    key: bool = True,
    **options: Any,
) -> Any:
    """Draw the cloud. `key` says whether to show the legend or colour bar."""
    rings = ellipses(x.values, y.values, cloud.color, cloud.marks) if cloud.ellipses else []
    across, up = (
        axis._replace(values=np.concatenate([axis.values, *(ring[:, i] for _, ring in rings)]))
        for i, axis in enumerate((x, y))
    )
    spans = np.array(spans if spans and all(spans) else visible_spans(across, up))
    unit = spans.max() / pixels
    width, height = np.rint(spans / unit).astype(int).tolist()
    if key and (entries := legend_of(cloud.color, cloud.marks)[1]):
        height = max(height, style.LEGEND_LINE * (len(entries) + 4))
    frame = {
        "frame_width": width,
        "frame_height": height,
        "xlim": across.limits(width * unit),
        "ylim": up.limits(height * unit),
        "data_aspect": 1,
        "hooks": [partial(_mark_time_like, x.time_like, y.time_like)],
        **options,
    }
    layers = _layers(x, y, cloud, frame, key)
    limits = {name: frame[name] for name in ("xlim", "ylim")}
    paper = {"data_aspect": 1, "fig_inches": _INCHES * max(1, width / height) ** 0.5, **limits}
    for part in (part for layer in layers for part in layer.traverse(specs=[hv.Element])):
        style.styled(part, "plotly", **limits, **_plotly(width, height))
        style.styled(part, "matplotlib", **paper)
        style.add_hook(part, "matplotlib", partial(_mark_in_matplotlib, x.time_like, y.time_like))
    axes = [style.dimension(axis.name, axis.label) for axis in (x, y)]
    lines = []
    for shade, stroke in [*cloud.strokes(x, y).items(), *rings]:
        lines.append(hv.Curve(stroke, *axes))
        for backend in ("bokeh", "plotly", "matplotlib"):
            style.styled(lines[-1], backend, color=shade, show_legend=False)
        style.styled(lines[-1], "matplotlib", linewidth=1)
    if len(lines + layers) == 1:
        return layers[0]
    legend = {"show_legend": key, "legend_position": "right"}
    overlay = style.styled(hv.Overlay(lines + layers).collate(), **frame | legend)
    style.styled(overlay, "plotly", **limits, **_plotly(width, height))
    return style.styled(overlay, "matplotlib", show_legend=False, **paper)


def _layers(x: Axis, y: Axis, cloud: Cloud, frame: dict[str, Any], key: bool) -> list[Any]:
    """Return the points. If they become an image, the new ones stay points on top of it."""

    def layer(rows: Any, own: Cloud, key: bool) -> Any:
        hidden = {} if key else {"show_legend": False, "colorbar": False}
        return scatter(
            x.values[rows],
            y.values[rows],
            labels=(x.label, y.label),
            names=(x.name, y.name),
            color=own.color,
            marks=own.marks,
            hover=own.hover,
            **frame | hidden,
        )

    if cloud.marks is None or not points.is_raster(len(x.values)):
        return [layer(slice(None), cloud, key)]
    new = cloud.marks.new
    if cloud.marks.shapes or points.is_raster(new.sum()):
        raise InputError(
            f"Past {points.RASTERISE_ABOVE:,} points a plot is an image, which has no shapes or "
            "rims. Leave out marker=, or thin the points with .isel(sample=slice(None, None, 10))."
        )
    return [
        layer(~new, cloud.take(~new)._replace(marks=None), False),
        layer(new, cloud.take(new), key),
    ]


def _plotly(width: int, height: int) -> dict[str, Any]:
    """Plotly sizes the whole figure, so the margins are fixed and added."""
    return {"margins": (70, 60, 200, 30), "width": width + 270, "height": height + 90}


def _mark_time_like(x: bool, y: bool, plot: Any, element: Any) -> None:
    for marked, axis in ((x, plot.state.xaxis), (y, plot.state.yaxis)):
        if marked:
            axis.axis_label_text_color = axis.axis_line_color = style.RED


def _mark_in_matplotlib(x: bool, y: bool, plot: Any, element: Any) -> None:
    for marked, axis in ((x, plot.handles["axis"].xaxis), (y, plot.handles["axis"].yaxis)):
        if marked:
            axis.label.set_color(style.RED)
