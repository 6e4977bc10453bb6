"""λ over the log volume element, with geodesics and straight lines (Figure 2c)."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._geometry.geodesic import geodesic
from tmi_xr._geometry.metric import log_volume_element
from tmi_xr._plot import style
from tmi_xr._plot.colors import coloring
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import component_places, labelled_points
from tmi_xr._schema.model import Model, as_model

_CELLS = 80  # along each axis
_MARGIN = 0.06
_VOLUME = "½ ln det g"


def manifold(
    model: Model, color: Any, geodesics: Any, components: Any, dynamics: Dynamics | None
) -> Any:
    style.ready()
    shown = component_places(model, components, None).tolist()
    if components is not None and len(shown) != min(2, model.extensive.sizes["component"]):
        raise InputError(f"components= must name two components, not {name_some(components)}.")
    shown = shown[:2]
    points, dim, holder = labelled_points(model)
    paths = [_path(model, one, dynamics) for one in _listed(geodesics)]

    def volume(at: Array) -> Array:
        grid = xr.DataArray(at, dims=(*"ab"[: at.ndim - 1], "component"))
        values = log_volume_element(model, grid, dynamics).values
        return np.where(np.isfinite(values), values, np.nan)

    ticks = [_ticks(values) for values in np.vstack([points, *paths]).T[shown]]
    grid = np.tile(points.mean(axis=0), (*[_CELLS] * len(shown), 1))
    grid[..., shown] = np.stack(np.meshgrid(*ticks), axis=-1)
    labels = [f"λ {label}" for label in model.extensive["component"].values[shown]]
    names = [f"intensive_{place}" for place in shown]
    flat = len(shown) == 2
    if not flat:
        labels, names = [*labels, _VOLUME], [*names, "log_volume"]
    axes = [style.dimension(name, label) for name, label in zip(names, labels, strict=True)]

    def placed(at: Array) -> Array:
        """With one component, points sit on the curve of the volume element."""
        return at[:, shown] if flat else np.column_stack([at, volume(at)])

    if flat:
        layers = [_heat_map(ticks, volume(grid), axes)]
    else:
        layers = [style.styled(hv.Curve(placed(grid), *axes), color=style.GREY)]
    layers.append(
        scatter(
            *placed(points).T,
            labels=labels,
            names=names,
            color=coloring(holder, color, dim),
            hover={dim: holder[dim].values},
        )
    )
    if paths and flat:
        lines = [path[[0, -1]] for path in paths]
        layers.append(_curves(map(placed, lines), axes, "straight line", style.RED, "dashed"))
    if paths:
        layers.append(_curves(map(placed, paths), axes, "geodesic", "black", "solid"))
    frame = {"frame_width": style.FRAME, "frame_height": style.FRAME}
    return style.styled(hv.Overlay(layers).collate(), legend_position="right", **frame)


def _listed(geodesics: Any) -> Sequence[Any]:
    if geodesics is None:
        return []
    if not isinstance(geodesics, list | tuple):
        return [geodesics]
    one_pair = geodesics and not isinstance(geodesics[0], list | tuple | xr.Dataset)
    return [geodesics] if one_pair else geodesics


def _path(model: Model, given: Any, dynamics: Dynamics | None) -> Array:
    if isinstance(given, list | tuple) and len(given) == 2:
        given = geodesic(model, given[0], given[1], dynamics, 65)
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
    margin = _MARGIN * np.ptp(values) or 1.0
    return np.linspace(values.min() - margin, values.max() + margin, _CELLS)


def _heat_map(ticks: list[Array], values: Array, axes: list[Any]) -> Any:
    image = hv.Image((*ticks, values), axes, style.dimension("log_volume", _VOLUME))
    # Far corners fall away without limit, and would take up the whole scale.
    limits = (np.nan, np.nan)
    if np.isfinite(values).any():
        limits = tuple(np.nanquantile(values, [0.05, 1]))
    look = {"cmap": "gray", "alpha": 0.7, "clim": limits}
    style.styled(image, colorbar=True, clabel=_VOLUME, **look)
    return style.styled(image, "matplotlib", hooks=[_bar_below], **look)


def _bar_below(plot: Any, element: Any) -> None:
    """In Matplotlib the right side is taken by the key to the points' colours."""
    axes = plot.handles["axis"]
    slot = axes.inset_axes([0.1, -0.24, 0.8, 0.04])
    axes.figure.colorbar(plot.handles["artist"], cax=slot, location="bottom", label=_VOLUME)


def _curves(paths: Any, axes: list[Any], label: str, color: str, dash: str) -> Any:
    curves = hv.Path(list(paths), axes, label=label)
    style.styled(curves, "matplotlib", color=color, linestyle=dash, show_legend=True)
    return style.styled(curves, color=color, line_dash=dash, line_width=2.5, show_legend=True)
