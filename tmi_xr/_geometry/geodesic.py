"""Geodesics between samples or points, and their lengths."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import xarray as xr
from pandas.api.types import is_hashable

from tmi_xr._arrays import Array
from tmi_xr._blocks.points import map_points
from tmi_xr._blocks.scheduler import one_blas_thread
from tmi_xr._errors import ConvergenceWarning, InputError, name_some, warn
from tmi_xr._geometry.dynamics import Dynamics, tensor_of
from tmi_xr._geometry.gauge import independent_directions
from tmi_xr._geometry.metric import point_coords
from tmi_xr._geometry.shortcut import graph_distances
from tmi_xr._geometry.shortest import Tensor, shortest_between
from tmi_xr._model.family import LOG_RANGE
from tmi_xr._schema.arguments import one_of, whole_number
from tmi_xr._schema.model import Model

Points: TypeAlias = Hashable | Sequence[Hashable] | xr.DataArray  # labels, or λ
_MOST_PAIRS = {"exact": 10**7, "graph": 5 * 10**7}  # a day's work; some gigabytes
_SEGMENTS_MEASURED = 2000  # they take about as long as one geodesic
_ADVICE = (
    "The length is approximate. This happens where an end lies very far out, or where q nearly "
    "vanishes between its peaks; a fit with a larger ridge= has neither."
)


def geodesic(
    model: Model, start: Points, end: Points, dynamics: Dynamics | None, n_steps: int
) -> xr.Dataset:
    n_steps = whole_number("n_steps", n_steps, least=2)
    points = [_endpoints(model, start, "start"), _endpoints(model, end, "end")]
    if any(point.size != point.sizes["component"] for point in points):
        raise InputError(
            "geodesic takes one start and one end. For the lengths of many, use geodesic_distance."
        )
    ends, (tensor, to_basis) = np.stack([p.values.ravel() for p in points]), _basis(model, dynamics)
    with one_blas_thread():
        path = shortest_between(tensor, ends[0] @ to_basis, ends[1] @ to_basis, n_steps - 1)
    # Directions of λ that leave q alone follow the straight line.
    line = np.linspace(ends[0], ends[1], n_steps)
    line[1:-1] += (path.nodes - line @ to_basis)[1:-1] @ np.linalg.pinv(to_basis)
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
    method = one_of("method", method, _MOST_PAIRS)
    starts, ends = _endpoints(model, start, "start"), _endpoints(model, end, "end")
    (tensor, to_basis), k = _basis(model, dynamics), model.extensive.sizes["component"]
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
    if first.size == 0 or to_basis.size == 0:
        lengths = np.zeros(first.size)
    elif method == "graph":
        samples = model.intensive.values.reshape(-1, k)
        lengths = graph_distances(tensor, to_basis, samples, points, pairs)
    else:
        lengths, converged = _exact_distances(tensor, points @ to_basis, pairs)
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
    dim, asked = intensive.dims[0], np.asarray(given, dtype=object)
    if not isinstance(given, xr.DataArray):
        if asked.ndim > 1 or not all(map(is_hashable, asked.flat)):
            raise InputError(f"{name}= must be a {dim} label, a list of them, or {points}.")
        given = xr.DataArray(asked, dims=["sample"][: asked.ndim])
    index, labels = intensive.get_index(dim), given.values.ravel()
    places = index.get_indexer(labels.tolist() if labels.dtype == object else labels)
    if (places < 0).any():
        raise InputError(
            f"{name}= has labels that the model lacks: {name_some(labels[places < 0])}. Its {dim}s "
            f"are {name_some(index)}. Pass such labels, or {points}."
        )
    coords = {key: given[key].variable for key in given.indexes if key not in (dim, "sample")}
    return intensive.isel({dim: xr.DataArray(places.reshape(given.shape), coords, given.dims)})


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


def _basis(model: Model, dynamics: Dynamics | None) -> tuple[Tensor, Array]:
    """Return the metric for orthonormal rows of Y, which no gauge affects, and T for λ → λ·T."""
    basis, to_basis = independent_directions(model.extensive.values, model.family)
    manifold = replace(model.manifold, extensive=basis)
    return replace(tensor_of(model, dynamics), manifold=manifold), to_basis


def _exact_distances(tensor: Tensor, points: Array, pairs: Array) -> tuple[Array, Array]:
    """Solve once for each pair of points, whichever way round and however often it is asked."""
    keys, places = np.unique(pairs.min(0) * len(points) + pairs.max(0), return_inverse=True)
    distinct = np.column_stack(np.divmod(keys, len(points)))
    solve, cost = partial(_solve_pairs, tensor, points), _SEGMENTS_MEASURED * tensor.cost
    lengths, converged = map_points(solve, distinct, (2,), cost)[places].T
    return lengths, converged > 0


def _solve_pairs(tensor: Tensor, points: Array, pairs: Array) -> Array:
    paths = (shortest_between(tensor, points[i], points[j], None) for i, j in pairs)
    return np.array([(path.lengths.sum(), path.converged) for path in paths])
