"""Documents in a column of JSON Lines, CSV, Excel or Parquet. The other columns describe them."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

import pandas as pd

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.corpus import counted, read_texts
from tmi_xr._read.formats.delimited import open_sheet, trimmed
from tmi_xr._read.formats.headers import is_comment, is_id_name, metadata_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.parquet import is_parquet, parquet_frames
from tmi_xr._read.formats.records import text_frames
from tmi_xr._read.formats.stream import Labels, Options, Stream, batch_rows, labelled, numbered
from tmi_xr._schema.coords import is_gap
from tmi_xr._words.tokens import Text, as_tokens

_DOCUMENT_CELLS = 1000  # a document takes about the memory of so many cells
_JSON = re.compile(r'\s*\[?\s*\{\s*(?:"|$)')
_SENTENCE = re.compile(r"(?:[^\W\d_]+[,.'’]? ){3,}[^\W\d_]+")  # four words or more
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?")


@contextmanager
def noting_prose(source: InputFile) -> Iterator[None]:
    """If a file fails as a table and holds sentences, say how to read those."""
    try:
        yield
    except InputError as error:
        head = ""
        with suppress(InputError):  # the first error is the one to report
            head = source.head.decode(errors="ignore")
        if 3 * sum(map(len, _SENTENCE.findall(head))) <= len(head) or "'texts'" in str(error):
            raise
        raise InputError(
            f"{error} But the file looks like prose, and not a table: for one document a line, "
            "pass format='texts', and for a column of documents, its name as text=."
        ) from None


def read_plain_texts(source: InputFile, options: Options) -> Stream:
    """Refuse a file of records, whose keys and metadata would be counted as words."""
    if not source.is_folder() and (is_parquet(source) or _is_json(source) or _is_table(source)):
        raise _no_column(source, next(_frames(source, []), pd.DataFrame()))
    return read_texts(source, options)


def read_text_column(files: list[InputFile], options: Options) -> Stream:
    name, described = str(options.text), []

    def texts() -> Iterator[Text]:
        for source in files:
            for at, frame in enumerate(_frames(source, [name])):
                if not at and list(frame).count(name) != 1:
                    raise _no_column(source, frame)
                cells = frame.get(name, pd.Series("", frame.index)).astype(object)
                frame = frame.drop(columns=name, errors="ignore")
                cells = cells.where(cells.notna(), "")
                if others := [cell for cell in cells if not _is_text(cell)]:
                    raise source.error(f"{name!r} holds {others[0]!s:.80}, which is no text.")
                described.append(frame.loc[:, ~frame.columns.duplicated()])
                yield from cells

    words = yield from counted(texts(), files, options)
    frame = pd.concat(described, ignore_index=True)
    ids = [n for n in sorted(frame, key=lambda n: not n) if not n or is_id_name(n)]
    ids = [n for n in ids if frame[n].is_unique and not (frame[n].isna() | (frame[n] == "")).any()]
    index = (labelled(map(str, frame.pop(ids[0]))) if ids else numbered(len(frame), 1)).index
    frame = frame.drop(columns="", errors="ignore").set_axis(index)
    if not is_parquet(files[0]) and not _is_json(files[0]):
        frame = open_sheet(files[0], metadata_header, [name]).typed(frame.fillna(""))
    return Labels(pd.DataFrame({n: _plain_column(c) for n, c in frame.items()}, frame.index), words)


def _is_text(cell: object) -> bool:
    return isinstance(cell, str) or as_tokens(cell) is not None


def _plain_column(column: pd.Series) -> pd.Series:
    """Join lists, as of authors, and make dates of ISO's text. Those with a zone become UTC."""
    if not pd.api.types.is_string_dtype(column.dtype):
        return column
    cells = [cell if (items := as_tokens(cell)) is None else "; ".join(items) for cell in column]
    column = pd.Series(cells, column.index, object)
    gaps = column.isna() | column.map(lambda cell: isinstance(cell, str) and is_gap(cell))
    if not gaps.all() and all(_ISO_DATE.fullmatch(str(cell)) for cell in column[~gaps]):
        with suppress(ValueError):
            return pd.to_datetime(column.mask(gaps), format="ISO8601", utc=True)
    return column


def _no_column(source: InputFile, frame: pd.DataFrame) -> InputError:
    return source.error(
        f"pass text= the column of documents, among {name_some(frame.columns, 20)}."
    )


def _is_json(source: InputFile) -> bool:
    return not is_parquet(source) and bool(_JSON.match(next(source.chunks(), (0, ""))[1]))


def _is_table(source: InputFile) -> bool:
    """Tell a CSV or TSV file with several columns from one that is a list of sentences."""
    if not source.name.lower().removesuffix(".gz").endswith((".csv", ".tsv")):
        return False
    sheet = open_sheet(source, metadata_header)
    widths = {len(cells) for cells in [sheet.header, *sheet.head]}
    return sheet.delimiter != " " and len(widths) == 1 < len(sheet.header)


def _frames(source: InputFile, names: list[str]) -> Iterator[pd.DataFrame]:
    if is_parquet(source):
        return parquet_frames(source)
    if _is_json(source):
        records = (_record(source, *line) for line in source.lines() if line[1].strip())
        batches = iter(lambda: list(islice(records, batch_rows(_DOCUMENT_CELLS))), [])
        return (pd.DataFrame(batch, dtype=object) for batch in batches)
    sheet = open_sheet(source, metadata_header, names)
    # A document may start with #, so a comment is a line that ends before the column of text.
    at = max([0, *(sheet.header.index(name) for name in names if name in sheet.header)])
    return text_frames(sheet, lambda c: is_comment(c) and len(trimmed(c)) <= at, _DOCUMENT_CELLS)


def _record(source: InputFile, number: int, line: str) -> dict[str, object]:
    try:
        record = json.loads(line)
    except (json.JSONDecodeError, RecursionError) as error:
        record = error
    if not isinstance(record, dict):
        raise source.error(
            f"expected one whole JSON object on each line ({record!s:.80}). pandas writes that "
            "with to_json(path, orient='records', lines=True).",
            number,
        )
    return record
