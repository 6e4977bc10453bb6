"""States by group of samples: their abundance, and the changes that `differential` found."""

from collections.abc import Hashable, Sequence

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style
from tmi_xr._plot.axes import Axis, log_axis, named_axis, paths
from tmi_xr._plot.cloud import Cloud, Coloring, colors_of
from tmi_xr._plot.points import named_scatter, scatter
from tmi_xr._plot.style import MOST_PANELS
from tmi_xr._plot.text import as_text, shortened, state_names
from tmi_xr._samples.samples import check_table
from tmi_xr._schema.arguments import non_negative, values_along, whole_number
from tmi_xr._schema.data import as_data
from tmi_xr._schema.design import REST, as_term, levels_of

_MOST_GROUPS = 30  # whose names fit along an axis
_HALF_BOX = 0.32  # of the space between groups


def abundance(
    obj: xr.Dataset | xr.DataArray,
    states: Hashable | Sequence[Hashable] | xr.DataArray,
    by: str | xr.DataArray,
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
    name, n_groups = str(given.name or "by"), len(levels_of(term))
    if not 0 < n_groups <= _MOST_GROUPS:
        raise InputError(
            f"by= must have 1 to {_MOST_GROUPS} values, and {name!r} has {n_groups:,}. Put "
            "numbers in bins, as with pandas.qcut."
        )
    known = term.notna().to_numpy()
    shares, codes = samples.map(_shares, places)[known], term.cat.codes.to_numpy()[known]
    groups = as_text(given.values[known])
    jitter = np.random.default_rng(0).uniform(-0.8, 0.8, len(codes)) * _HALF_BOX
    x = named_axis("group", name, pd.Series(groups).groupby(codes).first())
    y, panels = log_axis("share", "share of the sample", 100 * shares, "%"), []
    for number, title in enumerate(state_names(data.isel(state=places), label)):
        axes = x._replace(values=codes + jitter), y._replace(values=y.values[:, number])
        hover = {"sample": samples.labels[known], "share": shares[:, number], name: groups}
        cloud = Cloud(hover, colors_of(name, groups), has_key=False)
        boxes = paths(axes, _boxes(axes[1].values, codes), color="black")
        look: style.Options = {"frame": (max(170, 30 * n_groups), 200), "size": 4, "xrotation": 45}
        panels.append(scatter(axes, cloud, over=[boxes], title=shortened(title, 26), **look))
    columns = 4 if n_groups <= 6 else 2
    return style.layout(panels, columns, fig_inches=10 / columns, hspace=0.55, vspace=0.8)


def _shares(rows: Rows, _: Reading, places: Array) -> Array:
    return dense(rows[:, places]) / rows.sum(axis=1)[:, None]


def _boxes(heights: Array, codes: Array) -> list[Array]:
    """Return the outline of each group's quartiles and median."""
    lines = []
    for code, own in pd.Series(heights).groupby(codes):
        low, middle, high = np.quantile(own, [0.25, 0.5, 0.75], method="nearest")
        sides = code + _HALF_BOX * np.array([-1, -1, 1, 1, -1, -1, 1])
        lines.append(np.column_stack([sides, [middle, high, high, low, low, middle, middle]]))
    return lines


def volcano(
    obj: xr.Dataset | xr.DataArray, n: int, level: Hashable, q_value: float, label: str | None
) -> style.Plot:
    n, q_value, panels = whole_number("n", n, 0), non_negative("q_value", q_value), []
    for number, ds in enumerate(_tested(obj, level)):
        change, p, q = (ds[name].values for name in ("log_fold_change", "p_value", "q_value"))
        height, names = -np.log10(p.clip(np.finfo(float).tiny)), state_names(ds["p_value"], label)
        reach, top = 1.06 * (np.abs(change).max() or 1), 1.08 * max(height.max(), 2)
        x = Axis(f"change_{number}", "ln fold change", change, (-reach, reach))
        y = Axis(f"height_{number}", "−log₁₀ p", height, (-0.02 * top, top))
        named = pd.DataFrame({"x": change, "y": height, "start": np.copysign(reach, change)})
        named = named.nlargest(min(n, (q < q_value).sum()), "y")
        named["text"] = [shortened(name, 36) for name in names[named.index]]
        most_on_a_side = max(sum(named["x"] < 0), sum(named["x"] >= 0))
        frame = 340, max(380, style.LINE * (2 + most_on_a_side))
        cloud = Cloud({"state": names, "change": change, "p": p, "q": q}, _directions(ds, q_value))
        panels.append(named_scatter([x, y], cloud, named, frame, title=_title(ds)))
    return panels[0] if len(panels) == 1 else style.layout(panels, 1, vspace=0.3, fig_inches=8)


def effects(
    obj: xr.Dataset | xr.DataArray, n: int, level: Hashable, q_value: float, label: str | None
) -> style.Plot:
    n, q_value, panels = whole_number("n", n), non_negative("q_value", q_value), []
    for number, result in enumerate(_tested(obj, level)):
        ds = result.sortby("p_value").head(state=n).sortby("log_fold_change")
        change, names = ds["log_fold_change"].values, state_names(ds["p_value"], label)
        freedom = np.asarray(ds.get("degrees_of_freedom", np.inf))
        reach = stdtrit(freedom, 0.975) * ds["standard_error"].values
        ends = np.column_stack([change - reach, change + reach])
        x = Axis(f"change_{number}", "ln fold change, with its 95% interval", np.append(ends, 0))
        y = named_axis(f"place_{number}", "state", names)
        axes = x._replace(values=change, limits=x.centred(x.span)), y
        lines = [np.column_stack([own, [row, row]]) for row, own in enumerate(ends)]
        lines.append(np.array([[0, -1], [0, len(names)]]))
        hover = {"state": names, "change": change, "q": ds["q_value"].values}
        cloud, under = Cloud(hover, _directions(ds, q_value)), paths(axes, lines, color=style.SLATE)
        frame, title = (320, style.LINE * max(6, len(names) + 1)), _title(ds)
        panels.append(scatter(axes, cloud, [under], frame=frame, title=title, ylabel=""))
    return panels[0] if len(panels) == 1 else style.layout(panels, 1, vspace=0.55, fig_inches=5)


def _tested(obj: xr.Dataset | xr.DataArray, level: Hashable) -> list[xr.Dataset]:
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


def _directions(ds: xr.Dataset, q_value: float) -> Coloring:
    """Colour the states by whether they are surely higher, surely lower or neither."""
    kinds = np.where(ds["q_value"] < q_value, np.where(ds["log_fold_change"] > 0, 0, 1), 2)
    counts = zip(("higher", "lower", "unclear"), np.bincount(kinds, minlength=3), strict=True)
    texts = np.array([f"{kind} ({count:,})" for kind, count in counts], object)
    palette = dict(zip(texts, (style.RED, style.BLUE, style.GREY), strict=True))
    return Coloring(f"at q < {q_value:g}", texts[kinds], palette)


def _title(result: xr.Dataset) -> str:
    told = result.attrs | {name: v.item() for name, v in result.coords.items() if not v.ndim}
    by, level = told.get("term", told.get("by", "")), told.get("level", "")
    if level == "":
        return f"for each unit of {by}" * bool(by)
    by = by.removesuffix(f"[{level}]")
    if "term" in told and ":" in by:
        return f"{by}: interaction at {level}"
    return f"{by}: {level} against {told.get('reference', 'the reference')}"
