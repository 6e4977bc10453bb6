"""Names beside points, in a column that keeps them apart."""

import holoviews as hv
import numpy as np
from scipy.optimize import isotonic_regression

from tmi_xr._arrays import Array
from tmi_xr._plot import style, text

INK = "#333333"
LETTER = 7  # pixels that a letter of a label takes, a little over the mean


def labels(
    points: Array,
    starts: Array,
    names: Array,
    pixel: float,
    ylim: tuple[float, float],
    dims: list[hv.Dimension],
) -> list[style.Plot]:
    """Write each name away from its point, from x = `starts`. `pixel` is the height of one."""
    parts = []
    for rows, align in (starts >= points[:, 0], "left"), (starts < points[:, 0], "right"):
        if not rows.any():
            continue
        spots = np.column_stack([starts[rows], _apart(points[rows, 1], style.LINE * pixel, ylim)])
        leaders = hv.Path(list(np.stack([points[rows], spots], axis=1)), dims)
        parts.append(style.styled(leaders, color=style.GREY, line_width=1, show_legend=False))
        texts = hv.Labels((*spots.T, list(map(text.inert, names[rows]))), dims, "text")
        look = {"text_color": INK, "text_font_size": "9pt", "background_fill_color": "#ffffffb0"}
        style.styled(texts, text_align=align, **look)
        parts.append(style.styled_for("matplotlib", texts, hooks=[_on_white]))
    return parts


def _apart(heights: Array, gap: float, limits: tuple[float, float]) -> Array:
    """Move labels as little as will leave a gap between each and the next."""
    order, steps = np.argsort(heights), gap * np.arange(len(heights))
    level = isotonic_regression(heights[order] - steps).x
    moved = np.empty_like(heights)
    moved[order] = np.clip(level, limits[0] + gap, limits[1] - gap - steps[-1]) + steps
    return moved


def _on_white(plot: style.Drawn, element: style.Plot) -> None:
    for label in plot.handles["artist"]:
        label.set(size=8, bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0})
