"""Making a Dataset fit for Zarr, and the notes that bring it back as it was."""

import json
import re
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._schema.coords import category_attrs, storable
from tmi_xr._schema.data import values_of
from tmi_xr._store.layout import OWN_GROUP, Note

_CHUNK_CELLS = 2**20  # a few MB: few files, and little to read for one row
_TEXT_CHUNK_CELLS = 2**16  # a label takes some 16 times the room of a number
_FIXED_NAMES = ("sample", "state", "observed")
# xarray would act on these attrs, and change the values that they describe.
_CODING_ATTRS = (
    *("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned", "_Encoding"),
    *("dtype", "coordinates", "calendar"),
)


def stored_names(names: Iterable[Hashable]) -> dict[Hashable, str]:
    """Return a name for each variable that is a safe and distinct folder name on any system."""
    taken, stored = {"zarr.json", OWN_GROUP}, {}
    # The names that go first keep their spelling.
    for name in sorted(names, key=lambda name: (name not in _FIXED_NAMES, _safe(name) != name)):
        candidate, number = _safe(name), 1
        while candidate.casefold() in taken:
            number += 1
            candidate = f"{_safe(name)}_{number}"
        taken.add(candidate.casefold())
        stored[name] = candidate
    return stored


def _safe(name: Hashable) -> str:
    if not isinstance(name, str | int):
        raise InputError(f"The name {name!r} cannot be stored. Make it text with .rename.")
    return re.sub(r"[^\w.-]|^\.|\.$|^_(?=_)|^$", "_", str(name)[:60])


def json_attrs(attrs: dict[Hashable, object], owner: object) -> Note:
    plain = {}
    for key, value in attrs.items():
        try:
            plain[str(key)] = json.loads(json.dumps(value, default=_from_numpy))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The attr {key!r} of {owner} is a {type(value).__name__}, which cannot be stored. "
                "Make it text or a number, or delete it."
            ) from error
    return plain


def _from_numpy(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError


def encode(name: Hashable, variable: xr.Variable) -> tuple[xr.Variable, Note]:
    """Return a variable to write, free of old encodings, and the note that `decode` needs."""
    attrs = json_attrs(variable.attrs | category_attrs(variable.dtype), repr(name))
    note: Note = {}
    hidden = [key for key in attrs if key in _CODING_ATTRS]
    if "units" in attrs and (variable.dtype.kind in "mM" or "since" in str(attrs["units"])):
        hidden.append("units")
    if hidden:
        note["attrs"] = {key: attrs.pop(key) for key in hidden}
    if isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "biufc":
        values = values_of(xr.DataArray(variable.to_base_variable()))
    else:
        values, gap = _plain(variable)
        if gap is not None:
            note["gap"] = gap
        if values.dtype.kind in "mM":
            note["dtype"] = values.dtype.name
    result = xr.Variable(variable.dims, values, attrs)
    chunks = _chunks(result)
    if result.chunks is not None:
        result = result.chunk(dict(zip(result.dims, chunks, strict=True)))
    result.encoding = {"chunks": chunks}
    return result, note


def _plain(variable: xr.Variable) -> tuple[Array, str | None]:
    """Return values that are not plain numbers, and the text that stands for a gap among them."""
    values = variable.compute().data
    if isinstance(values, np.ndarray):
        values = (values if values.dtype.kind in "mM" else values.astype(object)).ravel()
    values, gap = storable(pd.Series(values, dtype=values.dtype)), None
    if values.dtype == object and (gaps := pd.isna(values)).any():
        gap = ""
        while (values == gap).any():
            gap += "?"
        values[gaps] = gap
    return values.reshape(variable.shape), gap


def _chunks(variable: xr.Variable) -> tuple[int, ...]:
    """Return a chunk shape: a lazy variable's own if it is of fair size, and else whole rows."""
    if variable.chunks is not None:
        own = tuple(max(1, *sizes) for sizes in variable.chunks)
        if np.prod(own) >= _CHUNK_CELLS // 16:
            return own
    room = _TEXT_CHUNK_CELLS if variable.dtype == object else _CHUNK_CELLS
    chunks, outermost_first = {}, sorted(variable.dims, key=lambda dim: dim != "sample")
    for dim in reversed(outermost_first):
        chunks[dim] = max(1, min(variable.sizes[dim], room))
        room //= chunks[dim]
    return tuple(chunks[dim] for dim in variable.dims)


def decode(variable: xr.Variable, note: Note) -> xr.Variable:
    """Undo `encode`. With an empty note it serves for any variable that came from Zarr."""
    variable = variable.to_base_variable()
    if variable.dtype.kind in "OT":
        values = variable.values.astype(object)
        if "gap" in note:
            values[values == note["gap"]] = np.nan
        variable = xr.Variable(variable.dims, values, variable.attrs, fastpath=True)
    elif "dtype" in note:
        variable = variable.compute().astype(note["dtype"])
    variable.attrs.update(note.get("attrs", {}))
    # Any more would be applied to whatever is derived from the variable, when that is written.
    variable.encoding = {k: v for k, v in variable.encoding.items() if k == "preferred_chunks"}
    return variable
