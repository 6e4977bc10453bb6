"""Stored arrays as lazy xarray variables."""

from typing import Any

import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from tmi_xr._arrays import Array
from tmi_xr._blocks.sparse_view import lazy_dense
from tmi_xr._store.csr import StoredSource
from tmi_xr._store.guard import reporting_damage
from tmi_xr._store.location import Location


class _DenseArray(BackendArray):
    """Names the store when a chunk cannot be decoded, which is long after it was opened."""

    def __init__(self, location: Location, variable: xr.Variable) -> None:
        self.location, self.variable = location, variable
        self.shape, self.dtype = variable.shape, variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[int | slice | Array, ...]) -> Array:
        with reporting_damage(self.location):
            return self.variable[key].values


class _Unwrapped(xr.Variable):
    """Declines the wrappers that `xr.open_dataset` puts around an engine's arrays.

    They are there to make an array lazy, which this one is, and they would hide its sparse rows.
    """

    __slots__ = ()

    def _set_data(self, data: Any) -> None:
        if not isinstance(data, indexing.ExplicitlyIndexed):
            xr.Variable.data.fset(self, data)  # type: ignore[attr-defined]

    data = xr.Variable.data.setter(_set_data)  # type: ignore[attr-defined]


def sparse_variable(
    source: StoredSource, dims: list[str], attrs: dict[str, Any], chunked: bool
) -> xr.Variable:
    values = lazy_dense(source)
    shown = values.T if dims[0] == "state" else values
    if chunked:
        return xr.Variable(dims, shown, attrs)
    # xarray warns of `chunks=` that cut across these, so they are given only where needed.
    chunks = {"sample": values.chunksize[0]} if values.npartitions > 1 else {}
    return _Unwrapped(dims, shown, attrs, {"preferred_chunks": chunks})


def dense_variable(location: Location, stored: xr.Variable, chunked: bool) -> xr.Variable:
    if stored._in_memory:
        return xr.Variable(stored.dims, stored.data, stored.attrs, fastpath=True)
    lazy = indexing.LazilyIndexedArray(_DenseArray(location, stored))
    if not chunked:
        return xr.Variable(stored.dims, lazy, stored.attrs, stored.encoding)
    preferred = stored.encoding.get("preferred_chunks", {})
    variable = xr.Variable(stored.dims, lazy, stored.attrs)
    return variable.chunk({dim: preferred.get(dim, -1) for dim in stored.dims})
