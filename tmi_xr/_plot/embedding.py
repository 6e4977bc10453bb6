"""Pictures of an embedding: its points, a grid of mode pairs, and its spectrum."""

from collections.abc import Hashable, Sequence
from itertools import compress

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed.modes import as_embedding, is_fitted
from tmi_xr._embed.ordination import shares
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style
from tmi_xr._plot.cloud import NEW, Axis, Cloud, Marks, marks_of
from tmi_xr._plot.colors import Coloring, Coord, colors_of, listed
from tmi_xr._plot.plane import plane
from tmi_xr._plot.points import curves, scatter
from tmi_xr._plot.scene import scene
from tmi_xr._plot.states import Labels, Points, points_of
from tmi_xr._schema.arguments import values_along, whole_number
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import kind_of

_ALONE, _CELL = 560, 230  # pixels along the longer side of a plot by itself, and in a grid
_MOST_IN_GRID = 10  # modes, which make 45 plots
_KINDS = {"space-like (+)": style.BLUE, "time-like (−)": style.RED}


def _points(obj: xr.Dataset | xr.DataArray) -> Points:
    if kind_of(obj) == "model" and "embedding" not in obj:
        points = points_of(as_model(obj))
    else:
        ds, dim = as_embedding(obj)
        points, explained = Points(ds, dim, {}), shares(ds)
        for i, mode in enumerate(ds["mode"].values.tolist()):
            time_like = bool(ds["signature"].values[i] < 0)
            label = _axis_label(mode, time_like, explained[i], is_fitted(ds))
            points.axes[mode] = Axis(f"mode_{i}", label, ds["embedding"].values[:, i], time_like)
    if not points.size:
        raise InputError("There are no points to draw. Check the selection before this.")
    return points


def _axis_label(mode: Hashable, time_like: bool, share: float, fitted: bool) -> str:
    notes = ["time-like"] if time_like else []
    if np.isfinite(share):
        notes.append(f"{share:.1%}".replace("-", "−") + (" of fitted" if fitted else ""))
    return f"mode {mode} ({', '.join(notes)})" if notes else f"mode {mode}"


def _placed(old: Points, new: object) -> Points:
    """Check that the points of `new=` lie along the same axes."""
    of_modes = "embedding" in old.ds
    frame, dim = ("eigenvalue", "mode") if of_modes else ("extensive", "component")
    if isinstance(new, xr.Dataset) and {frame, "embedding" if of_modes else "intensive"} <= {*new}:
        placed = _points(new if of_modes else new.drop_vars("embedding", errors="ignore"))
        mine, theirs = xr.align(old.ds[frame], placed.ds[frame])
        if set(old.axes) <= set(placed.axes) and mine.size and np.allclose(mine, theirs):
            return placed
    how = "embedding.tmi.project(data, reference)" if of_modes else "model.tmi.transform(data)"
    raise InputError(f"new= must hold points on the same {dim}s as these. Place them with {how}.")


def _joined(sets: list[Points], what: Coord, argument: str) -> tuple[str, Array]:
    """Return a coord's name, and its values at all points. New points that lack it have gaps."""
    old, *rest = sets
    first = values_along(old.ds, what, old.dim, argument)
    name, parts = argument if first.name is None else str(first.name), [pd.Series(first.values)]
    for new in rest:
        if isinstance(what, xr.DataArray) and what.dims == (new.dim,) and new.dim in what.indexes:
            values = what.to_series().reindex(new.ds[new.dim].values).to_numpy()
        elif name in new.ds.variables and new.ds[name].dims in ((), (new.dim,)):
            values = np.broadcast_to(new.ds[name].values, new.size)
        else:
            values = np.full(new.size, None)
        if pd.isna(values).all():  # as objects, whole numbers stay whole beside gaps
            parts[0] = parts[0].astype(object)
        parts.append(pd.Series(values))
    return name, pd.concat(parts).to_numpy() if rest else first.values


def _cloud(
    sets: list[Points],
    color: Coord | None,
    hover: Coord | Sequence[Coord] | None,
    trajectory: Coord | bool | None,
    marker: Coord | None = None,
) -> Cloud:
    old, rows = sets[0], np.arange(sum(each.size for each in sets))
    new = rows >= old.size
    labels = [each.ds[each.dim].values for each in sets]
    shown = {old.dim: np.concatenate(labels, dtype=object) if new.any() else labels[0]}
    shown |= dict(_joined(sets, what, "hover") for what in listed(hover))
    colors = colors_of("points", np.where(new, NEW, "old points"), old.size) if new.any() else None
    if color is not None:
        name, raw = _joined(sets, color, "color")
        if new.any() and pd.isna(raw[new]).all() and colors_of(name, raw[~new]).palette:
            raw = np.where(new, NEW, raw)  # new points that have no category become one
        colors = colors_of(name, raw, old.size)
    marks = Marks(new, np.zeros_like(rows)) if new.any() else None
    if marker is not None:
        name, shown[name] = _joined(sets, marker, "marker")
        marks = marks_of(name, shown[name], new)
    if trajectory is None or isinstance(trajectory, bool):
        joins = [each.dim == "step" if trajectory is None else trajectory for each in sets]
        lines = list(compress([rows[~new], rows[new]], joins))
    else:
        name, shown[name] = _joined(sets, trajectory, "trajectory")
        members = pd.Series(rows).groupby(shown[name], sort=False).indices
        lines = [own for key, own in members.items() if key != ""]
    return Cloud(colors, shown, marks, lines)


