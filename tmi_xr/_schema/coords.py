"""Labels and metadata as plain arrays, and the spellings of a missing value in metadata."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._schema.names import RANKS

_EXACT_IN_FLOAT = 2**53  # float64 has 53 bits of mantissa
_MOST_LISTED = 1000  # categories in an attr: a column of gene symbols would swell a store's header
# Names that the table or a result has for its own dims.
_RESERVED = ("sample", "state", "observed", "component", "mode", "step", "iteration")
# Case matters here, since Na is sodium and Nan is a name.
_BLANKS = frozenset({"", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "NaT"})
# NA is also Namibia, and null a genotype.
_UNLESS_DECLARED = frozenset({"NA", "na", "NULL", "null"})
# Among words these are answers, as in antibiotics: none.
_AMONG_NUMBERS = frozenset({"none", "unknown", "unspecified"})
# The terms of the sequence archives (INSDC), which may give a reason after a colon.
_INSDC = re.compile(
    r"(missing|not[ _](applicable|available|collected|provided)|restricted[ _]access)( ?:.*)?",
    re.IGNORECASE,
)


def label_keys(labels: Iterable[object]) -> pd.Index:
    """Return labels as text in which padding and the encoding of accents do not count."""
    keys = [unicodedata.normalize("NFC", str(label).strip()) for label in labels]
    return pd.Index(keys, dtype=object)


def with_columns(ds: xr.Dataset, frames: dict[str, pd.DataFrame]) -> xr.Dataset:
    """Add columns as coords. A name that is taken gets its dim in front, as in `sample_state`."""
    ranks = {*RANKS, "taxonomy"}
    if "state" in frames and "taxonomy" in frames["state"]:
        # Ranks keep their names, so that collapse("species") works.
        shared = ranks & {*frames["state"]} & {*ds.coords}
        ds = ds.rename({n: f"sample_{n}" for n in shared if ds[n].dims == ("sample",)})
    dims = {name: (v.dims if name in ds.coords else ()) for name, v in ds.variables.items()}
    dims |= {name: ("state",) for name in frames.get("state", ()) if name in ranks}
    coords: dict[str, xr.Variable] = {}
    for dim, frame in frames.items():
        own = {str(name) for name in frame.columns}
        for given, column in frame.items():
            name = str(given)
            if name == dim and label_keys(column).equals(label_keys(ds.indexes[dim])):
                continue
            while (
                name in (*_RESERVED, "", *coords)
                or dims.get(name, (dim,)) != (dim,)
                or (name != str(given) and name in own)
            ):
                name = f"{dim}_{name}"
            coords[name] = as_coord(dim, column)
    return ds.assign_coords(coords)


def as_coord(dim: str, column: pd.Series | pd.Index) -> xr.Variable:
    """Return a column of metadata as a coord that a store holds, and that stays a category."""
    return xr.Variable(dim, storable(column), category_attrs(column.dtype))


def category_attrs(dtype: object) -> dict[str, list[str]]:
    """Return the attr that marks plain values as a pandas category, and keeps its order."""
    if not isinstance(dtype, pd.CategoricalDtype) or dtype.categories.empty:
        return {}
    return {"categories": [str(category) for category in dtype.categories[:_MOST_LISTED]]}


def storable(column: pd.Series | pd.Index) -> Array:
    """Return a column as numbers, booleans, times or Python strings, which Zarr and netCDF hold.

    Gaps are NaN, or NaT among times, so integers and booleans with gaps become floats. Times with
    a zone become UTC. Whatever else there is becomes text.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufcmM":
        return column.to_numpy(copy=True)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(column).tz_convert(None).to_numpy()
    values, gaps = column.astype(object).to_numpy(copy=True), np.asarray(pd.isna(column))
    present = values[~gaps]
    kind = pd.api.types.infer_dtype(present)
    if kind in ("boolean", "integer"):
        numbers = np.array(present.tolist())
        if not gaps.any() and numbers.dtype.kind in "biu":
            return numbers
        if (np.abs(present) > _EXACT_IN_FLOAT).any():
            kind = "identifier"  # a float would round it
    values[gaps] = np.nan
    if kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal"):
        return values.astype(np.float64)
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(values, utc=True).tz_convert(None).to_numpy()
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(values).to_numpy()
    if kind != "string":
        values[~gaps] = [_text(value) for value in present]
    return values


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def is_gap(cell: str, *, declared: bool = False, among_numbers: bool = False) -> bool:
    """Tell whether this text stands for a missing value.

    `declared` says that the user made the column a category, which keeps `NA` and `null`.
    `among_numbers` says that its other cells are numbers or dates, which makes `None` a gap.

    >>> is_gap("missing: not collected"), is_gap("NA"), is_gap("NA", declared=True), is_gap("None")
    (True, True, False, False)
    """
    cell = cell.strip()
    return (
        cell in _BLANKS
        or (cell in _UNLESS_DECLARED and not declared)
        or (among_numbers and cell.lower() in _AMONG_NUMBERS)
        or _INSDC.fullmatch(cell) is not None
    )
