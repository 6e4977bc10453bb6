"""Writing flat tables into a folder, here or at a URL."""

import codecs
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from pyarrow import csv, parquet

from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError, name_some
from tmi_xr._export.sheets import sheets
from tmi_xr._schema.arguments import one_of
from tmi_xr._store import Location, StorageOptions, is_store, location_of

FORMATS = ("tsv", "csv", "parquet")
# What a spreadsheet would run. A lone sign or a signed number is harmless, and stays as it is.
_FORMULA, _HARMLESS = r"^(\s*[=+\-@]|[\t\r])", r"^[+\-]\d*\.?\d*$"


def export(
    obj: xr.Dataset | xr.DataArray,
    folder: Any,
    *,
    format: str,
    overwrite: bool,
    storage_options: StorageOptions,
    progress: bool | None,
) -> list[str]:
    one_of("format", format, FORMATS)
    place, found = location_of(folder, storage_options), sheets(obj)
    names = [f"{sheet.name}.{format}" for sheet in found]
    files, root = place.open()
    # Excel takes a CSV without this mark for a local code page.
    mark = codecs.BOM_UTF8 if format == "csv" and not _is_ascii(obj) else b""
    drafts = [posixpath.join(root, f".tmi-{uuid.uuid4().hex}") for _ in names]
    total = sum(sheet.n_pieces for sheet in found)
    with place.reporting_errors(), progress_bar(progress, total=total, desc="export") as bar:
        _check_folder(place, names, overwrite)
        try:
            for sheet, draft in zip(found, drafts, strict=True):
                with files.open(draft, "wb") as file:
                    file.write(mark)
                    _write(sheet.pieces(), file, format, bar)
            for draft, name in zip(drafts, names, strict=True):
                files.mv(draft, posixpath.join(root, name))
        except BaseException:
            for draft in drafts:
                with suppress(OSError):
                    files.rm_file(draft)
            raise
    return [str(place / name) for name in names]


def _check_folder(place: Location, names: list[str], overwrite: bool) -> None:
    files, root = place.open()
    if is_store(place):
        raise InputError(f"{place} is a Zarr store. Export to a folder of its own.")
    if not files.async_impl:  # an object store has no folders, and would make a bucket
        try:
            files.makedirs(root, exist_ok=True)
        except OSError as error:
            reason = error.strerror or type(error).__name__
            raise InputError(
                f"{place} cannot be made a folder: {reason}. Choose another."
            ) from None
    taken = [name for name in names if files.exists(posixpath.join(root, name))]
    if folders := [name for name in taken if files.isdir(posixpath.join(root, name))]:
        raise InputError(f"{place} has folders named {name_some(folders)}. Choose another path.")
    if taken and not overwrite:
        raise InputError(
            f"{place} already holds {name_some(taken)}. Choose another folder, or replace them "
            "with overwrite=True."
        )


def _is_ascii(obj: xr.Dataset | xr.DataArray) -> bool:
    variables = obj.variables if isinstance(obj, xr.Dataset) else obj.coords.variables
    labels = (v.values.ravel() for v in variables.values() if v.dtype.kind in "OUT")
    return all(str(text).isascii() for text in chain(variables, obj.attrs.values(), *labels))


def _write(pieces: Iterator[pd.DataFrame], file: IO[bytes], format: str, bar: Any) -> None:
    tables = map(_typed if format == "parquet" else _for_spreadsheets, pieces)
    first = next(tables)
    if format == "parquet":
        writer = parquet.ParquetWriter(file, first.schema)
    else:
        options = csv.WriteOptions(delimiter="\t" if format == "tsv" else ",")
        writer = csv.CSVWriter(file, first.schema, write_options=options)
    with writer:
        for table in chain([first], tables):
            writer.write_table(table)
            bar.update()


def _typed(frame: pd.DataFrame) -> pa.Table:
    """Text is named as such, since a piece may hold nothing but gaps."""
    columns = [
        pa.array(column, pa.large_string() if column.dtype.kind == "O" else None, from_pandas=True)
        for _, column in frame.items()
    ]
    return pa.table(columns, list(frame))


def _for_spreadsheets(frame: pd.DataFrame) -> pa.Table:
    times = {n: c.astype(str).where(c.notna()) for n, c in frame.items() if c.dtype.kind in "mM"}
    table = _typed(frame.assign(**times))
    columns = [_inert(c) if c.type == pa.large_string() else c for c in table.columns]
    return pa.table(columns, _inert(pa.array(table.column_names)).to_pylist())


def _inert(texts: Any) -> Any:
    """Put an apostrophe before each text that would be taken for a formula."""
    marked = pc.replace_substring_regex(texts, _FORMULA, r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(texts, _HARMLESS), texts, marked)
