"""Finding and checking a table over `sample` and `state`."""

import numpy as np
import xarray as xr

from tmi_xr._arrays import Rows
from tmi_xr._arrays.survey import Survey
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.names import check_format, refuse_raw_view

_FIXES = {
    "NaN": (
        "If they stand for zeros, use .fillna(0). If they were not measured, a fit takes "
        "missing='nan'. A Zarr store with a fill value of 0 reads its zeros as NaN: open it with "
        "xr.open_zarr(store, mask_and_scale=False)."
    ),
    "infinite": "Remove or replace them.",
    "negative": (
        "Pass counts or probabilities, not scaled or logged values. An .h5ad file often keeps its "
        "counts in a layer: tmi_xr.read(path, layer=...)."
    ),
}
_CHUNK_CELLS = 2**22  # 32 MB, so that every thread can hold a few chunks


def as_data(obj: xr.Dataset | xr.DataArray, *, extra_dims: tuple[str, ...] = ()) -> xr.DataArray:
    """Return the table over (sample, *extra_dims, state), with unique labels on both.

    A dim without labels gets its positions. Values are not read: see `check_values`.
    """
    dims = ("sample", *extra_dims, "state")
    data = _only_table(obj) if isinstance(obj, xr.Dataset) else obj
    if not isinstance(data, xr.DataArray):
        raise InputError(
            f"Expected an xarray Dataset or DataArray, not {type(obj).__name__}. "
            "Wrap it with tmi_xr.from_table(table)."
        )
    check_format(data.attrs, "table")
    if "sample" in data.coords and data["sample"].ndim == 0:
        data = expand_sample(data)
    if set(data.dims) != set(dims):
        raise InputError(
            f"The table must have the dims {dims}, but it has {data.dims}. Name them with "
            ".rename({'old': 'sample'}), or join several into one: .stack(sample=[...]) for those "
            "that tell samples apart, and .stack(state=[...]) for those of one distribution."
        )
    if data.dtype.kind not in "biuf":
        raise InputError(
            f"The table must hold real numbers, not {data.dtype}. Convert it with .astype(float)."
        )
    for dim in ("sample", "state"):
        if data.sizes[dim] == 0:
            raise InputError(f"The table has no {dim}s. Check the selection or filter before this.")
        data = with_labels(data, dim)
    return data if data.dims == dims else data.transpose(*dims)


def _only_table(ds: xr.Dataset) -> xr.DataArray:
    check_format(ds.attrs, "table")
    refuse_raw_view(ds)
    one_sample = "sample" in ds.coords and ds["sample"].ndim == 0
    needed = {"state"} if one_sample else {"sample", "state"}
    names = [name for name, values in ds.data_vars.items() if needed <= set(values.dims)]
    if one_sample:
        names = [name for name in names if name not in ("extensive", "known_extensive")]
    if len(names) > 1:
        raise InputError(
            f"Several variables lie over 'sample' and 'state': {name_some(names)}. "
            f"Choose one, as in ds[{names[0]!r}].tmi."
        )
    if not names:
        raise InputError(
            f"No variable has the dims 'sample' and 'state'; the dims here are {tuple(ds.sizes)}. "
            "Pass a table of data, and name its dims with .rename({'old': 'sample'})."
        )
    return ds[names[0]]


def expand_sample(data: xr.DataArray) -> xr.DataArray:
    """Undo the selection of one sample, which left its metadata as scalars."""
    scalars = [name for name, coord in data.coords.items() if not coord.ndim and name != "sample"]
    metadata = {name: data[name].variable.set_dims(["sample"]) for name in scalars}
    return data.expand_dims("sample").assign_coords(metadata)


def with_labels(array: xr.DataArray, dim: str) -> xr.DataArray:
    """Return the array with unique, plain labels along `dim`."""
    if dim in array.indexes and array.indexes[dim].nlevels > 1:
        # A MultiIndex cannot be stored. Its levels stay, as ordinary coords.
        joined = [",".join(map(str, label)) for label in array.indexes[dim]]
        array = array.reset_index(dim).assign_coords({dim: np.array(joined, dtype=object)})
    if dim not in array.indexes:
        labels = array[dim].values if dim in array.coords else np.arange(array.sizes[dim])
        array = array.assign_coords({dim: labels})
    index = array.indexes[dim]
    if not index.is_unique:
        raise InputError(
            f"These {dim} labels are repeated: {name_some(index[index.duplicated()].unique())}. "
            f"Make them unique with .assign_coords({dim}=...), or add up the repeats with "
            f".groupby({dim!r}).sum()."
        )
    return array


def check_values(
    data: xr.DataArray,
    found: Survey,
    *,
    allow_negative: bool = False,
    fixes: dict[str, str] | None = None,
) -> None:
    """Refuse the faults that a survey of `data` found. `fixes` replaces the advice for a kind."""
    fixes = _FIXES | (fixes or {})
    samples, states = data.indexes["sample"], data.indexes["state"]
    for kind, (count, cells) in found.faults.items():
        if kind == "negative" and allow_negative:
            continue
        places = "; ".join(
            f"sample {name_some([samples[row]])}, state {name_some([states[column]])}"
            for row, column in cells
        )
        raise InputError(f"The table has {count:,} {kind} value(s), at: {places}. {fixes[kind]}")
    if (overflowing := ~np.isfinite(found.totals)).any():
        raise InputError(
            f"The totals of these samples overflow: {name_some(samples[overflowing])}. "
            "Divide the table by a constant."
        )


def values_of(data: xr.DataArray) -> Rows:
    """Return the values as a NumPy or Dask array.

    `data.data` would load all of a variable that was opened without `chunks=`.
    """
    variable = data.variable
    if variable.chunks is not None or variable._in_memory or not variable.ndim:
        return variable.data
    # Whole rows, cut where the store cuts them, so that no stored chunk is read twice.
    along = "sample" if "sample" in variable.dims else variable.dims[0]
    rows = max(1, _CHUNK_CELLS * variable.sizes[along] // max(1, variable.size))
    stored = variable.encoding.get("preferred_chunks", {}).get(along, 1)
    if stored <= 8 * rows:
        rows = max(1, rows // stored) * stored
    return variable.chunk({dim: rows if dim == along else -1 for dim in variable.dims}).data
