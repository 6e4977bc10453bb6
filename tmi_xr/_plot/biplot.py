"""The samples' λ, with arrows for the states that lead in that plane."""

from collections.abc import Sequence

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._interpret.states import loadings
from tmi_xr._plot import style, text
from tmi_xr._plot.cloud import Cloud
from tmi_xr._plot.colors import Coord, coloring, listed
from tmi_xr._plot.labels import INK, LETTER, labels
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import Labels, component_places, points_of, state_names
from tmi_xr._schema.arguments import values_along, whole_number
from tmi_xr._schema.model import as_model

_WIDTH, _HEIGHT = 700, 460  # pixels, with room for names on both sides


def biplot(
    obj: xr.Dataset | xr.DataArray,
    n: int,
    components: Labels,
    color: Coord | None,
    hover: Coord | Sequence[Coord] | None,
    label: str | None,
) -> hv.Overlay:
    n, model = whole_number("n", n), as_model(obj)
    points, score = points_of(model), loadings(model).score
    if components is None:
        # Without a baseline the first component is mostly the mean profile, which all share.
        spread = [axis.values.var() for axis in points.axes.values()] * (score**2).sum(axis=1)
        places = np.sort(np.argsort(-spread, kind="stable")[:2])
    else:
        places = component_places(model, components)
    if len(places) != 2:
        raise InputError(
            f"A biplot needs two components, and has {len(places)}. Pass components=(0, 1), or "
            "for a model of one component use plot.top_states()."
        )
    asked = [values_along(points.ds, what, points.dim, "hover") for what in listed(hover)]
    shown = points.labels | {str(values.name): values.values for values in asked}
    axes, arrows = [points.axis(place) for place in places], score[places].T
    samples, dims = np.column_stack([axis.values for axis in axes]), [axis.dim for axis in axes]
    states = np.argsort(-np.hypot(*arrows.T), kind="stable")[:n]
    centre = samples.mean(axis=0)
    reach = np.quantile(np.hypot(*(samples - centre).T), 0.99) or 1.0
    tips = centre + arrows[states] * reach / (np.hypot(*arrows.T).max() or 1.0)
    names = np.array([text.shortened(name, 32) for name in state_names(model, states, label)])
    middle, unit = _view(np.vstack([samples, tips]), tips, LETTER * max(map(len, names)) + 12)
    xlim, ylim = map(tuple, middle[:, None] + unit * np.outer([_WIDTH, _HEIGHT], [-0.5, 0.5]))
    frame = {"frame_width": _WIDTH, "frame_height": _HEIGHT, "xlim": xlim, "ylim": ylim}
    starts = tips[:, 0] + np.where(tips[:, 0] < centre[0], -9, 9) * unit
    parts = [
        scatter(axes, Cloud(coloring(points.ds, color, points.dim), shown), **frame),
        style.styled(_arrows(centre, tips, unit, dims), color=INK, line_width=1, show_legend=False),
        *labels(tips, starts, names, unit, ylim, dims),
    ]
    return style.overlay(parts, **frame)


def _view(everything: Array, tips: Array, room: float) -> tuple[Array, float]:
    """Return the middle of the picture and the size of a pixel, with `room` beside the tips."""
    low, high = everything.min(axis=0), everything.max(axis=0)
    left, right = tips[:, 0].min(), tips[:, 0].max()
    # Each side ends either at the farthest point, or at the end of a label.
    widths = [(high[0] - low[0], 0), (high[0] - left, 1), (right - low[0], 1), (right - left, 2)]
    across = max(width / (_WIDTH - n_labels * room) for width, n_labels in widths)
    unit = 1.06 * max(across, (high[1] - low[1]) / _HEIGHT) or 1.0
    low[0] = min(low[0], left - room * unit)
    high[0] = max(high[0], right + room * unit)
    return (low + high) / 2, unit


def _arrows(centre: Array, tips: Array, unit: float, dims: list[hv.Dimension]) -> hv.Path:
    along = tips - centre
    along /= np.maximum(np.hypot(*along.T), 1e-300)[:, None]
    back, side = tips - 7 * unit * along, 2.5 * unit * along[:, ::-1] * (1, -1)
    heads = np.stack([back + side, tips, back - side], axis=1)
    return hv.Path([*(np.array([centre, tip]) for tip in tips), *heads], dims)
