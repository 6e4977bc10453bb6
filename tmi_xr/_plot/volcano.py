"""The result of `differential`: each state's change against its p-value."""

from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style
from tmi_xr._plot.biplot import _apart
from tmi_xr._plot.colors import Coloring
from tmi_xr._plot.paper import printable
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import MOST_PANELS, names_of, shortened
from tmi_xr._schema.arguments import non_negative, whole_number

_MIDDLE, _HEIGHT = 340, 380  # pixels for the points; names stand on both sides of them
_LETTER, _LINE, _LONGEST_NAME = 7.3, 15, 36
_TINY = np.finfo(float).tiny


def volcano(obj: Any, n: int, level: Any, q_value: float, label: str | None) -> Any:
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
    return printable(
        panels[0] if len(panels) == 1 else hv.Layout(panels).cols(1), vspace=0.3, fig_inches=8
    )


def _panel(result: xr.Dataset, number: int, n: int, q_value: float, label: str | None) -> Any:
    change, p, q = (result[name].values for name in ("log_fold_change", "p_value", "q_value"))
    height, names = -np.log10(np.maximum(p, _TINY)), names_of(result["p_value"], label)
    kinds = np.where(q < q_value, np.where(change > 0, 0, 1), 2)
    counts = np.bincount(kinds, minlength=3)
    texts = np.array(
        [
            f"{text} ({count:,})"
            for text, count in zip(("higher", "lower", "unclear"), counts, strict=True)
        ],
        object,
    )
    palette = dict(zip(texts, (style.RED, style.BLUE, style.GREY), strict=True))
    color = Coloring(f"at q < {q_value:g}", texts[kinds], texts[kinds], palette)

    named = np.argsort(p, kind="stable")[: min(n, counts[:2].sum())]
    short = np.array([shortened(name, _LONGEST_NAME) for name in names[named]], object)
    reach, top = 1.06 * (np.abs(change).max() or 1), 1.08 * max(height.max(), 2)
    unit = 2 * reach / _MIDDLE
    sides = {sign: np.sign(change[named]) == sign for sign in (-1, 1)}
    room = {s: _LETTER * max(map(len, short[own]), default=0) + 12 for s, own in sides.items()}
    frame = {
        "frame_width": int(_MIDDLE + sum(room.values())),
        "frame_height": max(_HEIGHT, _LINE * (2 + max(own.sum() for own in sides.values()))),
        "xlim": (-reach - room[-1] * unit, reach + room[1] * unit),
        "ylim": (-0.02 * top, top),
        "title": style.title(_title(result)),
    }
    plain, labels = (f"change_{number}", f"height_{number}"), ("ln fold change", "−log₁₀ p")
    hover = {"state": names, "change": change, "p": p, "q": q}
    parts = [scatter(change, height, labels=labels, names=plain, color=color, hover=hover, **frame)]
    axes = [style.dimension(*pair) for pair in zip(plain, labels, strict=True)]
    for sign, own in sides.items():
        if own.any():
            heights = _apart(height[named[own]], _LINE * top / frame["frame_height"], (0, top))
            points = np.column_stack([change[named[own]], height[named[own]]])
            parts += _names(points, sign * reach, heights, short[own], axes)
    return style.styled(hv.Overlay(parts).collate(), legend_position="right", **frame)


def _names(points: Array, edge: float, heights: Array, names: Array, axes: list[Any]) -> list[Any]:
    """Put names in a column at the edge, each with a line to its point."""
    spots = np.column_stack([np.full(len(heights), edge), heights])
    leaders = hv.Path(list(np.stack([points, spots], axis=1)), axes)
    texts = hv.Labels((*spots.T, list(map(style.inert, names))), axes, "text")
    align = "left" if edge > 0 else "right"
    return [
        style.styled(leaders, color="#d0d0d0", line_width=1, show_legend=False),
        style.styled(texts, text_color="#333333", text_font_size="9pt", text_align=align),
    ]


def _title(result: xr.Dataset) -> str:
    by = result.attrs.get("by", "")
    if "level" not in result.coords:
        return f"for each unit of {by}" * bool(by)
    return (
        f"{by}: {result['level'].item()} against {result.attrs.get('reference', 'the reference')}"
    )
