"""An ellipse around each colour's points."""

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.marks import Marks
from tmi_xr._plot.style import BLUE, MISSING

_RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a normal distribution in a plane
_TURN = np.linspace(0, 2 * np.pi, 101)
_FEWEST_POINTS, _MOST_ELLIPSES = 3, 50


def ellipses(
    x: Array, y: Array, color: Coloring | None, marks: Marks | None
) -> list[tuple[str, Array]]:
    """Return each one's shade and outline. New points do not shape them."""
    if color and not 0 < len(color.palette) <= _MOST_ELLIPSES:
        raise InputError(
            f"ellipses=True draws one for each colour, so color= must have {_MOST_ELLIPSES} "
            f"categories at most, which {color.name!r} does not. Colour by a category."
        )
    points = pd.DataFrame({"x": x, "y": y, "name": color.values if color else "all"})
    points = points[(points["name"] != MISSING) & (~marks.new if marks else True)]
    circle, rings, few = _RADIUS * np.column_stack([np.cos(_TURN), np.sin(_TURN)]), [], []
    for name, own in points.groupby("name")[["x", "y"]]:
        if len(own) < _FEWEST_POINTS:
            few.append(name)
            continue
        variances, axes = np.linalg.eigh(own.cov())
        ring = own.mean().to_numpy() + circle * np.sqrt(np.maximum(variances, 0)) @ axes.T
        rings.append((color.palette[name] if color else BLUE, ring))
    if few:
        warn(f"An ellipse needs {_FEWEST_POINTS} points, so there is none for {name_some(few)}.")
    return rings
