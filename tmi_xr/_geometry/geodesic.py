"""Geodesics between samples or points, and their lengths."""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np
import xarray as xr
from pandas.api.types import is_hashable

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import one_blas_thread
from tmi_xr._errors import ConvergenceWarning, InputError, name_some, warn
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._geometry.metric import point_coords
from tmi_xr._model.family import LOG_RANGE
from tmi_xr._schema.arguments import one_of, whole_number
from tmi_xr._schema.model import Model

Points: TypeAlias = Hashable | Sequence[Hashable] | xr.DataArray  # labels, or λ
_MOST_PAIRS = {"exact": 10**7, "graph": 5 * 10**7}  # a day's work; some gigabytes
_ADVICE = (
    "The length is approximate. This happens where an end lies very far out, or where q nearly "
    "vanishes between its peaks; a fit with a larger ridge= has neither."
)


def geodesic(
    model: Model, start: Points, end: Points, dynamics: Dynamics | None, n_steps: int
) -> xr.Dataset:
    from tmi_xr._geometry.surface import Surface  # which loads Numba

    n_steps = whole_number("n_steps", n_steps, least=2)
    points = [_endpoints(model, start, "start"), _endpoints(model, end, "end")]
    if any(point.size != point.sizes["component"] for point in points):
        raise InputError(
            "geodesic takes one start and one end. For the lengths of many, use geodesic_distance."
        )
    ends, surface = np.stack([p.values.ravel() for p in points]), Surface(model, dynamics)
    with one_blas_thread():
        path = surface.geodesic(ends @ surface.to_basis, n_steps - 1)
    # Directions of λ that leave q alone follow the straight line.
    line = np.linspace(ends[0], ends[1], n_steps)
    line[1:-1] += (path.nodes - line @ surface.to_basis)[1:-1] @ np.linalg.pinv(surface.to_basis)
    if not path.converged:
        warn(f"The geodesic did not converge. {_ADVICE}", ConvergenceWarning)
    coords = {"step": np.arange(n_steps), "component": model.extensive["component"].values}
    result = model.at(xr.DataArray(line, coords, ("step", "component"))).compute()
    arc_length = np.concatenate([[0.0], np.cumsum(path.lengths)])
    result["arc_length"] = ("step", arc_length, {"long_name": "arc length"})
    return result.assign_attrs(converged=int(path.converged))


def geodesic_distance(
    model: Model, start: Points, end: Points, dynamics: Dynamics | None, method: str
) -> xr.DataArray:
    from tmi_xr._geometry.surface import Surface, graph_distances

    method = one_of("method", method, _MOST_PAIRS)
    starts, ends = _endpoints(model, start, "start"), _endpoints(model, end, "end")
    surface, k = Surface(model, dynamics), model.extensive.sizes["component"]
    stacked = np.concatenate([starts.values.reshape(-1, k), ends.values.reshape(-1, k)])
    points, numbers = np.unique(stacked, axis=0, return_inverse=True)
    of_starts, of_ends = np.split(numbers.ravel(), [starts.size // k])
    first, second = _paired(_numbered(starts, of_starts, "_i"), _numbered(ends, of_ends, "_j"))
    if first.size > _MOST_PAIRS[method]:
        raise InputError(
            f"That is {first.size:,} pairs, and method={method!r} takes up to "
            f"{_MOST_PAIRS[method]:,}. Ask for fewer starts at a time."
        )
    pairs = np.stack([first.values.ravel(), second.values.ravel()])
    converged = np.ones(first.size, bool)
    if first.size == 0 or surface.to_basis.size == 0:
        lengths = np.zeros(first.size)
    elif method == "graph":
        lengths = graph_distances(surface, model.intensive.values.reshape(-1, k), points, pairs)
    else:
        lengths, converged = surface.distances(points @ surface.to_basis, pairs)
    if not converged.all():
        failed = np.argwhere(~converged.reshape(first.shape))
        where = f", as at the position {tuple(failed[0].tolist())}" if first.ndim else ""
        warn(
            f"{len(failed):,} of {first.size:,} geodesic(s) did not converge{where}. {_ADVICE}",
            ConvergenceWarning,
        )
    return xr.DataArray(
        lengths.reshape(first.shape),
        coords={**second.coords.variables, **first.coords.variables},
        dims=first.dims,
        name="geodesic_distance",
        attrs={"long_name": "geodesic distance", "converged": int(converged.all())},
    )


def _endpoints(model: Model, given: Points, name: str) -> xr.DataArray:
    """Return λ, in memory, for a label, some labels, or a DataArray of points."""
    if isinstance(given, xr.DataArray) and "component" in given.dims:
        points = model.points(given).compute()
    else:
        points = _labelled(model.intensive, given, name).compute()
    if not model.family.normalised:
        for point in points.values.reshape(-1, points.shape[-1]):
            if model.manifold.log_values(point).max() > LOG_RANGE:
                raise InputError(f"q overflows at {name}=. Choose points nearer to the samples.")
    return points


def _labelled(intensive: xr.DataArray, given: Points, name: str) -> xr.DataArray:
    points = "a DataArray of points, such as xr.DataArray([0.5, 1.0], dims='component')"
    if intensive.ndim == 1 and "sample" in intensive.coords:
        intensive = intensive.expand_dims("sample")
    if intensive.ndim != 2:
        raise InputError(f"This model has no list of samples to look {name}= up in. Pass {points}.")
    dim = intensive.dims[0]
    index = intensive.get_index(dim)
    labels = given if isinstance(given, xr.DataArray) else np.asarray(given, dtype=object)
    if isinstance(labels, np.ndarray) and (labels.ndim > 1 or not is_hashable(tuple(labels.flat))):
        raise InputError(f"{name}= must be a {dim} label, a list of them, or {points}.")
    asked = np.ravel(labels)
    places = index.get_indexer(asked.tolist() if asked.dtype == object else asked)
    if (places < 0).any():
        raise InputError(
            f"{name}= has labels that the model lacks: {name_some(asked[places < 0])}. Its {dim}s "
            f"are {name_some(index)}. Pass such labels, or {points}."
        )
    if labels.ndim == 0:
        return intensive.isel({dim: places[0]})
    if not isinstance(labels, xr.DataArray):
        labels = xr.DataArray(labels, dims="sample")
    coords = {key: labels[key].variable for key in labels.indexes if key not in (dim, "sample")}
    return intensive.isel({dim: xr.DataArray(places.reshape(labels.shape), coords, labels.dims)})


def _numbered(points: xr.DataArray, numbers: Array, suffix: str) -> xr.DataArray:
    """Put a number in place of each point, and give its samples and their coords the suffix."""
    dims = {dim: f"sample{suffix}" if dim == "sample" else dim for dim in points.dims[:-1]}
    coords = {
        dims.get(name, f"{name}{suffix}"): ([dims[dim] for dim in coord.dims], coord.values)
        for name, coord in point_coords(points).items()
    }
    return xr.DataArray(numbers.reshape(points.shape[:-1]), coords, list(dims.values()))


def _paired(first: xr.DataArray, second: xr.DataArray) -> tuple[xr.DataArray, ...]:
    try:
        return xr.broadcast(*xr.align(first, second, join="exact"))
    except ValueError as error:
        raise InputError(
            f"start= and end= are paired along the dims that they share, but they differ there: "
            f"{dict(first.sizes)} against {dict(second.sizes)}, or in their labels. For all "
            "pairs, rename the dim of one."
        ) from error
