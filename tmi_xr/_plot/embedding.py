"""Pictures of an embedding: its points, a grid of mode pairs, and its spectrum."""

from collections.abc import Sequence

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._embed.modes import as_embedding, is_fitted
from tmi_xr._embed.ordination import shares
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._plot import style
from tmi_xr._plot.axes import Axis, curve
from tmi_xr._plot.cloud import Cloud, Coloring
from tmi_xr._plot.points import plane, scatter
from tmi_xr._plot.samples import Labels, Points, places_of, points_of
from tmi_xr._plot.scene import scene
from tmi_xr._plot.text import MISSING
from tmi_xr._schema.arguments import Coord, Coords, whole_number
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import kind_of

_ALONE, _CELL = 560, 230  # pixels along the longer side of a plot by itself, and in a grid
_MOST_IN_GRID = 10  # modes, which make 45 plots
_KINDS = {"space-like (+)": style.BLUE, "time-like (−)": style.RED}
_RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a normal distribution in a plane
_FEWEST_POINTS, _MOST_ELLIPSES = 3, 50  # fewer have no area, and more cannot be told apart


def _points(obj: xr.Dataset | xr.DataArray) -> Points:
    if kind_of(obj) == "model" and "embedding" not in obj:
        return points_of(as_model(obj))
    (ds, dim), axes = as_embedding(obj), []
    if not ds.sizes[dim]:
        raise InputError("There are no points to draw. Check the selection before this.")
    for i, (mode, share) in enumerate(zip(ds["mode"].values, shares(ds), strict=True)):
        time_like = bool(ds["signature"].values[i] < 0)
        notes = ["time-like"] if time_like else []
        if np.isfinite(share):
            notes.append(f"{share:.1%}".replace("-", "−") + " of fitted" * is_fitted(ds))
        label = f"mode {mode} ({', '.join(notes)})" if notes else f"mode {mode}"
        axes.append(Axis(f"mode_{i}", label, ds["embedding"].values[:, i], time_like=time_like))
    return Points(ds, dim, pd.Index(ds["mode"].values), axes)


def _with_new(old: Points, new: object) -> Points:
    """Add the points of `new=`, which must lie along the same axes."""
    of_modes = "embedding" in old.ds
    basis, dim = ("eigenvalue", "mode") if of_modes else ("extensive", "component")
    if isinstance(new, xr.Dataset) and {basis, "embedding" if of_modes else "intensive"} <= {*new}:
        placed = _points(new if of_modes else new.drop_vars("embedding", errors="ignore"))
        mine, theirs = xr.align(old.ds[basis], placed.ds[basis])
        if old.labels.isin(placed.labels).all() and mine.size and np.allclose(mine, theirs):
            matched = zip(old.axes, placed.labels.get_indexer(old.labels), strict=True)
            axes = [a._replace(values=np.r_[a.values, placed.axes[i].values]) for a, i in matched]
            return old._replace(axes=axes, new=placed)
    how = "embedding.tmi.project(data, reference)" if of_modes else "model.tmi.transform(data)"
    raise InputError(f"new= must hold points on the same {dim}s as these. Place them with {how}.")


def embedding(
    obj: xr.Dataset | xr.DataArray,
    color: Coord | None,
    modes: Labels,
    hover: Coords | None,
    trajectory: Coord | bool | None,
    marker: Coord | None,
    ellipses: bool,
    new: xr.Dataset | None,
) -> style.Plot:
    points = _points(obj) if new is None else _with_new(_points(obj), new)
    axes = [points.axes[place] for place in places_of("modes", modes, points.labels, 2)]
    if len(axes) > 3:
        raise InputError(f"modes must be two or three, as in modes=(0, 1), but it is {modes!r}.")
    cloud = points.cloud(color, hover, trajectory, marker)
    if len(axes) == 3:
        if ellipses:
            raise InputError("Ellipses are drawn in a plane. Choose two modes, or leave them out.")
        return scene(axes, cloud)
    if len(axes) == 1:
        axes.append(Axis("flat", " ", np.zeros(len(axes[0].values))))
    return plane(axes, cloud, _ALONE, _ellipses(axes, cloud) if ellipses else [])


