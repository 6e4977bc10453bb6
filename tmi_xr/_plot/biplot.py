"""The samples' λ, with arrows for the states that lead in that plane."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._interpret.top_states import loadings
from tmi_xr._plot import style
from tmi_xr._plot.colors import coloring, hover_values
from tmi_xr._plot.paper import printable
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import (
    component_name,
    component_places,
    labelled_points,
    shortened,
    state_names,
)
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.model import as_model

_WIDTH, _HEIGHT = 700, 460
_LINE, _LETTER = 14, 6.2  # pixels that a label takes
_INK = "#333333"


def biplot(
    obj: xr.Dataset | xr.DataArray,
    n: int,
    components: Sequence[Any] | None,
    color: Any,
    hover: Any,
    label: str | None,
) -> hv.Overlay:
    n, model = whole_number("n", n), as_model(obj)
    (points, dim, holder), score = labelled_points(model), loadings(model).score
    if components is None:
        # Without a baseline the first component is mostly the mean profile, which all share.
        spread = points.var(axis=0) * (score**2).sum(axis=1)
        places = np.sort(np.argsort(-spread, kind="stable")[:2])
    else:
        places = component_places(model, components)
    if len(places) != 2:
        raise InputError(
            f"A biplot needs two components, and has {len(places)}. Pass components=(0, 1), or "
            "for a model of one component use plot.top_states()."
        )
    shown = hover_values(holder, hover, dim)
    cloud, arrows = points[:, places], score[places].T
    states = np.argsort(-np.hypot(*arrows.T), kind="stable")[:n]
    centre = cloud.mean(axis=0)
    reach = np.quantile(np.hypot(*(cloud - centre).T), 0.99) or 1.0
    tips = centre + arrows[states] * reach / (np.hypot(*arrows.T).max() or 1.0)
    names = [shortened(name, 32) for name in state_names(model, states, label)]
    room = _LETTER * max(map(len, names)) + 12
    middle, unit = _view(np.vstack([cloud, tips]), tips, room)
    half = unit * np.array([_WIDTH, _HEIGHT]) / 2
    frame = {
        "frame_width": _WIDTH,
        "frame_height": _HEIGHT,
        "xlim": (middle[0] - half[0], middle[0] + half[0]),
        "ylim": (middle[1] - half[1], middle[1] + half[1]),
    }
    labels, plain = [component_name(model, k) for k in places], [f"lambda_{k}" for k in places]
    colors = coloring(holder, color, dim)
    parts = [scatter(*cloud.T, labels=labels, names=plain, color=colors, hover=shown, **frame)]
    axes = [style.dimension(*pair) for pair in zip(plain, labels, strict=True)]
    parts += _arrows(centre, tips, names, unit, frame["ylim"], axes)
    return printable(style.styled(hv.Overlay(parts).collate(), legend_position="right", **frame))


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


def _arrows(
    centre: Array, tips: Array, names: list[str], unit: float, limits: Any, axes: list[Any]
) -> list[Any]:
    along = tips - centre
    along /= np.maximum(np.hypot(*along.T), 1e-300)[:, None]
    back, side = tips - 7 * unit * along, 2.5 * unit * along[:, ::-1] * (1, -1)
    strokes = [np.array([centre, tip]) for tip in tips]
    strokes += list(np.stack([back + side, tips, back - side], axis=1))
    parts = [style.styled(hv.Path(strokes, axes), color=_INK, line_width=1, show_legend=False)]
    for sign, align in ((1, "left"), (-1, "right")):
        rows = np.flatnonzero((along[:, 0] >= 0) == (sign > 0))
        if not rows.size:
            continue
        heights = _apart(tips[rows, 1], _LINE * unit, limits)
        spots = np.column_stack([tips[rows, 0] + sign * 9 * unit, heights])
        leaders = hv.Path(list(np.stack([tips[rows], spots], axis=1)), axes)
        parts.append(style.styled(leaders, color=style.GREY, line_width=1, show_legend=False))
        texts = hv.Labels((*spots.T, [style.inert(names[i]) for i in rows]), axes, "text")
        look = {"text_color": _INK, "text_font_size": "9pt", "text_align": align}
        parts.append(style.styled(texts, background_fill_color="#ffffffb0", **look))
    return parts


def _apart(heights: Array, gap: float, limits: tuple[float, float]) -> Array:
    """Move labels as little as will leave a gap between each and the next."""
    from scipy.optimize import isotonic_regression

    order, steps = np.argsort(heights), gap * np.arange(len(heights))
    level = isotonic_regression(heights[order] - steps).x
    moved = np.empty_like(heights)
    moved[order] = np.clip(level, limits[0] + gap, limits[1] - gap - steps[-1]) + steps
    return moved
