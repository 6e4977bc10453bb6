"""Joining metadata and taxonomy to a table by label, and turning them into coords."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._read.formats.annotations import Annotations
from tmi_xr._read.formats.delimited import is_id_name
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.parquet import is_parquet, parquet_frame
from tmi_xr._read.formats.qza import artifact, is_zip
from tmi_xr._read.formats.stream import Labels
from tmi_xr._read.formats.workbook import Worksheet, is_workbook
from tmi_xr._read.taxonomy import RANKS, with_ranks
from tmi_xr._schema.coords import storable

# Names that the table or a result has for its own dims.
_RESERVED = ("sample", "state", "observed", "component", "mode", "step", "iteration")


class Join:
    """A `metadata=` or `taxonomy=` argument. It is loaded at once, to fail before a long read.

    `taken` is the sheet of the same workbook that holds the table.
    """

    def __init__(self, given: Any, dim: str, taken: str | None = None) -> None:
        self._dim = dim
        self._what = self._origin = "metadata" if dim == "sample" else "taxonomy"
        self._table: Annotations | pd.DataFrame
        if isinstance(given, pd.Series):
            self._table = given.to_frame(self._what if given.name is None else given.name)
        elif isinstance(given, pd.DataFrame):
            self._table = given
        elif isinstance(given, InputFile):
            self._origin, self._table = given.path, _load(given, dim, taken)
        else:
            raise InputError(
                f"{self._what} must be a path or a DataFrame, not {type(given).__name__}."
            )

    def columns_for(self, labels: pd.Index, across: pd.Index | None) -> pd.DataFrame:
        """Return a row for each label. `across` is the table's other side, for a hint."""
        keys = _keys(labels)
        frame, offered = self._by_best_ids(keys)
        ids = _keys(frame.index)
        if not frame.columns.is_unique:
            repeated = frame.columns[frame.columns.duplicated()].unique()
            raise InputError(
                f"{self._origin}: these columns are repeated: {name_some(repeated)}. Rename them."
            )
        used = ids.isin(keys)
        if not used.any():
            raise self._no_match(_keys(offered), keys, across)
        frame, ids = frame[used].reset_index(drop=True), ids[used]
        if not ids.is_unique:
            raise InputError(
                f"{self._origin}: these ids have several rows: "
                f"{name_some(ids[ids.duplicated()].unique())}. Keep one row for each."
            )
        rows = ids.get_indexer(keys)
        if (rows < 0).any():
            warn(
                f"{self._origin} has no row for {(rows < 0).sum():,} {self._dim}(s), whose "
                f"{self._what} is left empty: {name_some(labels[rows < 0])}."
            )
            frame = frame.astype({n: "boolean" for n in frame if frame[n].dtype == bool})
        frame = frame.reindex(rows).set_axis(labels)
        return with_ranks(frame, is_taxonomy=True) if self._dim == "state" else frame

    def _by_best_ids(self, keys: pd.Index) -> tuple[pd.DataFrame, Any]:
        """Index the table by whichever of its index, first column and id columns matches most.

        Return all of those ids too, since a file's rows that match nothing are not typed or kept.
        """
        table = self._table
        if isinstance(table, Annotations):
            best, _ = _best_column(table.names, table.cells.T, keys)
            ids = table.cells[:, best]
            return table.frame(best, _keys(ids).isin(keys)), ids
        by_index = keys.isin(_keys(table.index)).sum()
        row_numbers = table.index.name is None and table.index.dtype.kind in "iu"
        if not table.columns.size or (by_index and not row_numbers):
            return table, table.index
        columns = [column for _, column in table.items()]
        best, by_column = _best_column(list(map(str, table.columns)), columns, keys)
        # pandas numbers rows from 0, which would match labels that count from 1 one row off.
        accidental = table.index.equals(pd.RangeIndex(len(table))) and "0" not in keys
        named = is_id_name(str(table.columns[best]))
        if not accidental and (not by_column or (by_index > by_column and not named)):
            return table, table.index
        others = [at for at in range(len(columns)) if at != best]
        return table.iloc[:, others].set_axis(pd.Index(columns[best])), columns[best]

    def _no_match(self, ids: pd.Index, keys: pd.Index, across: pd.Index | None) -> InputError:
        other = "state" if self._dim == "sample" else "sample"
        if across is not None and ids.isin(_keys(across)).any():
            hint = f"They match the {other}s, so the table is transposed: swap"
        else:
            hint = (
                "Ids belong in the first column or the index, as text, since 001 is not 1. "
                "If the table is transposed, swap"
            )
        return InputError(
            f"{self._origin}: none of its ids ({name_some(ids, 3) or 'it has no rows'}) is a "
            f"{self._dim} of the table ({name_some(keys, 3)}). "
            f"{hint} samples='rows' and samples='columns'."
        )


