"""Points in a plane at equal aspect, with their trajectories."""

from functools import partial
from typing import Any, NamedTuple

import holoviews as hv
import numpy as np

from tmi_xr._kernels.arrays import Array
from tmi_xr._plot import style
from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.points import scatter

THINNEST = 0.4  # the shortest side of a plot, as a share of the longest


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

    def strokes(self, *axes: Axis) -> dict[str, Array]:
        """Return the trajectories of each colour as one line, with NaN where the pen lifts."""
        points = np.column_stack([axis.values for axis in axes])
        pieces: dict[str, list[Array]] = {}
        for rows in self.lines:
            shade = style.GREY
            if self.color and self.color.palette and len(set(self.color.values[rows])) == 1:
                shade = self.color.palette[self.color.values[rows[0]]]
            pieces.setdefault(shade, []).extend([points[rows], np.full((1, len(axes)), np.nan)])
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
    spans = np.array(spans if spans and all(spans) else visible_spans(x, y))
    unit = spans.max() / pixels
    width, height = np.rint(spans / unit).astype(int).tolist()
    if key and cloud.color and cloud.color.has_legend:
        height = max(height, style.LEGEND_LINE * (len(cloud.color.palette) + 4))
    frame = {
        "frame_width": width,
        "frame_height": height,
        "xlim": x.limits(width * unit),
        "ylim": y.limits(height * unit),
        "data_aspect": 1,
        "hooks": [partial(_mark_time_like, x.time_like, y.time_like)],
        **options,
    }
    hidden = {} if key else {"show_legend": False, "colorbar": False}
    points = scatter(
        x.values,
        y.values,
        labels=(x.label, y.label),
        names=(x.name, y.name),
        color=cloud.color,
        hover=cloud.hover,
        **frame | hidden,
    )
    for part in points.traverse(specs=[hv.Element]):
        style.styled(
            part, "plotly", xlim=frame["xlim"], ylim=frame["ylim"], **_plotly(width, height)
        )
        style.styled(part, "matplotlib", xlim=frame["xlim"], ylim=frame["ylim"], data_aspect=1)
        style.add_hook(part, "matplotlib", partial(_mark_in_matplotlib, x.time_like, y.time_like))
    if not cloud.lines:
        return points
    axes = [style.dimension(axis.name, axis.label) for axis in (x, y)]
    lines = []
    for shade, stroke in cloud.strokes(x, y).items():
        lines.append(hv.Curve(stroke, *axes))
        for backend in ("bokeh", "plotly", "matplotlib"):
            style.styled(lines[-1], backend, color=shade, show_legend=False)
        style.styled(lines[-1], "matplotlib", linewidth=1)
    legend = {"show_legend": key, "legend_position": "right"}
    overlay = style.styled(hv.Overlay([*lines, points]).collate(), **frame | legend)
    return style.styled(overlay, "matplotlib", show_legend=False)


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
