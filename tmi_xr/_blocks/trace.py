"""Finding the sparse rows beneath a lazy dense array.

Labels and encodings outlive changes to the values, so they prove nothing. The array's own graph is
run instead, with stand-ins in place of the values.
"""

import io
from contextlib import suppress
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np

from tmi_xr._blocks.sparse_view import SparseView, dense_chunk
from tmi_xr._blocks.stand_ins import Positions, StandIn, Untraceable, join
from tmi_xr._errors import warn

_ORIGINAL = "original-"  # the key under which `dask.array.from_array` keeps its array
# xarray's wrappers of lazy arrays that show what they hold unchanged.
_TRANSPARENT = ("ImplicitToExplicitIndexingAdapter", "CopyOnWriteArray", "MemoryCachedArray")
LARGE_CELLS = 2**24  # from which going dense takes time that a user notices


def sparse_beneath(array: Any) -> SparseView | None:
    """Return the view that a Dask array equals, or None if it is anything else."""
    if not isinstance(array, da.Array) or array.ndim != 2 or not array.size > 0:
        return None
    # A task may raise anything over a stand-in. A true fault comes again when the values are read.
    with suppress(Exception):
        found = _trace(array)
        if found.shape == array.shape and found.dtype == array.dtype:
            return found.view()
    if array.size >= LARGE_CELLS and _holds_sparse(array):
        warn_of_going_dense(
            array.shape,
            "A step before this fills its zeros, as x + 1 or reindex without fill_value=0 does, or "
            "cannot be followed on sparse rows. Leave that step out, or do it in SciPy before "
            "tmi_xr.from_table. To add to every cell, use pseudocount=.",
        )
    return None


def warn_of_going_dense(shape: tuple[int, ...], advice: str) -> None:
    size = " × ".join(f"{n:,}" for n in shape)
    warn(f"This sparse table of {size} is read as a dense one, which is far slower. {advice}")


def _trace(array: da.Array) -> StandIn:
    graph, originals = array.dask, {}
    for name, needs in graph.dependencies.items():
        if not needs and str(name).startswith(_ORIGINAL) and name in graph.layers[name]:
            with suppress(Untraceable):
                originals[name] = _stand_in(graph.layers[name][name])
    if not originals:
        raise Untraceable
    if _ORIGINAL + array.name in originals:
        return originals[_ORIGINAL + array.name]

    def refuse_dense(key: Any, result: Any, *_: Any) -> None:
        """Stop at the first chunk of values, or all of them would be held at once."""
        if key[0] == array.name and not isinstance(result, StandIn):
            raise Untraceable

    keys: Any = array.__dask_keys__()
    after_each_task = None, None, None, refuse_dense, None
    chunks = dask.get({**graph, **originals}, keys, callbacks=[after_each_task])
    return join([join(band, axis=1) for band in chunks])


def _stand_in(held: Any) -> StandIn:
    if isinstance(held, SparseView):
        return Positions.of(held)
    if hasattr(held, "sparse_positions"):
        return held.sparse_positions()
    if type(held).__module__ != "xarray.core.indexing":
        raise Untraceable
    wrapper = type(held).__name__
    if wrapper in _TRANSPARENT:
        return _stand_in(held.array)
    if wrapper == "LazilyIndexedArray":
        return _stand_in(held.array).outer(held.key.tuple)
    if wrapper == "LazilyVectorizedIndexedArray":
        return _stand_in(held.array).pointwise(held.key.tuple)
    raise Untraceable


def _holds_sparse(array: da.Array) -> bool:
    """Search all that a graph refers to. A pickler's walk does, however Dask lays the graph out."""
    found = []

    class Walker(cloudpickle.Pickler):
        def persistent_id(self, obj: Any) -> int | None:
            of_a_store = hasattr(type(obj), "sparse_positions")
            if of_a_store or isinstance(obj, SparseView) or obj is dense_chunk:
                found.append(obj)
            return 0 if found or isinstance(obj, np.ndarray) else None

    with suppress(Exception):  # what cannot be pickled may still be computed on threads
        Walker(io.BytesIO()).dump(array.dask)
    return bool(found)
