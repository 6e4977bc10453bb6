"""Opening stores, ours and plain ones, as Datasets."""

import os
import warnings

import xarray as xr
import zarr
from xarray.backends import BackendArray
from xarray.core import indexing

from tmi_xr._arrays import Array
from tmi_xr._blocks.sparse_view import lazy_dense
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.names import check_format
from tmi_xr._store.csr import StoredSource
from tmi_xr._store.encoding import decode
from tmi_xr._store.guard import GuardedStore, damaged, read_manifest, reporting_damage
from tmi_xr._store.layout import MANIFEST, METADATA, OWN_GROUP, Note, followed, is_store, locate
from tmi_xr._store.location import Location, Place, StorageOptions
from tmi_xr._store.zarr_store import zarr_store

_LOADED_BYTES = 2**28  # any model but the largest, and a small part of a laptop's memory


def open_dataset(path: Place, storage_options: StorageOptions) -> xr.Dataset:
    """Open a store, with its tables as Dask arrays."""
    while True:
        location = locate(path, storage_options)
        manifest = (location / MANIFEST).content()
        try:
            return _open(followed(location))
        except InputError:
            if (location / MANIFEST).content() == manifest:
                raise  # or else a writer came between, and there is a new store to open


def _open(location: Location) -> xr.Dataset:
    if not location.is_url and not os.path.exists(location.address):
        raise InputError(f"{location} does not exist. Check the path.")
    if not is_store(location):
        raise InputError(
            f"{location} is not a Zarr store: it has no zarr.json or .zgroup. Name the store's own "
            "folder. Other formats open with tmi_xr.read."
        )
    with reporting_damage(location), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated metadata")
        # A stray file does no harm, and an array of ours that is lost is an error below.
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        found = read_manifest(location)
        ds = _open_ours(location, *found) if found else _open_plain(location)
        check_format(ds.attrs, "store")
        for variable in ds.variables.values():
            check_format(variable.attrs, "store")
    return ds


def _open_ours(location: Location, manifest: Note, stamp: str) -> xr.Dataset:
    notes = manifest["variables"]
    store = GuardedStore(location, stamp, notes)
    stored = xr.open_zarr(
        store,
        chunks=None,
        zarr_format=3,
        consolidated=location.is_url,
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
            rows = xr.Variable(("sample", "state"), lazy_dense(source), note["attrs"])
            variables[key] = rows.transpose(*note["dims"])
        elif key not in stored.variables:
            raise damaged(location, f"the array {key} is missing")
        else:
            variable = decode(stored.variables[key], note)
            # Results are loaded, so that they outlive the store and cost no tasks.
            table = {"sample", "state"} <= set(variable.dims)
            loaded = key in stored.coords or (not table and variable.nbytes <= _LOADED_BYTES)
            variables[key] = variable.compute() if loaded else _lazy(location, variable)
    coords = {
        key: variables.pop(key)
        for key in list(variables)
        if notes.get(key, {}).get("coord", key in stored.coords)
    }
    attrs = {k: v for k, v in stored.attrs.items() if k not in manifest["added_attrs"]}
    renamed = {key: note["name"] for key, note in notes.items() if note["name"] != key}
    return xr.Dataset(variables, coords, attrs).rename(renamed).drop_encoding()


def _open_plain(location: Location) -> xr.Dataset:
    _check_named_dims(location, root := zarr.open(zarr_store(location), mode="r"))
    metadata = ".zarray" if root.metadata.zarr_format == 2 else METADATA
    store = GuardedStore(location, metadata=metadata)
    consolidated = getattr(root.metadata.consolidated_metadata, "metadata", {})  # type: ignore[union-attr]
    stored = xr.open_zarr(store, chunks=None, decode_cf=False)
    if OWN_GROUP in consolidated:
        raise damaged(location, f"{MANIFEST} is missing")
    for variable in stored.variables.values():
        # Zarr 2 fills with 0 unless told otherwise, and xarray would read every zero as a gap.
        if variable.dtype.kind in "iuf" and variable.attrs.get("_FillValue") == 0:
            del variable.attrs["_FillValue"]
    stored = xr.decode_cf(stored)
    variables = {key: decode(variable, {}) for key, variable in stored.variables.items()}
    coords = {key: variables.pop(key).compute() for key in stored.coords}
    variables = {key: _lazy(location, v) for key, v in variables.items()}
    return xr.Dataset(variables, coords, stored.attrs)


def _check_named_dims(location: Location, node: zarr.Array | zarr.Group) -> None:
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


def _lazy(location: Location, stored: xr.Variable) -> xr.Variable:
    if stored.dtype == object:  # text was read to decode it
        return stored
    lazy = indexing.LazilyIndexedArray(_DenseArray(location, stored))
    preferred = stored.encoding.get("preferred_chunks", {})
    chunks = {dim: preferred.get(dim, -1) for dim in stored.dims}
    return xr.Variable(stored.dims, lazy, stored.attrs).chunk(chunks)