def embedding(
    obj: xr.Dataset | xr.DataArray,
    color: Coord | None = None,
    modes: Labels = None,
    hover: Coord | Sequence[Coord] | None = None,
    trajectory: Coord | bool | None = None,
    marker: Coord | None = None,
    ellipses: bool = False,
    new: xr.Dataset | None = None,
) -> style.Plot:
    old = _points(obj)
    axes, sets = old.axes, [old] if new is None else [old, _placed(old, new)]
    chosen = list(axes)[:2] if modes is None else np.ravel(np.asarray(modes)).tolist()
    if not 1 <= len(set(chosen)) == len(chosen) <= 3 or not set(chosen) <= set(axes):
        raise InputError(
            f"modes must be two or three different ones of {name_some(axes, 10)}, as in "
            f"modes=(0, 1), but it is {modes!r}."
        )
    shown = [
        axes[mode]._replace(values=np.concatenate([each.axes[mode].values for each in sets]))
        for mode in chosen
    ]
    cloud = _cloud(sets, color, hover, trajectory, marker)
    if len(shown) == 3:
        if ellipses:
            raise InputError("Ellipses are drawn in a plane. Choose two modes, or leave them out.")
        return scene(shown, cloud)
    if len(shown) == 1:
        shown.append(Axis("flat", " ", np.zeros(len(shown[0].values))))
    return plane(shown, cloud, _ALONE, ellipses=ellipses)


def pairs(
    obj: xr.Dataset | xr.DataArray,
    n_modes: int,
    color: Coord | None,
    hover: Coord | Sequence[Coord] | None,
    trajectory: Coord | bool | None,
) -> hv.Layout:
    points = _points(obj)
    axes = list(points.axes.values())[: whole_number("n_modes", n_modes, 2)]
    if not 2 <= len(axes) <= _MOST_IN_GRID:
        raise InputError(
            f"A grid of pairs takes 2 to {_MOST_IN_GRID} modes, not {len(axes)}. Choose others "
            "with n_modes, or with .sel(mode=[...])."
        )
    cloud, side = _cloud([points], color, hover, trajectory), len(axes) - 1
    span = max(axis.span for axis in axes)  # one scale, so that all cells can be compared
    cells = []
    for row, up in enumerate(axes[1:]):
        for column, across in enumerate(axes[: row + 1]):
            # The key hangs from the last cell, where it pushes no column aside.
            own = cloud._replace(has_key=column == side - 1)
            cells.append(plane([across, up], own, _CELL, (span, span)))
        cells += [hv.Empty() for _ in range(side - row - 1)]
    return style.layout(cells, side)


def spectrum(obj: xr.Dataset | xr.DataArray, log: bool) -> hv.Layout:
    modes = as_embedding(obj)[0]
    eigenvalues, labels = modes["eigenvalue"].values, modes["mode"].values
    log = log and bool(eigenvalues.any())
    frame = {"frame_width": 320, "frame_height": 260, "padding": 0.08, "show_grid": True}
    frame |= {"xticks": labels.tolist()} if len(labels) <= 15 else {}

    rows = np.flatnonzero(eigenvalues) if log else np.arange(len(labels))
    size, kinds = np.abs(eigenvalues[rows]), np.array([*_KINDS])[1 * (eigenvalues[rows] < 0)]
    cloud = Cloud(Coloring("", kinds, kinds, _KINDS), {"eigenvalue": eigenvalues[rows]})
    axes = Axis("mode", "mode", labels[rows]), Axis("size", "|eigenvalue|", size)
    ylim = (size.min() / 2, size.max() * 2) if log else (0, None)
    sizes = scatter(axes, cloud, logy=log, ylim=ylim, **frame)

    stress = modes["explained_stress"].values
    axes = Axis("mode", "mode", labels), Axis("stress", "explained stress, cumulative", stress)
    line = curves(axes, [(style.GREY, (labels, stress))], 2)
    dots = scatter(axes, Cloud(hover={"explained stress": stress}), **frame)
    style.styled_for("matplotlib", sizes, aspect="auto")  # or it misjudges a log axis
    return style.layout([style.overlay([*line, dots], ylim=(0, 1.03), **frame), sizes], 2)
