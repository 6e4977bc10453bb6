"""Points in three dimensions. Plotly turns them; Bokeh, which cannot, shows a still view."""

from collections.abc import Sequence
from functools import partial

import holoviews as hv
import numpy as np
import param
from holoviews.plotting.bokeh import OverlayPlot

from tmi_xr._errors import InputError
from tmi_xr._plot import style, text
from tmi_xr._plot.cloud import Axis, Cloud
from tmi_xr._plot.plane import plane, red_in_matplotlib, visible_spans
from tmi_xr._plot.points import scatter
from tmi_xr._plot.style import Drawn, Plot

_MOST_POINTS = 200_000  # past which turning them stutters
_AZIMUTH, _ELEVATION = np.radians([35, 22])  # of the still view, from which no axis hides another


class Scene(hv.Scatter3D):
    """A 3-D scatter that shows whichever back end is current."""

    group = param.String(default="Scene", constant=True)
    still = param.Callable(doc="Makes the view that Bokeh draws.")

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> object:
        current = hv.Store.current_backend
        hv.Store.set_current_backend("plotly" if current == "bokeh" else current)
        try:
            return super()._repr_mimebundle_(include, exclude)
        finally:
            hv.Store.set_current_backend(current)


class _StillPlot(OverlayPlot):
    def __init__(self, element: Plot, **params: object) -> None:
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
    style.ready()
    style.ready("plotly")
    for backend, plots in hv.Store.registry.items():
        if Scene not in plots:
            hv.Store.register({Scene: plots.get(hv.Scatter3D, _StillPlot)}, backend)
    points = scatter(axes, cloud, partial(Scene, still=partial(_still, axes, cloud)))
    spans = dict(zip("xyz", visible_spans(*axes), strict=True))
    limits = {f"{n}lim": axis.limits(spans[n]) for n, axis in zip(spans, axes, strict=True)}
    aspect = {name: 1.3 * span / max(spans.values()) for name, span in spans.items()}
    hooks = [partial(_matplotlib_box, axes, cloud), partial(red_in_matplotlib, axes)]
    ticks = {f"{name}ticks": 3 for name in spans}
    style.styled_for("matplotlib", points, fig_inches=7, hooks=hooks, **ticks | limits)
    hooks = [partial(_plotly_box, axes, cloud)]
    size = {"aspect": aspect, "width": 760, "height": 600}
    return style.styled_for("plotly", points, hooks=hooks, **size | limits)


def _plotly_box(axes: Sequence[Axis], cloud: Cloud, plot: Drawn, element: Plot) -> None:
    plot.state["layout"]["margin"] = dict.fromkeys("lrbt", 20)
    for name, axis in zip("xyz", axes, strict=True):
        if axis.time_like:
            plot.state["layout"]["scene"][f"{name}axis"]["color"] = style.RED
    plot.state["data"].extend(
        {"type": "scatter3d", "mode": "lines", "line": {"color": shade}, "hoverinfo": "skip"}
        | {"showlegend": False, **dict(zip("xyz", line, strict=True))}
        for shade, line in cloud.strokes(*axes).items()
    )


def _matplotlib_box(axes: Sequence[Axis], cloud: Cloud, plot: Drawn, element: Plot) -> None:
    box = plot.handles["axis"]
    box.set_aspect("auto")
    box.set_box_aspect(visible_spans(*axes), zoom=0.85)
    for shade, line in cloud.strokes(*axes).items():
        box.plot(*line, color=shade, linewidth=1)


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
    dims, rods = [x.dim, y.dim], []
    for axis, tip in zip(axes, tips, strict=True):
        shade = style.RED if axis.time_like else "dimgrey"
        rods.append(style.styled(hv.Path([[origin, tip]], dims), color=shade, show_legend=False))
        label = hv.Labels([(*tip, text.inert(axis.label))], dims, "text")
        above = "bottom" if tip[1] > origin[1] else "top"
        rods.append(
            style.styled(label, text_color=shade, text_font_size="10pt", text_baseline=above)
        )
    middle, reach = (box.max(axis=0) + box.min(axis=0)) / 2, 0.85 * np.ptp(box, axis=0).max()
    xlim, ylim = ((at - reach, at + reach) for at in middle)
    frame = {"frame_width": style.FRAME, "frame_height": style.FRAME, "xlim": xlim, "ylim": ylim}
    return style.overlay([*rods, plane([x, y], cloud)], xaxis=None, yaxis=None, **frame)
