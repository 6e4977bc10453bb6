"""Joining metadata and taxonomy to a table by label, and turning them into coords."""

import pandas as pd
import xarray as xr

from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._read.formats.biom import artifact
from tmi_xr._read.formats.headers import is_id_name
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.parquet import is_parquet, open_parquet
from tmi_xr._read.formats.rds import is_rds, rds_frame
from tmi_xr._read.formats.records import Annotations
from tmi_xr._read.formats.stream import Labels
from tmi_xr._read.formats.workbook import Worksheet, is_workbook, is_zip
from tmi_xr._schema.coords import label_keys, with_columns
from tmi_xr._schema.taxonomy import RANKS, with_ranks


class Join:
    """A `metadata=` or `taxonomy=` argument. It is loaded at once, to fail before a long read.

    `taken` is the sheet of the same workbook that holds the table.
    """

    def __init__(self, given: object, dim: str, taken: str | None = None) -> None:
        self._dim = dim
        self._what = self._origin = "metadata" if dim == "sample" else "taxonomy"
        if isinstance(given, InputFile):
            self._origin, given = given.path, _load(given, dim, taken)
        if isinstance(given, pd.Series):
            given = given.to_frame(self._what if given.name is None else given.name)
        self._file = given if isinstance(given, Annotations) else None
        if isinstance(given, Annotations):
            self._table = given.cells
        elif isinstance(given, pd.DataFrame):
            index = given.index.to_flat_index().rename(given.index.name or "")
            self._table = given.set_axis(index).reset_index(allow_duplicates=True)
        else:
            raise InputError(
                f"{self._what} must be a path or a DataFrame, not {type(given).__name__}."
            )

    def columns_for(self, labels: pd.Index, across: pd.Index | None) -> pd.DataFrame:
        """Return a row for each label. `across` is the table's other side, for a hint."""
        keys, table = label_keys(labels), self._table
        best = self._other_id_column(keys, self._id_column(keys))
        ids = label_keys(table.iloc[:, best])
        if not (used := ids.isin(keys)).any():
            raise self._no_match(ids, keys, across)
        # A frame's index, and a first column without a name, are no metadata.
        start = 0 if self._file and table.columns[0] else 1
        others = [at for at in range(start, table.shape[1]) if at != best]
        frame, ids = table.iloc[used, others], ids[used]
        if repeated := set(frame.columns[frame.columns.duplicated()]) - {""}:
            raise InputError(
                f"{self._origin}: these columns are repeated: {name_some(repeated)}. Rename them."
            )
        if not ids.is_unique:
            raise InputError(
                f"{self._origin}: these ids have several rows: "
                f"{name_some(ids[ids.duplicated()].unique())}. Keep one row for each."
            )
        frame = (self._file.typed(frame) if self._file else frame).reset_index(drop=True)
        if (absent := ~keys.isin(ids)).any():
            warn(
                f"{self._origin} has no row for {absent.sum():,} {self._dim}(s), whose "
                f"{self._what} is left empty: {name_some(labels[absent])}."
            )
        frame = frame.reindex(ids.get_indexer(keys)).set_axis(labels)
        return with_ranks(frame, is_taxonomy=True) if self._dim == "state" else frame

    def _id_column(self, keys: pd.Index) -> int:
        """Of the index, the first column and those named as ids, find the one that fits best."""
        names, first = list(map(str, self._table.columns)), self._table.iloc[:, 0]
        leading = 1 if self._file else 2  # a frame's index stands before its first column
        matches = {
            at: keys.isin(label_keys(self._table.iloc[:, at])).sum()
            for at, name in enumerate(names)
            if at < leading or is_id_name(name)
        }
        # The row numbers of R and pandas can match by accident: from 0, they are one row off.
        if len(matches) > 1 and not names[0] and all(str(cell).isdecimal() for cell in first):
            one_off = first.tolist() == list(range(len(first))) and "0" not in keys
            if one_off or any(matches[at] and is_id_name(names[at]) for at in matches):
                del matches[0]
            return max(matches, key=lambda at: (matches[at], at > 0))
        return max(matches, key=matches.__getitem__)

    def _other_id_column(self, keys: pd.Index, usual: int) -> int:
        """Return a column that holds the labels, each once, if the `usual` one plainly does not."""
        matched = keys.isin(label_keys(self._table.iloc[:, usual])).sum()
        numbers = all(map(str.isdecimal, keys))
        # Ranks and replicates hold the numbers 1, 2, 3 too, and an age may be a label by accident.
        if matched == len(keys) or (numbers and max(map(float, keys)) <= 2 * len(self._table)):
            return usual
        found = {}
        for at in range(self._table.shape[1]):
            ids = label_keys(self._table.iloc[:, at])
            used = ids[ids.isin(keys)]
            if used.is_unique and len(used) >= (len(keys) if matched or numbers else 1):
                found[at] = len(used), tuple(ids.where(ids.isin(keys), ""))
        best = [at for at in found if found[at][0] == max(found.values())[0]]
        if len({found[at] for at in best}) > 1:
            raise InputError(
                f"{self._origin}: each of the columns {name_some(self._table.columns[best])} could "
                f"hold the {self._dim}s' labels. Call the right one 'id'."
            )
        return best[0] if best else usual

    def _no_match(self, ids: pd.Index, keys: pd.Index, across: pd.Index | None) -> InputError:
        other = "state" if self._dim == "sample" else "sample"
        if across is not None and ids.isin(label_keys(across)).any():
            hint = f"They match the {other}s, so the table is transposed: swap"
        else:
            hint = (
                "Ids are compared as text, so 001 is not 1. If another column holds them, call it "
                "'id'. If the table is transposed, swap"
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
        with open_parquet(source) as file:
            return file.read().to_pandas()
    elif is_rds(source):
        return rds_frame(source)
    elif is_zip(source):
        with artifact(source, "FeatureData[Taxonomy]", "taxonomy.tsv") as payload:
            return Annotations(payload, lineages=True)
    return Annotations(source, lineages=dim == "state")


def label_coords(labels: Labels, joins: dict[str, Join]) -> xr.Dataset:
    """Return a file's labels and metadata as coords, with the joined columns over them."""
    frames = {"sample": labels.samples, "state": with_ranks(labels.states)}
    ds = xr.Dataset(coords={dim: _index(frame.index, dim) for dim, frame in frames.items()})
    for dim, frame in zip(frames, labels, strict=True):
        ds[dim].attrs.update(frame.attrs)  # such as how the words were counted
    if isinstance(labels.samples.index, pd.RangeIndex):
        ds["sample"].attrs["tmi_positions"] = 1  # the file only counts its samples
    return joined(with_columns(ds, frames), joins)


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
    return with_columns(ds, frames)
