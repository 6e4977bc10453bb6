"""Finding the sparse rows beneath a lazy dense array.

Labels and encodings outlive changes to the values, so they prove nothing. The array's own graph is
run instead, on `Positions` in place of values, and only if all of its layers just move data.
"""

from typing import Any

import dask
import dask.array as da

from tmi_xr._blocks.positions import Positions, Untraceable, join
from tmi_xr._blocks.sparse_view import MemorySource, SparseView

_ORIGINAL = "original-"  # the key under which `dask.array.from_array` keeps its array
_MOVING_LAYERS = ("getitem-", "transpose-", "rechunk-merge-", "shuffle-", "concatenate-")
# xarray's wrappers of lazy arrays that show what they hold unchanged.
_TRANSPARENT = ("ImplicitToExplicitIndexingAdapter", "CopyOnWriteArray", "MemoryCachedArray")


def sparse_beneath(array: Any) -> SparseView | None:
    """Return the view that a Dask array equals, or None if it is anything else."""
    if not isinstance(array, da.Array) or array.ndim != 2 or not array.size > 0:
        return None
    try:
        found = _trace(array)
    except (Untraceable, TypeError, AttributeError):  # the last two: a task that needs values
        return None
    if found.shape != array.shape or found.dtype != array.dtype:
        return None
    if not found.transposed:
        return SparseView(found.source, *found.axes)
    if not isinstance(found.source, MemorySource):
        return None  # a store cannot be read by columns
    matrix = SparseView(found.source, *found.transpose().axes).read()
    return SparseView.whole(MemorySource(matrix.T))


def _trace(array: da.Array) -> Positions:
    graph, originals = array.dask, {}
    for name, needs in graph.dependencies.items():
        if not needs and str(name).startswith(_ORIGINAL) and name in graph.layers[name]:
            originals[name] = _positions_of(graph.layers[name][name])
        elif not needs or not (needs == {f"{_ORIGINAL}{name}"} or name.startswith(_MOVING_LAYERS)):
            raise Untraceable
    if whole := originals.get(_ORIGINAL + array.name):
        return whole
    chunks = dask.core.get({**graph, **originals}, array.__dask_keys__())
    return join([join(band, axis=1) for band in chunks])


def _positions_of(held: Any) -> Positions:
    if isinstance(held, SparseView):
        return Positions(held.source, (held.rows, held.columns))
    if hasattr(held, "sparse_positions"):
        return held.sparse_positions()
    if type(held).__module__ != "xarray.core.indexing":
        raise Untraceable
    wrapper = type(held).__name__
    if wrapper in _TRANSPARENT:
        return _positions_of(held.array)
    if wrapper == "LazilyIndexedArray":
        return _positions_of(held.array).outer(held.key.tuple)
    if wrapper == "LazilyVectorizedIndexedArray":
        return _positions_of(held.array).pointwise(held.key.tuple)
    raise Untraceable
