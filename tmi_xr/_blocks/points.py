"""A function of each point of an array whose last axis is the component."""

import math
from collections.abc import Callable

import dask.array as da
import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._blocks.scheduler import compute, one_blas_thread, shared, task
from tmi_xr._blocks.table import row_slices

_BLOCK_CELLS = 2**26  # of work, which takes about a second
_BLOCK_VALUES = 2**22  # 32 MB of K×K matrices in one task
_LARGEST_EAGER_BYTES = 2**30  # a larger result might not fit beside the user's other arrays


def map_points(
    function: Callable[[Array], Array], points: Array | da.Array, tail: tuple[int, ...], cost: int
) -> Array | da.Array:
    """Apply a function from (n, K) to (n, *tail) to points of shape (..., K), in blocks.

    `cost` is the work for one point, in cells. The result is lazy if the points are, or if it is
    too large to hold.
    """
    *shape, k = points.shape
    count = math.prod(shape)
    most_rows = max(1, min(_BLOCK_CELLS // cost, _BLOCK_VALUES // k**2))
    if count == 0:
        return np.empty((*shape, *tail))
    if isinstance(points, da.Array) or 8 * count * math.prod(tail) > _LARGEST_EAGER_BYTES:
        return _lazily(function, da.asarray(points), tail, most_rows)
    flat, held = points.reshape(count, k), shared(function)
    slices = row_slices(count, cost, most_rows * cost)
    if len(slices) == 1:
        return _apply(points, function, tail)
    parts = compute(task(_apply, flat[rows], held, tail) for rows in slices)
    return np.concatenate(parts).reshape(*shape, *tail)


def _lazily(
    function: Callable[[Array], Array], points: da.Array, tail: tuple[int, ...], most_rows: int
) -> da.Array:
    sizes: list[int] = []
    for size in reversed(points.chunksize[:-1]):
        sizes.append(max(1, min(int(size), most_rows)))
        most_rows //= sizes[-1]
    points = points.rechunk((*reversed(sizes), -1))
    axes = tuple(range(points.ndim - 1))
    new_axes = {points.ndim + i: size for i, size in enumerate(tail)}
    return da.blockwise(
        _apply,
        (*axes, *new_axes),
        *(points, (*axes, points.ndim - 1), shared(function), None, tail, None),
        new_axes=new_axes,
        concatenate=True,
        meta=np.empty((0,) * (len(axes) + len(tail))),
    )


def _apply(points: Array, function: Callable[[Array], Array], tail: tuple[int, ...]) -> Array:
    with one_blas_thread():
        values = function(points.reshape(-1, points.shape[-1]))
    return values.reshape((*points.shape[:-1], *tail))