def _ellipses(axes: Sequence[Axis], cloud: Cloud) -> list[tuple[str, pd.DataFrame]]:
    """Return the shade and the outline of one around each colour. New points do not shape them."""
    table = pd.DataFrame({axis.name: axis.values for axis in axes})
    color = cloud.color or Coloring("", np.full(len(table), "all"), {"all": style.BLUE})
    if not 0 < len(color.palette) <= _MOST_ELLIPSES:
        raise InputError(
            f"ellipses=True draws one for each colour, so color= must have {_MOST_ELLIPSES} "
            f"categories at most, which {color.name!r} does not. Colour by a category."
        )
    table = table.set_index(color.values)[: -cloud.n_new or None].drop(MISSING, errors="ignore")
    turn, rings, few = np.linspace(0, 2 * np.pi, 101), [], []
    circle = _RADIUS * np.column_stack([np.cos(turn), np.sin(turn)])
    for name, own in table.groupby(level=0):
        if len(own) < _FEWEST_POINTS:
            few.append(name)
            continue
        variances, directions = np.linalg.eigh(own.cov())
        ring = circle * np.sqrt(np.maximum(variances, 0)) @ directions.T
        rings.append((color.palette[name], pd.DataFrame(ring, columns=own.columns) + own.mean()))
    if few:
        warn(f"An ellipse needs {_FEWEST_POINTS} points, so there is none for {name_some(few)}.")
    return rings


def pairs(
    obj: xr.Dataset | xr.DataArray,
    n_modes: int,
    color: Coord | None,
    hover: Coords | None,
    trajectory: Coord | bool | None,
) -> hv.Layout:
    points = _points(obj)
    axes = points.axes[: whole_number("n_modes", n_modes, 2)]
    if not 2 <= len(axes) <= _MOST_IN_GRID:
        raise InputError(
            f"A grid of pairs takes 2 to {_MOST_IN_GRID} modes, not {len(axes)}. Choose others "
            "with n_modes, or with .sel(mode=[...])."
        )
    cloud, side = points.cloud(color, hover, trajectory), len(axes) - 1
    span = max(axis.span for axis in axes)  # one scale, so that all cells can be compared
    cells = []
    for row, up in enumerate(axes[1:]):
        for column, across in enumerate(axes[: row + 1]):
            # The key hangs from the last cell, where it pushes no column aside.
            own = cloud._replace(has_key=column == side - 1)
            cells.append(plane([across, up], own, _CELL, span=span))
        cells += [hv.Empty() for _ in range(side - row - 1)]
    return style.layout(cells, side)


def spectrum(obj: xr.Dataset | xr.DataArray, log: bool) -> hv.Layout:
    modes = as_embedding(obj)[0]
    labels, stress = modes["mode"].values, modes["explained_stress"].values
    frame: style.Options = {"frame": (320, 260), "padding": 0.08, "show_grid": True}
    frame |= {"xticks": labels.tolist()} if len(labels) <= 15 else {}
    x = Axis("mode", "mode", labels)
    axes = x, Axis("stress", "explained stress, cumulative", stress, (0, 1.03))
    line = curve(axes, color=style.GREY, line_width=2)
    left = scatter(axes, Cloud({"explained stress": stress}), [line], **frame)

    log = log and bool(modes["eigenvalue"].any())
    shown = modes["eigenvalue"][modes["eigenvalue"].values != 0] if log else modes["eigenvalue"]
    size, kinds = np.abs(shown.values), np.where(shown >= 0, *_KINDS)
    axes = x._replace(values=shown["mode"].values), Axis("size", "|eigenvalue|", size)
    cloud = Cloud({"eigenvalue": shown.values}, Coloring("", kinds, _KINDS))
    ylim = (size.min() / 2, size.max() * 2) if log else (0, None)
    right = scatter(axes, cloud, logy=log, ylim=ylim, **frame)
    style.styled_for("matplotlib", right, aspect="auto")  # or it misjudges a log axis
    return style.layout([left, right], 2)
