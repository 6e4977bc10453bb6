"""Joining metadata and taxonomy to a table by label, and turning them into coords."""

import re

import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._read.formats.biom import artifact
from tmi_xr._read.formats.delimited import open_sheet, trimmed
from tmi_xr._read.formats.headers import is_comment, is_id_name, metadata_header
from tmi_xr._read.formats.numbers import NUMBER, numeric_column, text_column, typed_column
from tmi_xr._read.formats.parquet import is_parquet, open_parquet
from tmi_xr._read.formats.rds import is_rds, rds_frame
from tmi_xr._read.formats.workbook import Worksheet, is_workbook, is_zip
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.coords import is_gap, label_keys, with_columns
from tmi_xr._schema.taxonomy import RANKS, with_ranks

_DIRECTIVE = re.compile(r"#(?:q2|sk):(types|missing)\b")  # of QIIME 2 and of scikit-bio
_CHOICES = {
    "types": ("categorical", "numeric"),
    "missing": ("blank", "no-missing", "INSDC:missing"),
}
# The second cell of a row of Greengenes, SILVA or QIIME 1, whose files have no header.
_LINEAGE = re.compile(r".*(?:;|__).*|Unassigned|Bacteria|Archaea")
_OTHER_DIM = {"sample": "state", "state": "sample"}


class Join:
    """A `metadata=` or `taxonomy=` argument. It is loaded at once, to fail before a long read."""

    def __init__(self, given: object, dim: str, table: InputFile) -> None:
        self._dim = dim
        self._what = self._origin = "metadata" if dim == "sample" else "taxonomy"
        if isinstance(given, InputFile):
            self._origin, given = given.path, _load(given, table)
        if isinstance(given, pd.Series):
            given = given.to_frame(self._what if given.name is None else given.name)
        self._file = given if isinstance(given, _TextFile) else None
        if isinstance(given, _TextFile):
            self._table = given.cells
        elif isinstance(given, pd.DataFrame):
            index = given.index.to_flat_index().rename(given.index.name or "")
            self._table = given.set_axis(index).reset_index(allow_duplicates=True)
        else:
            kind = type(given).__name__
            raise InputError(f"{self._what} must be a path or a DataFrame, not {kind}.")

    def _error(self, message: str) -> InputError:
        return InputError(f"{self._origin}: {message}")

    def _ids(self, at: int) -> pd.Index:
        return label_keys(self._table.iloc[:, at])

    def columns_for(self, ds: xr.Dataset) -> pd.DataFrame:
        """Return a row for each label of the dim."""
        if self._dim not in ds.dims:
            dims = tuple(ds.sizes)
            raise InputError(f"There is no {self._dim!r} dim to join to; the dims are {dims}.")
        labels, table = ds.get_index(self._dim), self._table
        keys = label_keys(labels)
        best = self._other_id_column(keys, self._id_column(keys))
        if not (used := (ids := self._ids(best)).isin(keys)).any():
            raise self._no_match(ids, keys, ds)
        # A frame's index, and a first column without a name, are no metadata.
        start = 0 if self._file and table.columns[0] else 1
        others = [at for at in range(start, table.shape[1]) if at != best]
        frame, ids = table.iloc[used, others], ids[used]
        if repeated := name_some(set(frame.columns[frame.columns.duplicated()]) - {""}):
            raise self._error(f"these columns are repeated: {repeated}. Rename them.")
        if repeated := name_some(ids[ids.duplicated()].unique()):
            raise self._error(f"these ids have several rows: {repeated}. Keep one row for each.")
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
        usual = [at for at, name in enumerate(names) if at < leading or is_id_name(name)]
        matches = {at: keys.isin(self._ids(at)).sum() for at in usual}
        # The row numbers of R and pandas can match by accident: from 0, they are one row off.
        if len(matches) > 1 and not names[0] and all(str(cell).isdecimal() for cell in first):
            one_off = first.tolist() == list(range(len(first))) and "0" not in keys
            if one_off or any(matches[at] and is_id_name(names[at]) for at in matches):
                del matches[0]
            return max(matches, key=lambda at: (matches[at], at > 0))
        return max(matches, key=matches.__getitem__)

    def _other_id_column(self, keys: pd.Index, usual: int) -> int:
        """Return a column that holds the labels, each once, if the `usual` one plainly does not."""
        matched, numbers = keys.isin(self._ids(usual)).sum(), all(map(str.isdecimal, keys))
        # Ranks and replicates hold the numbers 1, 2, 3 too, and an age may be a label by accident.
        if matched == len(keys) or (numbers and max(map(float, keys)) <= 2 * len(self._table)):
            return usual
        found = {}
        for at, ids in enumerate(map(self._ids, range(self._table.shape[1]))):
            used = ids[ids.isin(keys)]
            if used.is_unique and len(used) >= (len(keys) if matched or numbers else 1):
                found[at] = len(used), tuple(ids.where(ids.isin(keys), ""))
        best = [at for at in found if found[at][0] == max(found.values())[0]]
        if len({found[at] for at in best}) > 1:
            raise self._error(
                f"each of the columns {name_some(self._table.columns[best])} could hold the "
                f"{self._dim}s' labels. Call the right one 'id'."
            )
        return best[0] if best else usual

    def _no_match(self, ids: pd.Index, keys: pd.Index, ds: xr.Dataset) -> InputError:
        other = _OTHER_DIM[self._dim]
        hint = (
            f"They match the {other}s, so the table is transposed: swap"
            if other in ds.dims and ids.isin(label_keys(ds.get_index(other))).any()
            else "Ids are compared as text, so 001 is not 1. If another column holds them, call it "
            "'id'. If the table is transposed, swap"
        )
        return self._error(
            f"none of its ids ({name_some(ids, 3) or 'it has no rows'}) is a {self._dim} of the "
            f"table ({name_some(keys, 3)}). {hint} samples='rows' and samples='columns'."
        )


