"""Pictures of an embedding: its points, a grid of mode pairs, and its spectrum."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._embed.modes import as_embedding
from tmi_xr._errors import InputError, name_some
from tmi_xr._kernels.arrays import Array
from tmi_xr._plot import style
from tmi_xr._plot.cloud import Axis, Cloud, plane
from tmi_xr._plot.colors import coloring, hover_values, values_along
from tmi_xr._plot.scene import scene
from tmi_xr._plot.states import labelled_points
from tmi_xr._schema.arguments import whole_number
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import kind_of

_CELL = 230  # pixels along a side of one plot in the grid
_MOST_IN_GRID = 10


def _points(obj: xr.Dataset | xr.DataArray) -> tuple[xr.Dataset, str, dict[Any, Axis]]:
    """Return what holds the coords, the dim of the points, and an axis for each mode's label."""
    if kind_of(obj) == "model" and "embedding" not in obj:
        model = as_model(obj)
        points, dim, holder = labelled_points(model)
        labels = model.extensive["component"].values.tolist()
        axes = [Axis(f"lambda_{i}", f"λ {k}", points[:, i]) for i, k in enumerate(labels)]
    else:
        holder, dim = as_embedding(obj)
        labels, time_like = holder["mode"].values.tolist(), _time_like(holder)
        axes = [
            Axis(f"mode_{i}", f"mode {k}" + " (time-like)" * marked, values, marked)
            for i, (k, marked, values) in enumerate(
                zip(labels, time_like.tolist(), holder["embedding"].values.T, strict=True)
            )
        ]
    if not holder.sizes[dim]:
        raise InputError("There are no points to draw. Check the selection before this.")
    return holder, dim, dict(zip(labels, axes, strict=True))


def _time_like(embedding: xr.Dataset) -> Array:
    return embedding["signature"].values < 0


def _cloud(holder: xr.Dataset, dim: str, color: Any, hover: Any, trajectory: Any) -> Cloud:
    shown = hover_values(holder, hover, dim)
    if trajectory is None:
        trajectory = dim == "step"
    lines: list[Array] = []
    if trajectory is True:
        lines = [np.arange(holder.sizes[dim])]
    elif trajectory is not False:
        groups = values_along(holder, trajectory, dim, "trajectory")
        shown[str(groups.name)] = groups.values
        named = pd.Series(groups.values)
        lines = [rows for key, rows in named.groupby(named).indices.items() if key != ""]
    return Cloud(coloring(holder, color, dim), shown, lines)


def embedding(
    obj: xr.Dataset | xr.DataArray, modes: Sequence[Any] | None, **marks: Any
) -> hv.Element | hv.Overlay:
    holder, dim, axes = _points(obj)
    chosen = list(axes)[:2] if modes is None else np.ravel(modes).tolist()
    if not 1 <= len(set(chosen)) == len(chosen) <= 3 or not set(chosen) <= set(axes):
        raise InputError(
            f"modes must be two or three different ones of {name_some(axes, 10)}, as in "
            f"modes=(0, 1), but it is {modes!r}."
        )
    shown, cloud = [axes[mode] for mode in chosen], _cloud(holder, dim, **marks)
    if len(shown) == 3:
        return scene(shown, cloud)
    if len(shown) == 1:
        shown.append(Axis("flat", " ", np.zeros(holder.sizes[dim])))
    return plane(shown[0], shown[1], cloud)


def pairs(obj: xr.Dataset | xr.DataArray, n_modes: int, **marks: Any) -> hv.Layout:
    holder, dim, every = _points(obj)
    axes = list(every.values())[: whole_number("n_modes", n_modes, 2)]
    if not 2 <= len(axes) <= _MOST_IN_GRID:
        raise InputError(
            f"A grid of pairs takes 2 to {_MOST_IN_GRID} modes, not {len(axes)}. Choose others "
            "with n_modes, or with .sel(mode=[...])."
        )
    cloud, side = _cloud(holder, dim, **marks), len(axes) - 1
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
