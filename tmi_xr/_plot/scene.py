"""Points in three dimensions. Plotly turns them; Bokeh, which cannot, shows a still view."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import param
from holoviews.plotting.bokeh import OverlayPlot

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._plot import style
from tmi_xr._plot.cloud import Axis, Cloud, plane, visible_spans
from tmi_xr._plot.points import scatter

_MOST_POINTS = 200_000
_AZIMUTH, _ELEVATION = np.radians([35, 22])


class Scene(hv.Scatter3D):
    """A 3-D scatter that shows whichever back end is current."""

    group = param.String(default="Scene", constant=True)
    still = param.Callable(doc="Makes the view that Bokeh draws.")

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        current = hv.Store.current_backend
        hv.Store.set_current_backend("plotly" if current == "bokeh" else current)
        try:
            return super()._repr_mimebundle_(include, exclude)
        finally:
            hv.Store.set_current_backend(current)


class _StillPlot(OverlayPlot):
    def __init__(self, element: Any, **params: Any) -> None:
        view = (element.last if isinstance(element, hv.HoloMap) else element).still()
        params.pop("ranges", None)
        super().__init__(view, **params)


def scene(axes: Sequence[Axis], cloud: Cloud) -> Scene:
    if len(axes[0].values) > _MOST_POINTS:
        raise InputError(
            f"A browser cannot turn {len(axes[0].values):,} points; the limit is {_MOST_POINTS:,}. "
            "Draw two modes or plot.pairs(), which are rasterised, or thin the points with "
            ".isel(sample=slice(None, None, 10))."
        )
    if cloud.ellipses:
        raise InputError("Ellipses are drawn in a plane. Choose two modes, or leave them out.")
    style.ready()
    style.ready("plotly")
    for backend, plots in hv.Store.registry.items():
        if Scene not in plots:
            hv.Store.register({Scene: plots.get(hv.Scatter3D, _StillPlot)}, backend)
    points = scatter(
        *(axis.values for axis in axes),
        labels=[axis.label for axis in axes],
        names=[axis.name for axis in axes],
        color=cloud.color,
        marks=cloud.marks,
        hover=cloud.hover,
        element=partial(Scene, still=partial(_still, axes, cloud)),
    )
    spans = dict(zip("xyz", visible_spans(*axes), strict=True))
    limits = {f"{n}lim": axis.limits(spans[n]) for n, axis in zip(spans, axes, strict=True)}
    aspect = {name: 1.3 * span / max(spans.values()) for name, span in spans.items()}
    strokes = cloud.strokes(*axes)
    style.add_hook(points, "plotly", partial(_plotly_extras, axes, strokes))
    style.add_hook(points, "matplotlib", partial(_matplotlib_extras, axes, strokes))
    style.styled(points, "matplotlib", xticks=3, yticks=3, zticks=3, fig_inches=7, **limits)
    return style.styled(points, "plotly", aspect=aspect, width=760, height=600, **limits)


def _plotly_extras(
    axes: Sequence[Axis], strokes: dict[str, Array], plot: Any, element: Any
) -> None:
    layout = plot.state["layout"]
    layout["margin"] = dict.fromkeys("lrbt", 20)
    for name, axis in zip("xyz", axes, strict=True):
        if axis.time_like:
            layout["scene"][f"{name}axis"]["color"] = style.RED
    plot.state["data"].extend(
        {"type": "scatter3d", "mode": "lines", "line": {"color": shade}, "hoverinfo": "skip"}
        | {"showlegend": False, **dict(zip("xyz", line.T, strict=True))}
        for shade, line in strokes.items()
    )


def _matplotlib_extras(
    axes: Sequence[Axis], strokes: dict[str, Array], plot: Any, element: Any
) -> None:
    box = plot.handles["axis"]
    box.set_aspect("auto")
    box.set_box_aspect(visible_spans(*axes), zoom=0.85)
    for axis, drawn in zip(axes, (box.xaxis, box.yaxis, box.zaxis), strict=True):
        drawn.label.set_color(style.RED if axis.time_like else "black")
    for shade, line in strokes.items():
        box.plot(*line.T, color=shade, linewidth=1)


def _still(axes: Sequence[Axis], cloud: Cloud) -> hv.Overlay:
    """Look at the points from one side, with each axis drawn along the box around them."""
    right = np.array([-np.sin(_AZIMUTH), np.cos(_AZIMUTH), 0])
    toward = np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH), np.tan(_ELEVATION)]) * np.cos(_ELEVATION)
    camera = np.column_stack([right, np.cross(toward, right)])
    spans = visible_spans(*axes)
    corner = np.array([axis.limits(span)[0] for axis, span in zip(axes, spans, strict=True)])
    origin, tips = corner @ camera, (corner + np.diag(spans)) @ camera
    seen = np.column_stack([axis.values for axis in axes]) @ camera
    box = np.vstack([seen, tips, origin])
    x, y = (Axis(name, name, seen[:, i]) for i, name in enumerate(("across", "up")))
    view = plane(x, y, cloud)
    dims = [style.dimension(axis.name, axis.label) for axis in (x, y)]
    rods = []
    for axis, tip in zip(axes, tips, strict=True):
        shade = style.RED if axis.time_like else "dimgrey"
        rods.append(style.styled(hv.Path([[origin, tip]], dims), color=shade, show_legend=False))
        label = hv.Labels([(*tip, style.inert(axis.label))], dims, "text")
        above = "bottom" if tip[1] > origin[1] else "top"
        rods.append(
            style.styled(label, text_color=shade, text_font_size="10pt", text_baseline=above)
        )
    middle, reach = (box.max(axis=0) + box.min(axis=0)) / 2, 0.65 * np.ptp(box, axis=0).max()
    return style.styled(
        hv.Overlay([*rods, view]).collate(),
        frame_width=style.FRAME,
        frame_height=style.FRAME,
        xlim=(middle[0] - reach, middle[0] + reach),
        ylim=(middle[1] - reach, middle[1] + reach),
        xaxis=None,
        yaxis=None,
        legend_position="right",
    )
