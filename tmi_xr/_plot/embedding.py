"""Pictures of an embedding: its points, a grid of mode pairs, and its spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed.modes import as_embedding, is_fitted
from tmi_xr._embed.ordination import shares
from tmi_xr._errors import InputError, name_some
from tmi_xr._plot import style
from tmi_xr._plot.cloud import Axis, Cloud, plane
from tmi_xr._plot.colors import Coloring, colors_of
from tmi_xr._plot.marks import NEW, marks_of
from tmi_xr._plot.scene import scene
from tmi_xr._plot.states import labelled_points
from tmi_xr._schema.along import values_along
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import kind_of

_ALONE = 560  # pixels along the longer side of a plot by itself
_CELL = 230  # pixels along a side of one plot in the grid
_MOST_IN_GRID = 10


@dataclass(frozen=True)
class _Points:
    holder: xr.Dataset  # of the coords
    dim: str
    axes: dict[Any, Axis]  # by the label of the mode

    def __len__(self) -> int:
        return self.holder.sizes[self.dim]


def _points(obj: xr.Dataset | xr.DataArray) -> _Points:
    if kind_of(obj) == "model" and "embedding" not in obj:
        model = as_model(obj)
        points, dim, holder = labelled_points(model)
        labels = model.extensive["component"].values.tolist()
        axes = [Axis(f"lambda_{i}", f"λ {k}", points[:, i]) for i, k in enumerate(labels)]
    else:
        holder, dim = as_embedding(obj)
        labels, time_like = holder["mode"].values.tolist(), _time_like(holder).tolist()
        parts = zip(labels, time_like, shares(holder), holder["embedding"].values.T, strict=True)
        axes = [
            Axis(f"mode_{i}", _axis_label(k, marked, share, is_fitted(holder)), values, marked)
            for i, (k, marked, share, values) in enumerate(parts)
        ]
    if not holder.sizes[dim]:
        raise InputError("There are no points to draw. Check the selection before this.")
    return _Points(holder, dim, dict(zip(labels, axes, strict=True)))


def _axis_label(mode: Any, time_like: bool, share: float, fitted: bool) -> str:
    percent = f"{share:.1%}".replace("-", "−") + " of fitted" * fitted
    notes = ["time-like"] * time_like + [percent] * bool(np.isfinite(share))
    return f"mode {mode}" + f" ({', '.join(notes)})" * bool(notes)


def _time_like(embedding: xr.Dataset) -> Array:
    return embedding["signature"].values < 0


def _placed(old: _Points, new: Any) -> _Points:
    """Check that the points of `new=` lie along the same axes."""
    of_modes = "embedding" in old.holder
    frame, dim = ("eigenvalue", "mode") if of_modes else ("extensive", "component")
    if isinstance(new, xr.Dataset) and {frame, "embedding" if of_modes else "intensive"} <= {*new}:
        placed = _points(new if of_modes else new.drop_vars("embedding", errors="ignore"))
        mine, theirs = xr.align(old.holder[frame], placed.holder[frame])
        if set(old.axes) <= set(placed.axes) and mine.size and np.allclose(mine, theirs):
            return placed
    how = "embedding.tmi.project(data, reference)" if of_modes else "model.tmi.transform(data)"
    raise InputError(f"new= must hold points on the same {dim}s as these. Place them with {how}.")


def _joined(sets: list[_Points], what: Any, argument: str) -> tuple[str, Array]:
    """Return a coord's name, and its values at all points. New points that lack it have gaps."""
    old, *rest = sets
    first = values_along(old.holder, what, old.dim, argument)
    name, parts = argument if first.name is None else str(first.name), [pd.Series(first.values)]
    for new in rest:
        if isinstance(what, xr.DataArray) and what.dims == (new.dim,) and new.dim in what.indexes:
            values = what.to_series().reindex(new.holder[new.dim].values).to_numpy()
        elif name in new.holder.variables and new.holder[name].dims in ((), (new.dim,)):
            values = np.broadcast_to(new.holder[name].values, len(new))
        else:
            values = np.full(len(new), None)
        if pd.isna(values).all():  # as objects, whole numbers stay whole beside gaps
            parts[0] = parts[0].astype(object)
        parts.append(pd.Series(values))
    return name, pd.concat(parts).to_numpy() if rest else first.values


def _lines(sets: list[_Points], trajectory: Any, shown: dict[str, Array]) -> list[Array]:
    sizes = [len(each) for each in sets]
    if trajectory is None or isinstance(trajectory, bool):
        rows = np.split(np.arange(sum(sizes)), sizes[:-1])
        paths = [each.dim == "step" if trajectory is None else trajectory for each in sets]
        return list(compress(rows, paths))
    name, shown_values = _joined(sets, trajectory, "trajectory")
    shown[name], named = shown_values, pd.Series(shown_values)
    return [rows for key, rows in named.groupby(named, sort=False).indices.items() if key != ""]


def _colors(sets: list[_Points], color: Any, new: Array) -> Coloring | None:
    """New points that have no category of their own become one."""
    if color is None:
        return (
            colors_of("points", np.where(new, NEW, "old points"), len(sets[0]))
            if new.any()
            else None
        )
    name, raw = _joined(sets, color, "color")
    if new.any() and pd.isna(raw[new]).all() and colors_of(name, raw[~new]).palette:
        raw = np.where(new, NEW, raw)
    return colors_of(name, raw, len(sets[0]))


