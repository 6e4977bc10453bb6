"""States by group of samples: their abundance, and their changes with intervals."""

from collections.abc import Hashable, Sequence

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style, text
from tmi_xr._plot.cloud import Axis, Cloud
from tmi_xr._plot.colors import Coord, colors_of
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import MOST_PANELS, names_of
from tmi_xr._plot.volcano import changes_coloring, tested_results, title_of
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.arguments import non_negative, values_along, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.design import REST, as_term, levels_of

_MOST_GROUPS = 30  # whose names fit along an axis
_HALF_BOX = 0.32  # of the space between groups


def abundance(
    obj: xr.Dataset | xr.DataArray,
    states: Hashable | Sequence[Hashable] | xr.DataArray,
    by: Coord,
    label: str | None,
) -> hv.Layout:
    data = as_data(obj)
    wanted = pd.Index(np.ravel(np.asarray(states, dtype=object)).tolist())
    places = data.indexes["state"].get_indexer(wanted)
    if not 0 < len(places) <= MOST_PANELS or (places < 0).any():
        raise InputError(
            f"states must be 1 to {MOST_PANELS} labels such as {name_some(data.indexes['state'])}, "
            f"unlike {name_some(wanted[places < 0] if (places < 0).any() else wanted)}. To draw "
            "genera, call collapse('genus') first."
        )
    samples = check_table(data).filled()
    given = values_along(obj, by, "sample", "by")[samples.rows]
    term = as_term(given, REST)  # any reference makes categories of numbers
    name, levels = str(given.name or "by"), levels_of(term)
    if not 0 < len(levels) <= _MOST_GROUPS:
        raise InputError(
            f"by= must have 1 to {_MOST_GROUPS} values, and {name!r} has {len(levels):,}. Put "
            "numbers in bins, as with pandas.qcut."
        )
    known = term.notna().to_numpy()
    shares, codes = samples.map(_shares, places)[known], term.cat.codes.to_numpy()[known]
    groups = text.as_text(given.values[known])
    ticks = list(enumerate(map(text.inert, pd.Series(groups).groupby(codes).first())))
    jitter = np.random.default_rng(0).uniform(-0.8, 0.8, len(codes)) * _HALF_BOX
    x, color = Axis("group", name, codes + jitter), colors_of(name, groups)
    (every, marks), panels = _log_scale(shares), []
    for number, title in enumerate(names_of(data.isel(state=places), label)):
        hover = {"sample": samples.labels[known], "share": shares[:, number]}
        axes = x, Axis("share", "share of the sample", heights := every[:, number])
        frame = {
            "title": text.title(text.shortened(title, 26)),
            "frame_width": max(170, 30 * len(levels)),
            "frame_height": 200,
            "xticks": ticks,
            "xrotation": 45,
            "yticks": marks,
            "xlim": (-0.6, len(levels) - 0.4),
            "ylim": (marks[0][0] - 0.2, marks[-1][0] + 0.2),
            "show_legend": False,
        }
        dots = scatter(axes, Cloud(color, hover, has_key=False), size=4, **frame)
        panels.append(style.overlay([dots, _boxes(heights, codes, axes)], **frame))
    columns = 4 if len(levels) <= 6 else 2
    return style.layout(panels, columns, fig_inches=10 / columns, hspace=0.55, vspace=0.8)


def _shares(rows: Rows, _: Reading, places: Array) -> Array:
    return dense(rows[:, places]) / rows.sum(axis=1)[:, None]


def _log_scale(shares: Array) -> tuple[Array, list[tuple[float, str]]]:
    """Return heights and ticks, with any zeros on a line of their own below the others."""
    logs = np.log10(shares[shares > 0]) if shares.any() else np.zeros(1)
    powers = range(int(np.floor(logs.min())), int(np.ceil(logs.max())) + 1)
    ticks, zero = [(float(power), f"{10.0 ** (power + 2):g}%") for power in powers], powers[0] - 0.5
    heights = np.log10(np.where(shares > 0, shares, 10**zero))
    return heights, ticks if shares.all() else [(zero, "0"), *ticks]


def _boxes(heights: Array, codes: Array, axes: Sequence[Axis]) -> style.Plot:
    """Draw each group's quartiles and median."""
    lines = []
    for code, own in pd.Series(heights).groupby(codes):
        low, middle, high = np.quantile(own, [0.25, 0.5, 0.75], method="nearest")
        sides = code + _HALF_BOX * np.array([-1, -1, 1, 1, -1, -1, 1])
        lines.append(np.column_stack([sides, [middle, high, high, low, low, middle, middle]]))
    return style.styled(hv.Path(lines, [axis.dim for axis in axes]), color="black", line_width=1)


def effects(
    obj: xr.Dataset | xr.DataArray, n: int, level: Hashable, q_value: float, label: str | None
) -> style.Plot:
    n, q_value, panels = whole_number("n", n), non_negative("q_value", q_value), []
    for number, result in enumerate(tested_results(obj, level)):
        surest = result.isel(state=np.argsort(result["p_value"].values, kind="stable")[:n])
        ds = surest.sortby("log_fold_change")
        change, names = ds["log_fold_change"].values, names_of(ds["p_value"], label)
        freedom = np.asarray(ds.get("degrees_of_freedom", np.inf))
        reach, at = stdtrit(freedom, 0.975) * ds["standard_error"].values, np.arange(len(names))
        x = Axis(f"change_{number}", "ln fold change, with its 95% interval", change)
        y, ends = Axis(f"place_{number}", "state", at), np.array([change - reach, change + reach])
        frame = {
            "title": text.title(title_of(ds)),
            "frame_width": 320,
            "frame_height": style.LINE * max(6, len(at) + 1),
            "xlim": x._replace(values=np.append(ends, 0)).limits(1.1 * np.ptp(np.append(ends, 0))),
            "ylim": (-1, len(at)),
            "yticks": list(enumerate(text.inert(text.shortened(name)) for name in names)),
            "ylabel": "",
        }
        lines = [np.column_stack([own, [row, row]]) for row, own in enumerate(ends.T)]
        lines = hv.Path([*lines, np.array([[0, -1], [0, len(at)]])], [x.dim, y.dim])
        hover = {"state": names, "change": change, "q": ds["q_value"].values}
        dots = scatter([x, y], Cloud(changes_coloring(ds, q_value), hover), fill_alpha=1, **frame)
        lines = style.styled(lines, color="#707070", line_width=1, show_legend=False)
        panels.append(style.overlay([lines, dots], **frame))
    return panels[0] if len(panels) == 1 else style.layout(panels, 1, vspace=0.55, fig_inches=5)