def _load(source: InputFile, table: InputFile) -> "_TextFile | pd.DataFrame":
    if is_workbook(source):
        taken = isinstance(table, Worksheet) and table.location == source.location
        return _TextFile(Worksheet(source, table.options.sheet if taken else None))
    if is_parquet(source):
        with open_parquet(source) as file:
            return file.read().to_pandas()
    if is_zip(source):
        with artifact(source, "FeatureData[Taxonomy]", "taxonomy.tsv") as payload:
            return _TextFile(payload)
    return rds_frame(source) if is_rds(source) else _TextFile(source)


class _TextFile:
    """`cells` has a file's rows as text, by line number, so that any column can be the ids."""

    def __init__(self, source: InputFile) -> None:
        sheet, options = open_sheet(source, metadata_header), source.options
        # A first row without its confidence is taken for R's header, and gains an empty cell.
        second = "".join([cell for cell in sheet.header if cell][1:2])
        if options.role == "taxonomy" and options.header is None and _LINEAGE.fullmatch(second):
            width = max(len(trimmed(cells)) for cells in [sheet.header, *sheet.head])
            names = ["id", "taxonomy", *(f"taxonomy_{at}" for at in range(2, width))]
            sheet = sheet.headless()._replace(header=names)
        self._source, self._sheet = source, sheet
        self._directives: dict[str, dict[str, str]] = {"types": {}, "missing": {}}
        empty = pd.DataFrame(columns=sheet.header, dtype=object)
        self.cells = pd.concat([*sheet.frames(self._is_comment)] or [empty])

    def _is_comment(self, cells: list[str]) -> bool:
        header = trimmed(self._sheet.header)
        if directive := _DIRECTIVE.match(cells[0].strip()):
            self._directives[directive[1]] = dict(zip(header[1:], cells[1:], strict=False))
        # A comment may be the row of an id such as #12. If it is not, it matches no label.
        return bool(directive) or (is_comment(cells) and len(trimmed(cells)) != len(header))

    def typed(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Give each named column of some of the `cells` its type."""
        if values := [cell for cell in cells.loc[:, cells.columns == ""].values.flat if cell]:
            raise self._source.error(f"the column with {name_some(values)} has no name. Name it.")
        return pd.DataFrame({n: self._column(n, column) for n, column in cells.items() if n})

    def _declared(self, directive: str, name: str) -> str:
        declared, choices = self._directives[directive].get(name, "").strip(), _CHOICES[directive]
        if declared.lower() not in ("", *map(str.lower, choices)):
            fix = f"Use {' or '.join(map(repr, choices))}."
            raise self._source.error(f"its row of {directive} calls {name!r} {declared!r}. {fix}")
        return declared.lower()

    def _column(self, name: str, column: pd.Series) -> Array | pd.Categorical:
        cells, options = column.tolist(), self._source.options
        if self._declared("missing", name) == "insdc:missing":
            cells = ["" if is_gap(cell, declared=True) else cell for cell in cells]
        declared = self._declared("types", name)
        if declared == "categorical":
            # Only a pandas category keeps NA as a value. The first would be a test's reference.
            values = sorted(set(cells) - {""}, key=lambda cell: (is_gap(cell), cell))
            has_na = any(is_gap(cell) != is_gap(cell, declared=True) for cell in values)
            return pd.Categorical(text_column(cells), values) if has_na else text_column(cells)
        typed, doubt = typed_column(cells, options.decimal, self._sheet.delimiter)
        if doubt and not declared:
            self._source.warn(
                f"{name!r} is kept as text, since {doubt}. To read it as numbers, pass "
                f"{options.advice('decimal', '.')} or {options.advice('decimal', ',')}."
            )
        if not declared or typed.dtype.kind in "if":
            return typed
        cells = ["nan" if is_gap(cell, among_numbers=True) else cell for cell in cells]
        for line, cell in zip(column.index, cells, strict=True):
            if cell != "nan" and not NUMBER.fullmatch(cell):
                raise self._source.error(
                    f"its row of types calls {name!r} numeric, but it holds {name_some([cell])}. "
                    "Correct the cell, or call the column categorical.",
                    line,
                )
        return numeric_column(cells)


def label_coords(samples: pd.DataFrame, states: pd.DataFrame) -> xr.Dataset:
    """Return a file's own labels and metadata as coords."""
    ds = xr.Dataset()
    for dim, frame in ("sample", samples), ("state", states):
        labels = frame.index if frame.index.dtype == object else frame.index.values
        ds.coords[dim] = dim, labels, frame.attrs  # such as how the words were counted
    if isinstance(samples.index, pd.RangeIndex):
        ds["sample"].attrs["tmi_positions"] = 1  # the file only counts its samples
    return with_columns(ds, {"sample": samples, "state": with_ranks(states)})


def joined(ds: xr.Dataset, joins: dict[str, Join]) -> xr.Dataset:
    """Add the joined columns as coords. They replace those of the same name and dim."""
    frames = {dim: join.columns_for(ds) for dim, join in joins.items()}
    if "state" in frames and "taxonomy" in frames["state"]:
        stale = [name for name in RANKS if name in ds.coords and ds[name].dims == ("state",)]
        ds = ds.drop_vars(stale)
    return with_columns(ds, frames)