def _cloud(
    sets: list[_Points],
    color: Any = None,
    hover: Any = None,
    trajectory: Any = None,
    marker: Any = None,
    ellipses: bool = False,
) -> Cloud:
    old = sets[0]
    new = np.arange(sum(map(len, sets))) >= len(old)
    labels = [each.holder[each.dim].values for each in sets]
    shown = {old.dim: np.concatenate(labels, dtype=object) if new.any() else labels[0]}
    asked = [] if hover is None else hover if isinstance(hover, list | tuple) else [hover]
    shown |= dict(_joined(sets, what, "hover") for what in asked)
    colors = _colors(sets, color, new)
    shapes = () if marker is None else _joined(sets, marker, "marker")
    shown |= dict([shapes] if shapes else [])
    return Cloud(colors, shown, _lines(sets, trajectory, shown), marks_of(new, *shapes), ellipses)


def embedding(
    obj: xr.Dataset | xr.DataArray,
    modes: Sequence[Any] | None,
    new: Any = None,
    frame: tuple[int, int] | None = None,
    **marks: Any,
) -> hv.Element | hv.Overlay:
    """`frame` is a width and a height to fill, in pixels. By default the points give the shape."""
    old = _points(obj)
    axes, sets = old.axes, [old] if new is None else [old, _placed(old, new)]
    chosen = list(axes)[:2] if modes is None else np.ravel(modes).tolist()
    if not 1 <= len(set(chosen)) == len(chosen) <= 3 or not set(chosen) <= set(axes):
        raise InputError(
            f"modes must be two or three different ones of {name_some(axes, 10)}, as in "
            f"modes=(0, 1), but it is {modes!r}."
        )
    shown = [
        axes[mode]._replace(values=np.concatenate([each.axes[mode].values for each in sets]))
        for mode in chosen
    ]
    cloud = _cloud(sets, **marks)
    if len(shown) == 3:
        return scene(shown, cloud)
    if len(shown) == 1:
        shown.append(Axis("flat", " ", np.zeros(len(shown[0].values))))
    if frame is None:
        return plane(shown[0], shown[1], cloud, pixels=_ALONE)
    unit = max(axis.span / pixels for axis, pixels in zip(shown, frame, strict=True)) or 1.0
    return plane(shown[0], shown[1], cloud, [unit * pixels for pixels in frame], max(frame))


def pairs(obj: xr.Dataset | xr.DataArray, n_modes: int, **marks: Any) -> hv.Layout:
    points = _points(obj)
    axes = list(points.axes.values())[: whole_number("n_modes", n_modes, 2)]
    if not 2 <= len(axes) <= _MOST_IN_GRID:
        raise InputError(
            f"A grid of pairs takes 2 to {_MOST_IN_GRID} modes, not {len(axes)}. Choose others "
            "with n_modes, or with .sel(mode=[...])."
        )
    cloud, side = _cloud([points], **marks), len(axes) - 1
    span = max(axis.span for axis in axes)  # one scale, so that all cells can be compared
    cells = []
    for row in range(side):
        for column in range(side):
            if column > row:
                cells.append(hv.Empty())
                continue
            # The key hangs from the last cell, where it pushes no column aside.
            cell = plane(
                axes[column], axes[row + 1], cloud, (span, span), _CELL, column == side - 1
            )
            cells.append(cell)
    return hv.Layout(cells).cols(side)


def spectrum(obj: xr.Dataset | xr.DataArray, log: bool) -> hv.Layout:
    modes = as_embedding(obj)[0]
    frame = pd.DataFrame(
        {
            "mode": modes["mode"].values,
            "size": np.abs(modes["eigenvalue"].values),
            "eigenvalue": modes["eigenvalue"].values,
            "kind": np.where(_time_like(modes), "time-like (−)", "space-like (+)"),
            "stress": modes["explained_stress"].values,
        }
    )
    log = log and bool(frame["size"].any())
    frame_size: dict[str, Any] = {
        "frame_width": 320,
        "frame_height": 260,
        "padding": 0.08,
        "show_grid": True,
    }
    if len(frame) <= 15:
        frame_size["xticks"] = frame["mode"].tolist()
    hover = partial(style.hover_tool, {"mode": "mode", "eigenvalue": "e", "stress": "stress"})
    size = style.dimension("size", "|eigenvalue|")
    shown = frame[frame["size"] > 0] if log else frame
    sizes = style.styled(
        hv.Scatter(shown, "mode", [size, "eigenvalue", "kind", "stress"]),
        color="kind",
        cmap={"space-like (+)": style.BLUE, "time-like (−)": style.RED},
        marker=hv.dim("kind").categorize({"time-like (−)": "inverted_triangle"}, "circle"),
        size=9,
        logy=log,
        ylim=(shown["size"].min() / 2, shown["size"].max() * 2) if log else (0, None),
        legend_position="top_right",
        tools=[hover()],
        **frame_size,
    )
    stress = style.dimension("stress", "explained stress, cumulative")
    line = style.styled(hv.Curve(frame, "mode", stress), color=style.GREY, **frame_size)
    dots = hv.Scatter(frame, "mode", [stress, "eigenvalue"])
    dots = style.styled(dots, color="black", size=6, ylim=(0, 1.03), tools=[hover()])
    shades = hv.dim("kind").categorize({"time-like (−)": style.RED}, style.BLUE)
    for backend in ("plotly", "matplotlib"):
        style.styled(sizes, backend, color=shades, logy=log, padding=0.1)
        style.styled(line, backend, color=style.GREY, ylim=(0, 1.03))
        style.styled(dots, backend, color="black")
    style.styled(line, "matplotlib", padding=0.1)
    style.styled(sizes, "matplotlib", aspect="auto")
    return sizes + line * dots
