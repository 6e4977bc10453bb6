"""λ over the log volume element, with geodesics and straight lines (Figure 2c)."""

from collections.abc import Sequence

import holoviews as hv
import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._geometry.geodesic import geodesic
from tmi_xr._geometry.metric import log_volume_element
from tmi_xr._plot import style, text
from tmi_xr._plot.cloud import Axis, Cloud
from tmi_xr._plot.colors import Coord, coloring
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import Labels, component_places, points_of
from tmi_xr._schema.model import Model, as_model

_CELLS = 80  # along each axis: about five pixels each
_STEPS = 65  # of a geodesic, which then looks smooth
_VOLUME = "½ ln det g"


def manifold(
    model: Model,
    color: Coord | None,
    geodesics: object,
    components: Labels,
    dynamics: Dynamics | None,
) -> hv.Overlay:
    shown = component_places(model, components, None).tolist()
    if components is not None and len(shown) != min(2, model.extensive.sizes["component"]):
        raise InputError(f"components= must name two components, not {name_some(components)}.")
    shown = shown[:2]
    samples = points_of(model)
    points = np.column_stack([axis.values for axis in samples.axes.values()])
    paths = [_path(model, one, dynamics) for one in _listed(geodesics)]

    def volume(at: Array) -> Array:
        grid = xr.DataArray(at, dims=(*"ab"[: at.ndim - 1], "component"))
        values = log_volume_element(model, grid, dynamics).values
        return np.where(np.isfinite(values), values, np.nan)

    ticks = [_ticks(values) for values in np.vstack([points, *paths]).T[shown]]
    grid = np.tile(points.mean(axis=0), (*[_CELLS] * len(shown), 1))
    grid[..., shown] = np.stack(np.meshgrid(*ticks), axis=-1)
    axes, flat = [samples.axis(place) for place in shown], len(shown) == 2
    if not flat:
        axes.append(Axis("log_volume", _VOLUME, volume(points)))
    dims = [axis.dim for axis in axes]

    def placed(at: Array) -> Array:
        """With one component, points sit on the curve of the volume element."""
        return at[:, shown] if flat else np.column_stack([at, volume(at)])

    def lines(paths: list[Array], label: str, **look: str) -> hv.Path:
        drawn = hv.Path(list(map(placed, paths)), dims, label=label)
        return style.styled(drawn, line_width=2, show_legend=True, **look)

    if flat:
        layers = [_heat_map(ticks, volume(grid), dims)]
    else:
        layers = [style.styled(hv.Curve(placed(grid), *dims), color=style.GREY)]
    layers.append(scatter(axes, Cloud(coloring(samples.ds, color, samples.dim), samples.labels)))
    if paths and flat:
        ends = [path[[0, -1]] for path in paths]
        layers.append(lines(ends, "straight line", color=style.RED, line_dash="dashed"))
    if paths:
        layers.append(lines(paths, "geodesic", color="black"))
    return style.overlay(layers, frame_width=style.FRAME, frame_height=style.FRAME)


def _listed(geodesics: object) -> Sequence[object]:
    if geodesics is None:
        return []
    if not isinstance(geodesics, list | tuple):
        return [geodesics]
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


def _heat_map(ticks: list[Array], values: Array, dims: list[hv.Dimension]) -> hv.Image:
    image = hv.Image((*ticks, values), dims, text.dimension("log_volume", _VOLUME))
    # Far corners fall away without limit, and would take up the whole scale.
    limits = (np.nan, np.nan)
    if np.isfinite(values).any():
        limits = tuple(np.nanquantile(values, [0.05, 1]))
    style.styled(image, cmap="gray", alpha=0.7, clim=limits, colorbar=True, clabel=_VOLUME)
    return style.styled_for("matplotlib", image, hooks=[_bar_below])


def _bar_below(plot: style.Drawn, element: style.Plot) -> None:
    """In Matplotlib the right side is taken by the key to the points' colours."""
    axes = plot.handles["axis"]
    slot = axes.inset_axes([0.1, -0.24, 0.8, 0.04])
    axes.figure.colorbar(plot.handles["artist"], cax=slot, location="bottom", label=_VOLUME)
