"""The result of `differential`: each state's change against its p-value."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style, text
from tmi_xr._plot.cloud import Axis, Cloud
from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.labels import LETTER, labels
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import MOST_PANELS, names_of
from tmi_xr._schema.arguments import non_negative, whole_number

_MIDDLE, _HEIGHT = 340, 380  # pixels for the points; names stand on both sides of them


def volcano(
    obj: xr.Dataset | xr.DataArray, n: int, level: Hashable, q_value: float, label: str | None
) -> style.Plot:
    n, q_value = whole_number("n", n, 0), non_negative("q_value", q_value)
    needed = {"log_fold_change", "p_value", "q_value"}
    if not isinstance(obj, xr.Dataset) or not needed <= set(obj) or "state" not in obj.dims:
        raise InputError(
            "This draws a test's result: data.tmi.differential(by).tmi.plot.differential()."
        )
    levels = np.ravel(obj["level"]).tolist() if "level" in obj.coords else []
    if level is not None and level not in levels:
        choices = f"one of {name_some(levels, 20)}" if levels else "left out for a number"
        raise InputError(f"level must be {choices}, but it is {level!r}.")
    results = [obj]
    if "level" in obj.dims:
        results = [obj.sel(level=each) for each in (levels if level is None else [level])]
    results = [one.compute().dropna("state", subset=["p_value"]) for one in results[:MOST_PANELS]]
    panels = [
        _panel(one, i, n, q_value, label) for i, one in enumerate(results) if one["state"].size
    ]
    if not panels:
        raise InputError("No state was tested, so there is nothing to draw.")
    return panels[0] if len(panels) == 1 else style.layout(panels, 1, vspace=0.3, fig_inches=8)


def _panel(ds: xr.Dataset, number: int, n: int, q_value: float, label: str | None) -> style.Plot:
    change, p, q = (ds[name].values for name in ("log_fold_change", "p_value", "q_value"))
    height, names = -np.log10(np.maximum(p, np.finfo(float).tiny)), names_of(ds["p_value"], label)
    kinds = np.where(q < q_value, np.where(change > 0, 0, 1), 2)
    counts = zip(("higher", "lower", "unclear"), np.bincount(kinds, minlength=3), strict=True)
    texts = np.array([f"{kind} ({count:,})" for kind, count in counts], object)
    palette = dict(zip(texts, (style.RED, style.BLUE, style.GREY), strict=True))
    color = Coloring(f"at q < {q_value:g}", texts[kinds], texts[kinds], palette)

    named = np.argsort(p, kind="stable")[: min(n, (kinds < 2).sum())]
    short = np.array([text.shortened(name, 36) for name in names[named]], object)
    reach, top = 1.06 * (np.abs(change).max() or 1), 1.08 * max(height.max(), 2)
    sides = short[change[named] < 0], short[change[named] >= 0]
    left, right = (LETTER * max(map(len, side), default=0) + 12 for side in sides)
    tall = max(_HEIGHT, style.LINE * (2 + max(map(len, sides))))
    frame = {
        "frame_width": left + _MIDDLE + right,
        "frame_height": tall,
        "xlim": (-reach * (1 + 2 * left / _MIDDLE), reach * (1 + 2 * right / _MIDDLE)),
        "ylim": (-0.02 * top, top),
        "title": text.title(_title(ds)),
    }
    x = Axis(f"change_{number}", "ln fold change", change)
    y = Axis(f"height_{number}", "−log₁₀ p", height)
    cloud = Cloud(color, {"state": names, "change": change, "p": p, "q": q})
    points, edges = np.column_stack([change, height])[named], np.copysign(reach, change[named])
    written = labels(points, edges, short, top / tall, (0, top), [x.dim, y.dim])
    return style.overlay([scatter([x, y], cloud, **frame), *written], **frame)


def _title(result: xr.Dataset) -> str:
    by = result.attrs.get("by", "")
    if "level" not in result.coords:
        return f"for each unit of {by}" * bool(by)
    reference = result.attrs.get("reference", "the reference")
    return f"{by}: {result['level'].item()} against {reference}"
