"""Stored arrays as lazy xarray variables."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from tmi_xr._arrays import Array
from tmi_xr._blocks.sparse_view import SparseView, dense_chunks, lazy_dense
from tmi_xr._blocks.stand_ins import Positions
from tmi_xr._blocks.trace import LARGE_CELLS, warn_of_going_dense
from tmi_xr._store.csr import StoredSource
from tmi_xr._store.guard import reporting_damage
from tmi_xr._store.location import Location


class _StoredArray(BackendArray):
    shape: tuple[int, ...]

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> Array:
        raise NotImplementedError


class _DenseArray(_StoredArray):
    """Names the store when a chunk cannot be decoded, which is long after it was opened."""

    def __init__(self, location: Location, variable: xr.Variable) -> None:
        self.location, self.variable = location, variable
        self.shape, self.dtype = variable.shape, variable.dtype

    def _read(self, key: tuple[Any, ...]) -> Array:
        with reporting_damage(self.location):
            return self.variable[key].values


class _SparseArray(_StoredArray):
    def __init__(self, source: StoredSource, transposed: bool) -> None:
        self.source, self.transposed = source, transposed
        self.shape = source.shape[::-1] if transposed else source.shape
        self.dtype = source.dtype

    def sparse_positions(self) -> Positions:
        """Tell `sparse_beneath` what lies here."""
        first, second = map(np.arange, self.shape)
        return Positions(self.source, (first, second), self.transposed)

    def _read(self, key: tuple[Any, ...]) -> Array:
        axes = [_positions(part, size) for part, size in zip(key, self.shape, strict=True)]
        rows, columns = map(np.atleast_1d, axes[::-1] if self.transposed else axes)
        if rows.size * columns.size >= LARGE_CELLS:
            advice = "Without Dask, xarray loads it to compute. Open it with tmi_xr.read."
            warn_of_going_dense((rows.size, columns.size), advice)
        values = SparseView(self.source, rows, columns).read().toarray()
        return (values.T if self.transposed else values).reshape(axes[0].shape + axes[1].shape)


def _positions(key: Any, size: int) -> Array:
    return np.arange(*key.indices(size)) if isinstance(key, slice) else np.asarray(key % size)


def sparse_variable(
    source: StoredSource, dims: list[str], attrs: dict[str, Any], chunked: bool
) -> xr.Variable:
    transposed = dims[0] == "state"
    if chunked:
        values = lazy_dense(SparseView.whole(source))
        return xr.Variable(dims, values.T if transposed else values, attrs)
    # xarray warns of `chunks=` that cut across these, so they are given only where needed.
    height = dense_chunks(source.shape)[0]
    chunks = {"sample": height} if height < source.shape[0] else {}
    lazy = indexing.LazilyIndexedArray(_SparseArray(source, transposed))
    return xr.Variable(dims, lazy, attrs, {"preferred_chunks": chunks})


def dense_variable(location: Location, stored: xr.Variable, chunked: bool) -> xr.Variable:
    if stored._in_memory:
        return xr.Variable(stored.dims, stored.data, stored.attrs, fastpath=True)
    lazy = indexing.LazilyIndexedArray(_DenseArray(location, stored))
    if not chunked:
        return xr.Variable(stored.dims, lazy, stored.attrs, stored.encoding)
    preferred = stored.encoding.get("preferred_chunks", {})
    variable = xr.Variable(stored.dims, lazy, stored.attrs)
    return variable.chunk({dim: preferred.get(dim, -1) for dim in stored.dims})
