"""The paper's Figure 2: the rows of Y, and λ over the log volume element with geodesics."""

from collections.abc import Sequence

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._geometry.geodesic import geodesic
from tmi_xr._geometry.metric import log_volume_element
from tmi_xr._plot import style
from tmi_xr._plot.axes import Axis, curve, paths
from tmi_xr._plot.cloud import Cloud
from tmi_xr._plot.points import scatter
from tmi_xr._plot.samples import Labels, places_of, points_of
from tmi_xr._schema.arguments import Coord
from tmi_xr._schema.grid import grid_cells, image_coords, state_positions
from tmi_xr._schema.model import Model, as_model

_SIDE = 200  # pixels along an image's longer side, so that four fit in a row
_CELLS = 80  # along each axis of the volume element: about five pixels each
_STEPS = 65  # of a geodesic, which then looks smooth
_VOLUME = hv.Dimension("log_volume", label="½ ln det g")


def components(model: Model, coords: str | Sequence[str] | None, components: Labels) -> hv.Layout:
    labels, states = model.extensive.indexes["component"], model.extensive["state"]
    names = [coords] if isinstance(coords, str) else list(coords or image_coords(states) or [])
    positions = state_positions(states, names) if names else np.arange(states.size)[:, None]
    cells = grid_cells(positions) if len(names) == 2 else None
    if len(names) > 1 and (cells is None or not cells.max(axis=0).all()):
        raise InputError(
            f"The coords {name_some(names)} do not make an image. Name the two that give each "
            "state its own evenly spaced row and column, or one to plot Y against."
        )
    panels = []
    for number, place in enumerate(places_of("components", components, labels)):
        # Each panel has a name of its own for Y, or they would all share one scale.
        y = Axis(f"extensive_{number}", f"Y {labels[place]}", model.extensive.values[place])
        if cells is None:
            x = Axis("state_position", str(names[0]) if names else "state", positions[:, 0])
            cloud = Cloud({"state": states.values})
            panels.append(scatter([x, y], cloud, frame=(style.FRAME, _SIDE), title=y.label))
        else:
            panels.append(_image(positions, cells, y, list(map(str, names))))
    columns, gap = (2, 0.3) if cells is None else (4, 0.7)
    return style.layout(panels, columns, hspace=gap)


def _image(positions: Array, cells: Array, y: Axis, labels: Sequence[str]) -> hv.Image:
    pixels = np.full(cells.max(axis=0) + 1, np.nan)
    pixels[*cells.T] = y.values
    rows, columns = map(np.linspace, positions.min(axis=0), positions.max(axis=0), pixels.shape)
    dims = [Axis("grid_x", labels[1], columns).dim, Axis("grid_y", labels[0], rows).dim]
    image = hv.Image((columns, rows, pixels), dims, y.name)
    height, width = (max(40, _SIDE * size // max(pixels.shape)) for size in pixels.shape)
    hover = style.hover_tool({"image": "Y"})
    # Low Y is where a positive λ puts probability, so that is the warm end.
    style.styled(image, cmap="RdBu", symmetric=True, colorbar=True, clabel="Y", invert_yaxis=True)
    style.styled(image, frame=(width, height), title=y.label, tools=[hover])
    return style.styled_for("matplotlib", image, colorbar=True, clabel="Y")


def manifold(
    model: Model,
    color: Coord | None,
    geodesics: object,
    components: Labels,
    dynamics: Dynamics | None,
) -> hv.Overlay:
    samples = points_of(model)
    shown = places_of("components", components, samples.labels, 2)
    if len(shown) != min(2, len(samples.labels)):
        raise InputError(f"components= must name two components, not {components!r}.")
    points = np.column_stack([axis.values for axis in samples.axes])
    routes = [_path(model, one, dynamics) for one in _listed(geodesics)]

    def volume(at: Array) -> Array:
        grid = xr.DataArray(at, dims=(*"ab"[: at.ndim - 1], "component"))
        values = log_volume_element(model, grid, dynamics).values
        return np.where(np.isfinite(values), values, np.nan)

    ticks = [_ticks(values) for values in np.vstack([points, *routes]).T[shown]]
    grid = np.tile(points.mean(axis=0), (*[_CELLS] * len(shown), 1))
    grid[..., shown] = np.stack(np.meshgrid(*ticks), axis=-1)
    axes, over = [samples.axes[place] for place in shown], []
    if len(shown) == 1:  # the points then sit on the curve of the volume element
        axes.append(Axis(_VOLUME.name, _VOLUME.label, volume(points)))
        under = curve(axes, np.column_stack([grid, volume(grid)]), color=style.GREY)
        routes = [np.column_stack([route, volume(route)]) for route in routes]
    else:
        under, routes = _heat_map(axes, ticks, volume(grid)), [route[:, shown] for route in routes]
        if ends := [route[[0, -1]] for route in routes]:
            dashed: style.Options = {"color": style.RED, "line_dash": "dashed", "line_width": 2}
            over.append(paths(axes, ends, "straight line", **dashed))
    if routes:
        over.append(paths(axes, routes, "geodesic", color="black", line_width=2))
    return scatter(axes, samples.cloud(color), [under], over)


def _listed(geodesics: object) -> Sequence[object]:
    if not isinstance(geodesics, list | tuple):
        return [] if geodesics is None else [geodesics]
    one_pair = geodesics and not isinstance(geodesics[0], list | tuple | xr.Dataset)
    return [geodesics] if one_pair else geodesics


def _path(model: Model, given: object, dynamics: Dynamics | None) -> Array:
    if isinstance(given, list | tuple) and len(given) == 2:
        given = geodesic(model, given[0], given[1], dynamics, _STEPS)
    if not isinstance(given, xr.Dataset) or "step" not in given.dims:
        raise InputError("geodesics= takes (start, end) pairs, or paths from model.tmi.geodesic.")
    path = as_model(given)
    ours, theirs = model.extensive.values, path.extensive.values
    if ours.shape != theirs.shape or not np.allclose(ours, theirs):
        raise InputError(
            "This path has another Y than the model, so its λ mean something else. Pass "
            "path.tmi.align(model), or the (start, end) pair."
        )
    return path.intensive.values


def _ticks(values: Array) -> Array:
    margin = 0.06 * np.ptp(values) or 1.0
    return np.linspace(values.min() - margin, values.max() + margin, _CELLS)


def _heat_map(axes: Sequence[Axis], ticks: list[Array], values: Array) -> hv.Image:
    image = hv.Image((*ticks, values), [axis.dim for axis in axes], _VOLUME)
    # Far corners fall away without limit, and would take up the whole scale.
    limits = (np.nan, np.nan)
    if np.isfinite(values).any():
        limits = tuple(np.nanquantile(values, [0.05, 1]))
    style.styled(image, cmap="gray", alpha=0.7, clim=limits, colorbar=True, clabel=_VOLUME.label)
    return style.styled_for("matplotlib", image, hooks=[_bar_below])


def _bar_below(plot: style.Drawn, element: style.Plot) -> None:
    """In Matplotlib the right side is taken by the key to the points' colours."""
    axes = plot.handles["axis"]
    slot = axes.inset_axes([0.1, -0.24, 0.8, 0.04])
    axes.figure.colorbar(plot.handles["artist"], cax=slot, location="bottom", label=_VOLUME.label)
