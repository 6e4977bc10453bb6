"""Writing flat tables into a folder, here or at a URL."""

import codecs
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from pyarrow import csv, parquet
from tqdm import tqdm

from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import InputError, name_some
from tmi_xr._export.sheets import Sheet, sheets
from tmi_xr._schema.arguments import one_of
from tmi_xr._store import Location, is_store
from tmi_xr._store.outputs import write_files

# What a spreadsheet would run. A lone sign or a signed number is harmless, and stays as it is.
_FORMULA, _HARMLESS = r"^(\s*[=+\-@]|[\t\r])", r"^[+\-]\d*\.?\d*$"


def export(
    results: Sequence[xr.Dataset | xr.DataArray],
    folder: Location,
    format: str,
    overwrite: bool,
    progress: bool | None,
) -> list[str]:
    one_of("format", format, ("tsv", "csv", "parquet"))
    if is_store(folder):
        raise InputError(f"{folder} is a Zarr store. Export to a folder of its own.")
    found = [sheet for result in results for sheet in sheets(result)]
    names = pd.Index([f"{sheet.name}.{format}" for sheet in found])
    if len(repeated := names[names.str.casefold().duplicated()].unique()):  # as macOS compares
        raise InputError(
            f"Two tables would both be written as {name_some(repeated)}. Export results of one "
            "kind to separate folders, and rename variables whose names are nearly the same."
        )
    # Excel takes a CSV without this mark for a local code page.
    mark = codecs.BOM_UTF8 if format == "csv" and not all(map(_is_ascii, results)) else b""
    targets = [folder / name for name in names]
    with progress_bar(progress, total=sum(s.n_pieces for s in found), desc="export") as bar:
        writers = [partial(_write, sheet, format, mark, bar) for sheet in found]
        write_files(list(zip(targets, writers, strict=True)), overwrite)
    return list(map(str, targets))


def _is_ascii(obj: xr.Dataset | xr.DataArray) -> bool:
    variables = obj.variables if isinstance(obj, xr.Dataset) else obj.coords.variables
    labels = (v.values.ravel() for v in variables.values() if v.dtype.kind in "OUT")
    return all(str(text).isascii() for text in chain(variables, obj.attrs.values(), *labels))


def _write(sheet: Sheet, format: str, mark: bytes, bar: tqdm, file: IO[bytes]) -> None:
    file.write(mark)
    tables = map(_typed if format == "parquet" else _for_spreadsheets, sheet.pieces)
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


def _inert(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that would be taken for a formula."""
    marked = pc.replace_substring_regex(texts, _FORMULA, r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(texts, _HARMLESS), texts, marked)
