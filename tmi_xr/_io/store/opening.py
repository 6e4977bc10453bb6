"""Opening stores, ours and plain ones, as Datasets."""

import os
import warnings
from typing import Any

import numpy as np
import xarray as xr
import zarr
from xarray.backends import BackendArray
from xarray.core import indexing

from tmi_xr._blocks.positions import Positions
from tmi_xr._blocks.sparse_view import SparseView, dense_chunks, lazy_dense
from tmi_xr._errors import InputError, name_some
from tmi_xr._io.store.csr import StoredSource
from tmi_xr._io.store.encoding import decode
from tmi_xr._io.store.guard import (
    GuardedStore,
    damaged,
    plain_store,
    read_manifest,
    reporting_damage,
)
from tmi_xr._io.store.place import OWN_GROUP, is_store, is_url, locate
from tmi_xr._kernels.arrays import Array
from tmi_xr._schema.names import check_format

_LOADED_BYTES = 2**28


class _SparseArray(BackendArray):
    """A sparse table behind xarray's lazy indexing."""

    def __init__(self, source: StoredSource, transposed: bool) -> None:
        self.source, self.transposed = source, transposed
        self.shape = source.shape[::-1] if transposed else source.shape
        self.dtype = source.dtype

    def sparse_positions(self) -> Positions:
        """Tell `sparse_beneath` what lies here."""
        first, second = map(np.arange, self.shape)
        return Positions(self.source, (first, second), self.transposed)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, Any]) -> Array:
        axes = [_positions(part, size) for part, size in zip(key, self.shape, strict=True)]
        rows, columns = map(np.atleast_1d, axes[::-1] if self.transposed else axes)
        values = SparseView(self.source, rows, columns).read().toarray()
        return (values.T if self.transposed else values).reshape(axes[0].shape + axes[1].shape)


def _positions(key: Any, size: int) -> Array:
    return (
        np.arange(*key.indices(size))
        if isinstance(key, slice)
        else np.asarray(np.asarray(key) % size)
    )


def open_dataset(path: Any, *, chunked: bool) -> xr.Dataset:
    """Open a store, with tables as Dask arrays if `chunked`, and else as xarray's lazy arrays."""
    location = locate(path)
    if not is_url(location) and not os.path.exists(location):
        raise InputError(f"{location} does not exist. Check the path.")
    if not is_store(location):
        raise InputError(
            f"{location} is not a Zarr store: it has no zarr.json or .zgroup. Name the store's own "
            "folder. Other formats open with tmi_xr.read."
        )
    with reporting_damage(location):
        found = read_manifest(location)
        ds = _open_ours(location, *found, chunked) if found else _open_plain(location, chunked)
        for variable in ds.variables.values():
            check_format(variable.attrs, "store")
    return ds


def _open_ours(location: str, manifest: dict[str, Any], stamp: str, chunked: bool) -> xr.Dataset:
    notes = manifest["variables"]
    store = GuardedStore(location, stamp, notes)
    stored = xr.open_zarr(
        store,
        chunks=None,
        zarr_format=3,
        consolidated=is_url(location),
        create_default_indexes=False,
        decode_times=xr.coders.CFDatetimeCoder(time_unit="s"),
    )
    check_format(stored.attrs, "store")
    variables = {}
    # What plain to_zarr has added since has no note.
    for key in [*notes, *(key for key in stored.variables if key not in notes)]:
        note = notes.get(key, {})
        if note.get("sparse"):
            source = StoredSource(location, stamp, f"{OWN_GROUP}/{key}", tuple(note["shape"]))
            variables[key] = _sparse_variable(source, note, chunked)
        elif key not in stored.variables:
            raise damaged(location, f"the array {key} is missing")
        else:
            variable = decode(stored.variables[key], note)
            # Results are loaded, so that they outlive the store and cost no tasks.
            table = {"sample", "state"} <= set(variable.dims)
            if key in stored.coords or (not table and variable.nbytes <= _LOADED_BYTES):
                variable = variable.compute()
            variables[key] = _chunk(variable) if chunked else variable
    coords = {
        key: variables.pop(key)
        for key in list(variables)
        if notes.get(key, {}).get("coord", key in stored.coords)
    }
    attrs = {k: v for k, v in stored.attrs.items() if k not in manifest["added_attrs"]}
    renamed = {key: note["name"] for key, note in notes.items() if note["name"] != key}
    return xr.Dataset(variables, coords, attrs).rename(renamed)


def _sparse_variable(source: StoredSource, note: dict[str, Any], chunked: bool) -> xr.Variable:
    dims, transposed = note["dims"], note["dims"][0] == "state"
    if chunked:
        values = lazy_dense(SparseView.whole(source))
        return xr.Variable(dims, values.T if transposed else values, note["attrs"])
    # xarray warns of `chunks=` that cut across these, so they are given only where needed.
    height = dense_chunks(source.shape)[0]
    chunks = {"sample": height} if height < source.shape[0] else {}
    lazy = indexing.LazilyIndexedArray(_SparseArray(source, transposed))
    return xr.Variable(dims, lazy, note["attrs"], {"preferred_chunks": chunks})


def _chunk(variable: xr.Variable) -> xr.Variable:
    if variable._in_memory:
        return variable
    preferred = variable.encoding.pop("preferred_chunks", {})
    return variable.chunk({dim: preferred.get(dim, -1) for dim in variable.dims})


def _open_plain(location: str, chunked: bool) -> xr.Dataset:
    store = plain_store(location)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated metadata")
        _check_named_dims(location, zarr.open(store, mode="r"))
        stored = xr.open_zarr(store, chunks=None, decode_cf=False)
    if "tmi_hint" in stored.attrs and not stored.data_vars.keys() - _listed_coords(stored):
        raise damaged(location, f"its folder {OWN_GROUP}, which holds the table, is missing")
    check_format(stored.attrs, "store")
    for variable in stored.variables.values():
        # Zarr 2 fills with 0 unless told otherwise, and xarray would read every zero as a gap.
        if variable.dtype.kind in "iuf" and variable.attrs.get("_FillValue") == 0:
            del variable.attrs["_FillValue"]
    stored = xr.decode_cf(stored)
    variables = {key: decode(variable, {}) for key, variable in stored.variables.items()}
    coords = {key: variables.pop(key).compute() for key in stored.coords}
    if chunked:
        variables = {key: _chunk(variable) for key, variable in variables.items()}
    return xr.Dataset(variables, coords, stored.attrs)


def _listed_coords(stored: xr.Dataset) -> list[str]:
    return stored.attrs.get("coordinates", "").split()


def _check_named_dims(location: str, node: Any) -> None:
    if isinstance(node, zarr.Array):
        raise InputError(
            f"{location} is a bare Zarr array, without labels. With samples in rows, open it as "
            "tmi_xr.from_table(dask.array.from_zarr(path))."
        )
    if node.attrs.get("encoding-type") == "anndata":
        raise InputError(
            f"{location} is an AnnData store. Open it as "
            "tmi_xr.from_table(anndata.read_zarr(path))."
        )
    unnamed = [
        name
        for name, array in node.arrays()
        if array.ndim
        and "_ARRAY_DIMENSIONS" not in array.attrs
        and not getattr(array.metadata, "dimension_names", None)
    ]
    if unnamed:
        raise InputError(
            f"These arrays in {location} have no dimension names: {name_some(unnamed)}. "
            "With samples in rows, open one as "
            "tmi_xr.from_table(dask.array.from_zarr(path, component=name))."
        )
