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
    results = enumerate(tested_results(obj, level))
    panels = [_panel(one, number, n, q_value, label) for number, one in results]
    return panels[0] if len(panels) == 1 else style.layout(panels, 1, vspace=0.3, fig_inches=8)


def tested_results(obj: xr.Dataset | xr.DataArray, level: Hashable) -> list[xr.Dataset]:
    """Return the tested states of one level or term, or of each."""
    needed = {"log_fold_change", "standard_error", "p_value", "q_value"}
    if not isinstance(obj, xr.Dataset) or not needed <= set(obj) or "state" not in obj.dims:
        raise InputError("This draws a test's result. Call it on data.tmi.differential(by).")
    dim = "term" if "term" in obj.coords and "state" not in obj["term"].dims else "level"
    levels = np.ravel(obj[dim]).tolist() if dim in obj.coords else []
    if level is not None and level not in levels:
        choices = f"one of {name_some(levels, 20)}" if levels else "left out for a number"
        raise InputError(f"level must be {choices}, but it is {level!r}.")
    results = [obj]
    if dim in obj.dims:
        results = [obj.sel({dim: each}) for each in (levels if level is None else [level])]
    results = [one.compute().dropna("state", subset=["p_value"]) for one in results[:MOST_PANELS]]
    if not (results := [one for one in results if one["state"].size]):
        raise InputError("No state was tested, so there is nothing to draw.")
    return results


def changes_coloring(ds: xr.Dataset, q_value: float) -> Coloring:
    kinds = np.where(ds["q_value"] < q_value, np.where(ds["log_fold_change"] > 0, 0, 1), 2)
    counts = zip(("higher", "lower", "unclear"), np.bincount(kinds, minlength=3), strict=True)
    texts = np.array([f"{kind} ({count:,})" for kind, count in counts], object)
    palette = dict(zip(texts, (style.RED, style.BLUE, style.GREY), strict=True))
    return Coloring(f"at q < {q_value:g}", texts[kinds], texts[kinds], palette)


def _panel(ds: xr.Dataset, number: int, n: int, q_value: float, label: str | None) -> style.Plot:
    change, p, q = (ds[name].values for name in ("log_fold_change", "p_value", "q_value"))
    height, names = -np.log10(np.maximum(p, np.finfo(float).tiny)), names_of(ds["p_value"], label)
    named = np.argsort(p, kind="stable")[: min(n, (q < q_value).sum())]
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
        "title": text.title(title_of(ds)),
    }
    x = Axis(f"change_{number}", "ln fold change", change)
    y = Axis(f"height_{number}", "−log₁₀ p", height)
    cloud = Cloud(changes_coloring(ds, q_value), {"state": names, "change": change, "p": p, "q": q})
    points, edges = np.column_stack([change, height])[named], np.copysign(reach, change[named])
    written = labels(points, edges, short, top / tall, (0, top), [x.dim, y.dim])
    return style.overlay([scatter([x, y], cloud, **frame), *written], **frame)


def title_of(result: xr.Dataset) -> str:
    told = result.attrs | {name: v.item() for name, v in result.coords.items() if not v.ndim}
    by, level = told.get("term", told.get("by", "")), told.get("level", "")
    if level == "":
        return f"for each unit of {by}" * bool(by)
    by, reference = by.removesuffix(f"[{level}]"), told.get("reference", "the reference")
    is_interaction = "term" in told and ":" in by
    return (
        f"{by}: interaction at {level}" if is_interaction else f"{by}: {level} against {reference}"
    )
