"""Writing Datasets as stores."""

import uuid
import warnings
from collections.abc import Collection, Hashable, Iterable

import xarray as xr
import zarr
from zarr.abc.store import Store
from zarr.codecs import ZstdCodec

from tmi_xr._arrays import Rows
from tmi_xr._blocks.table import Table, blocks_in_turn
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.data import values_of, with_labels
from tmi_xr._schema.names import check_formats, format_of, kind_of
from tmi_xr._store.csr import write_csr
from tmi_xr._store.encoding import encode, json_attrs, stored_names
from tmi_xr._store.guard import GuardedStore
from tmi_xr._store.layout import OWN_GROUP, Note, followed, locate, manifest_or_empty
from tmi_xr._store.location import Location
from tmi_xr._store.outputs import new_store

_DIMS = ("sample", "state")
_SPARSE_HINT = "The table is sparse: open it with tmi_xr.read or xr.open_dataset(engine='tmi')."


def write_object(
    obj: xr.Dataset | xr.DataArray,
    target: Location,
    overwrite: bool,
    observed: Iterable[Rows] | None = None,
) -> None:
    """Write a store. If given, these blocks of rows are the values of the variable `observed`."""
    ds = _as_dataset(obj)
    check_formats(ds, "object")
    names = stored_names(ds.variables)
    with new_store(target, overwrite, names.values()) as place:
        store = GuardedStore(place, read_only=False)
        _refuse_lost_table(ds, locate(target))
        tables = {name: rows for name in ds.data_vars if (rows := _sparse_rows(ds[name]))}
        tables |= {"observed": observed} if observed else {}
        notes = _write_dense(store, ds, names, skip=tables)
        for name, rows in tables.items():
            write_csr(store, f"{OWN_GROUP}/{names[name]}", rows)
        _write_manifest(store, ds, notes)


def _refuse_lost_table(ds: xr.Dataset, location: Location) -> None:
    """Know the raw view of a sparse store even when it has lost its attrs, as in a merge."""
    notes = manifest_or_empty(followed(location)).get("variables", {})
    lost = [key for key, note in notes.items() if note.get("sparse") and note["name"] not in ds]
    has_table = any(set(_DIMS) <= set(values.dims) for values in ds.values())
    is_result = kind_of(ds) != "data" or "sparsity" in ds
    if lost and set(_DIMS) <= set(ds.dims) and not has_table and not is_result:
        raise InputError(
            f"This holds labels and metadata but no table, so it would destroy {name_some(lost)} "
            f"in {location}. Open a sparse store with tmi_xr.read, not xr.open_zarr, or choose "
            "another path."
        )


def _as_dataset(obj: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if isinstance(obj, xr.DataArray):
        name = obj.name
        if name is None or name in obj.coords:
            name = "observed" if "state" in obj.dims else "values"
        obj = obj.to_dataset(name=name)
    for dim in obj.dims:
        if dim in obj.indexes and obj.indexes[dim].nlevels > 1:
            obj = with_labels(obj, dim)  # type: ignore[arg-type]
    return obj  # type: ignore[return-value]


def _sparse_rows(data: xr.DataArray) -> Iterable[Rows] | None:
    if set(data.dims) != set(_DIMS) or not data.size:
        return None
    values = values_of(data)
    table = Table(values if data.dims == _DIMS else values.T)
    return blocks_in_turn(table.blocks()) if table.view is not None else None


def _write_dense(
    store: Store, ds: xr.Dataset, names: dict[Hashable, str], skip: Collection[Hashable]
) -> dict[str, Note]:
    """Write all but the sparse tables as xarray does. Return the manifest's note on each."""
    notes, variables = {}, {}
    for name, variable in ds.variables.items():
        dims = [names.get(dim, dim) for dim in variable.dims]
        if name in skip:
            note = {"sparse": True, "dims": dims, "shape": [ds.sizes[dim] for dim in _DIMS]}
            note["attrs"] = json_attrs(variable.attrs, repr(name))
        else:
            variable, note = encode(name, variable)
            encoding = {**variable.encoding, "compressors": [ZstdCodec(level=1, checksum=True)]}
            variables[names[name]] = xr.Variable(
                dims, variable.data, variable.attrs, encoding, fastpath=True
            )
        notes[names[name]] = {"name": name, "coord": name in ds.coords, **note}
    attrs = {**json_attrs(ds.attrs, "the Dataset"), "tmi_format": format_of(ds)}
    if skip:
        attrs["tmi_hint"] = _SPARSE_HINT
    coords = [names[name] for name in ds.coords]
    xr.Dataset(variables, attrs=attrs).set_coords(coords).to_zarr(
        store, mode="a", zarr_format=3, consolidated=False, write_empty_chunks=True
    )
    for key in (key for key, variable in variables.items() if variable.chunks):
        written = zarr.open_array(store, path=key, mode="r")
        if written.nchunks_initialized < written.nchunks:
            raise InputError(
                f"The workers' chunks of {notes[key]['name']!r} did not arrive, so nothing was "
                "saved. Choose a folder or URL that the workers share, or call .compute() first."
            )
    return notes


def _write_manifest(store: Store, ds: xr.Dataset, notes: dict[str, Note]) -> None:
    manifest: Note = {
        "tmi_format": format_of(ds),
        "id": uuid.uuid4().hex,
        "added_attrs": [key for key in ("tmi_format", "tmi_hint") if key not in ds.attrs],
        "variables": notes,
    }
    zarr.open_group(store, path=OWN_GROUP, mode="a", zarr_format=3).attrs.put(manifest)
    with warnings.catch_warnings():
        # Without it xr.open_zarr warns, and a web server, which lists no folders, is unreadable.
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(store)