def _load(source: InputFile, dim: str, taken: str | None) -> Annotations | pd.DataFrame:
    if is_workbook(source):
        source = Worksheet(source, taken)
    elif is_parquet(source):
        return parquet_frame(source)
    elif is_zip(source):
        with artifact(source, "FeatureData[Taxonomy]") as payload:
            return Annotations(payload, lineages=True)
    return Annotations(source, lineages=dim == "state")


def _best_column(names: list[str], columns: Any, keys: pd.Index) -> tuple[int, int]:
    """Return the position of the column of ids, and the number of keys that it holds."""
    matches = {
        at: int(keys.isin(_keys(columns[at])).sum())
        for at, name in enumerate(names)
        if not at or is_id_name(name)
    }
    # R and pandas write their row numbers first, with no name. They can match by accident.
    if not names[0] and any(matches[at] for at in matches if at) and _counts_rows(columns[0]):
        del matches[0]
    best = max(matches, key=lambda at: (matches[at], names[at] != ""))
    return best, matches[best]


def _counts_rows(column: Any) -> bool:
    return all(str(cell).isdecimal() for cell in column)


def _keys(labels: Iterable[Any]) -> pd.Index:
    """Return labels as text in which padding and the encoding of accents do not count."""
    keys = [unicodedata.normalize("NFC", str(label).strip()) for label in labels]
    return pd.Index(keys, dtype=object)


def label_coords(labels: Labels, joins: dict[str, Join]) -> xr.Dataset:
    """Return a file's labels and metadata as coords, with the joined columns over them."""
    frames = {"sample": labels.samples, "state": with_ranks(labels.states)}
    ds = xr.Dataset(coords={dim: _index(frame.index, dim) for dim, frame in frames.items()})
    return joined(_with_columns(ds, frames), joins)


def _index(labels: pd.Index, dim: str) -> xr.Variable:
    return xr.Variable(dim, labels) if labels.dtype == object else xr.Variable(dim, labels.values)


def joined(ds: xr.Dataset, joins: dict[str, Join]) -> xr.Dataset:
    """Add the joined columns as coords. They replace those of the same name and dim."""
    frames = {}
    for dim, join in joins.items():
        if dim not in ds.dims:
            raise InputError(f"There is no {dim!r} dim to join to; the dims are {tuple(ds.sizes)}.")
        other = "state" if dim == "sample" else "sample"
        across = ds.get_index(other) if other in ds.dims else None
        frames[dim] = join.columns_for(ds.get_index(dim), across)
    if "state" in frames and "taxonomy" in frames["state"]:
        stale = [name for name in RANKS if name in ds.coords and ds[name].dims == ("state",)]
        ds = ds.drop_vars(stale)
    return _with_columns(ds, frames)


def _with_columns(ds: xr.Dataset, frames: dict[str, pd.DataFrame]) -> xr.Dataset:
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
            if name == dim and np.array_equal(_keys(column), _keys(frame.index)):
                continue
            while (
                name in (*_RESERVED, "", *coords)
                or dims.get(name, (dim,)) != (dim,)
                or (name != str(given) and name in own)
            ):
                name = f"{dim}_{name}"
            coords[name] = xr.Variable(dim, storable(column))
    return ds.assign_coords(coords)
