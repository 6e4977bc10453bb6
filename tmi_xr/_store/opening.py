"""Opening stores, ours and plain ones, as Datasets."""

import os
import warnings
from typing import Any

import xarray as xr
import zarr

from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.names import check_format
from tmi_xr._store.csr import StoredSource
from tmi_xr._store.encoding import decode
from tmi_xr._store.guard import GuardedStore, damaged, read_manifest, reporting_damage
from tmi_xr._store.layout import MANIFEST, METADATA, OWN_GROUP, followed, is_store, locate
from tmi_xr._store.lazy import dense_variable, sparse_variable
from tmi_xr._store.location import Location, Place, StorageOptions
from tmi_xr._store.zarr_store import zarr_store

_LOADED_BYTES = 2**28  # any model but the largest, and a small part of a laptop's memory


def open_dataset(path: Place, storage_options: StorageOptions, *, chunked: bool) -> xr.Dataset:
    """Open a store, with tables as Dask arrays if `chunked`, and else as xarray's lazy arrays."""
    while True:
        location = locate(path, storage_options)
        manifest = (location / MANIFEST).content()
        try:
            return _open(followed(location), chunked)
        except InputError:
            if (location / MANIFEST).content() == manifest:
                raise  # or else a writer came between, and there is a new store to open


def _open(location: Location, chunked: bool) -> xr.Dataset:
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
        ds = _open_ours(location, *found, chunked) if found else _open_plain(location, chunked)
        for variable in ds.variables.values():
            check_format(variable.attrs, "store")
    return ds


def _open_ours(
    location: Location, manifest: dict[str, Any], stamp: str, chunked: bool
) -> xr.Dataset:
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
            variables[key] = sparse_variable(source, note["dims"], note["attrs"], chunked)
        elif key not in stored.variables:
            raise damaged(location, f"the array {key} is missing")
        else:
            variable = decode(stored.variables[key], note)
            # Results are loaded, so that they outlive the store and cost no tasks.
            table = {"sample", "state"} <= set(variable.dims)
            if key in stored.coords or (not table and variable.nbytes <= _LOADED_BYTES):
                variable = variable.compute()
            variables[key] = dense_variable(location, variable, chunked)
    coords = {
        key: variables.pop(key)
        for key in list(variables)
        if notes.get(key, {}).get("coord", key in stored.coords)
    }
    attrs = {k: v for k, v in stored.attrs.items() if k not in manifest["added_attrs"]}
    renamed = {key: note["name"] for key, note in notes.items() if note["name"] != key}
    return xr.Dataset(variables, coords, attrs).rename(renamed)


def _open_plain(location: Location, chunked: bool) -> xr.Dataset:
    _check_named_dims(location, root := zarr.open(zarr_store(location), mode="r"))
    metadata = ".zarray" if root.metadata.zarr_format == 2 else METADATA
    store = GuardedStore(location, metadata=metadata)
    consolidated = getattr(root.metadata.consolidated_metadata, "metadata", {})  # type: ignore[union-attr]
    stored = xr.open_zarr(store, chunks=None, decode_cf=False)
    if OWN_GROUP in consolidated:
        raise damaged(location, f"{MANIFEST} is missing")
    check_format(stored.attrs, "store")
    for variable in stored.variables.values():
        # Zarr 2 fills with 0 unless told otherwise, and xarray would read every zero as a gap.
        if variable.dtype.kind in "iuf" and variable.attrs.get("_FillValue") == 0:
            del variable.attrs["_FillValue"]
    stored = xr.decode_cf(stored)
    variables = {key: decode(variable, {}) for key, variable in stored.variables.items()}
    coords = {key: variables.pop(key).compute() for key in stored.coords}
    variables = {key: dense_variable(location, v, chunked) for key, v in variables.items()}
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
