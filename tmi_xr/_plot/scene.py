"""Points in three dimensions. Plotly turns them; Bokeh, which cannot, shows a still view."""

from collections.abc import Sequence
from functools import partial

import holoviews as hv
import numpy as np
import pandas as pd
import param
from holoviews.plotting.bokeh import OverlayPlot
from scipy.spatial.transform import Rotation

from tmi_xr._errors import InputError
from tmi_xr._plot import style
from tmi_xr._plot.axes import Axis, axis_options, visible_spans
from tmi_xr._plot.cloud import Cloud
from tmi_xr._plot.points import dots, plane
from tmi_xr._plot.style import Drawn, Plot
from tmi_xr._plot.text import inert

_MOST_POINTS = 200_000  # past which turning them stutters
# From three axes to the still view's two. At this azimuth and elevation no axis hides another.
_CAMERA = Rotation.from_euler("ZY", [35, -22], degrees=True).as_matrix()[:, 1:]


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
    spans = visible_spans(axes)
    axes = [a._replace(limits=a.centred(span)) for a, span in zip(axes, spans, strict=True)]
    element = partial(Scene, still=partial(_still, axes, cloud))
    points = dots(axes, cloud, element=element, frame=(490, 510), **axis_options(axes))
    ticks = {f"{letter}ticks": 3 for letter in "xyz"}
    hooks = [partial(_matplotlib_box, axes, cloud)]
    style.styled_for("matplotlib", points, fig_inches=7, hooks=hooks, **ticks)
    aspect = dict(zip("xyz", 1.3 * spans / spans.max(), strict=True))
    hooks = [partial(_plotly_box, axes, cloud)]
    return style.styled_for("plotly", points, aspect=aspect, hooks=hooks)


def _plotly_box(axes: Sequence[Axis], cloud: Cloud, plot: Drawn, element: Plot) -> None:
    plot.state["layout"]["margin"] = dict.fromkeys("lrbt", 20)
    for letter, axis in zip("xyz", axes, strict=True):
        if axis.time_like:
            plot.state["layout"]["scene"][f"{letter}axis"]["color"] = style.RED
    plot.state["data"].extend(
        {"type": "scatter3d", "mode": "lines", "line": {"color": shade}, "hoverinfo": "skip"}
        | {"showlegend": False, **dict(zip("xyz", line.to_numpy().T, strict=True))}
        for shade, line in cloud.strokes(axes)
    )


def _matplotlib_box(axes: Sequence[Axis], cloud: Cloud, plot: Drawn, element: Plot) -> None:
    box = plot.handles["axis"]
    box.set_aspect("auto")
    box.set_box_aspect(visible_spans(axes), zoom=0.85)
    for drawn, axis in zip((box.xaxis, box.yaxis, box.zaxis), axes, strict=True):
        if axis.time_like:
            drawn.label.set_color(style.RED)
    for shade, line in cloud.strokes(axes):
        box.plot(*line.to_numpy().T, color=shade, linewidth=1)


def _still(axes: Sequence[Axis], cloud: Cloud) -> hv.Overlay:
    """Look at the points from one side, with each axis drawn along the box around them."""
    low, high = np.transpose([axis.limits for axis in axes])
    origin, tips = low @ _CAMERA, (low + np.diag(high - low)) @ _CAMERA
    seen, names = np.column_stack([axis.values for axis in axes]) @ _CAMERA, ["across", "up"]
    flat = [Axis(name, name, values) for name, values in zip(names, seen.T, strict=True)]
    rods, labels = [], []
    for axis, tip in zip(axes, tips, strict=True):
        shade = style.RED if axis.time_like else style.SLATE
        rods.append((shade, pd.DataFrame([origin, tip], columns=names)))
        label = hv.Labels([(*tip, inert(axis.label))], names, "text")
        side = "bottom" if tip[1] > origin[1] else "top"
        style.styled(label, text_color=shade, text_font_size="10pt", text_baseline=side)
        labels.append(label)
    span = 1.7 * np.ptp(np.vstack([seen, tips, origin]), axis=0).max()  # with room for the labels
    view = plane(flat, cloud, outlines=rods, span=span)
    return style.overlay([view, *labels], xaxis=None, yaxis=None)
