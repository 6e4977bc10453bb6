"""Opening stores, ours and plain ones, as Datasets."""

import json
import os
import warnings
from functools import partial

import numpy as np
import xarray as xr
import zarr

from tmi_xr._arrays import Array
from tmi_xr._blocks.sparse_view import lazy_dense
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.names import check_format, check_formats
from tmi_xr._store.csr import StoredSource
from tmi_xr._store.encoding import decode
from tmi_xr._store.guard import GuardedStore, damaged, reporting_damage, stamp_of
from tmi_xr._store.layout import MANIFEST, OWN_GROUP, Note, followed, is_store, locate
from tmi_xr._store.location import Location, Place, StorageOptions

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
        content = (location / MANIFEST).content()
        ds = _open_plain(location) if content is None else _open_ours(location, content)
        check_formats(ds, "store")
    return ds


def _open_ours(location: Location, content: bytes) -> xr.Dataset:
    manifest, store = json.loads(content)["attributes"], GuardedStore(location, stamp_of(content))
    check_format(manifest, "store")
    stored = xr.open_zarr(
        store,
        chunks=None,
        zarr_format=3,
        consolidated=location.is_url,
        create_default_indexes=False,
        decode_times=xr.coders.CFDatetimeCoder(time_unit="s"),
    )
    check_format(stored.attrs, "store")
    notes: dict[str, Note] = manifest["variables"]
    # What plain to_zarr has added since has no note.
    added = (str(key) for key in stored.variables if key not in notes)
    notes |= {key: {"name": key, "coord": key in stored.coords} for key in added}
    variables = {}
    for key, note in notes.items():
        if note.get("sparse"):
            source = StoredSource(store, f"{OWN_GROUP}/{key}", tuple(note["shape"]))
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
    coords = {key: variables.pop(key) for key, note in notes.items() if note["coord"]}
    attrs = {k: v for k, v in stored.attrs.items() if k not in manifest["added_attrs"]}
    renamed = {key: note["name"] for key, note in notes.items() if note["name"] != key}
    return xr.Dataset(variables, coords, attrs).rename(renamed).drop_encoding()


def _open_plain(location: Location) -> xr.Dataset:
    store = GuardedStore(location)
    root = _labelled_group(location, zarr.open(store, mode="r"))
    if OWN_GROUP in getattr(root.metadata.consolidated_metadata, "metadata", {}):
        raise damaged(location, f"{MANIFEST} is missing")
    stored = xr.open_zarr(store, chunks=None, decode_cf=False)
    for variable in stored.variables.values():
        # Zarr 2 fills with 0 unless told otherwise, and xarray would read every zero as a gap.
        if variable.dtype.kind in "iuf" and variable.attrs.get("_FillValue") == 0:
            del variable.attrs["_FillValue"]
    stored = xr.decode_cf(stored)
    variables = {key: decode(variable, {}) for key, variable in stored.variables.items()}
    coords = {key: variables.pop(key).compute() for key in stored.coords}
    variables = {key: _lazy(location, v) for key, v in variables.items()}
    return xr.Dataset(variables, coords, stored.attrs)


def _labelled_group(location: Location, node: zarr.Array | zarr.Group) -> zarr.Group:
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
    return node


def _lazy(location: Location, stored: xr.Variable) -> xr.Variable:
    if stored.dtype == object:  # text was read to decode it
        return stored
    preferred = stored.encoding.get("preferred_chunks", {})
    chunks = {dim: preferred.get(dim, -1) for dim in stored.dims}
    options = {"getitem": partial(_read_chunk, location)}
    return stored.chunk(chunks, from_array_kwargs=options).drop_encoding()


def _read_chunk(location: Location, array: Array, key: tuple[slice, ...]) -> Array:
    """Name the store if a chunk cannot be decoded, which is long after it was opened."""
    with reporting_damage(location):
        return np.asarray(array[key])
