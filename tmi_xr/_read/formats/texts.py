"""Documents: a file or a line for each, or a column of JSON Lines, CSV, Excel or Parquet."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from tempfile import SpooledTemporaryFile

import pandas as pd

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.entries import Entries, Labels, batch_rows, labelled, numbered
from tmi_xr._read.formats.delimited import open_sheet, trimmed
from tmi_xr._read.formats.headers import is_comment, is_id_name, metadata_header
from tmi_xr._read.formats.parquet import is_parquet, parquet_frames
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.coords import is_gap
from tmi_xr._words.counter import WordCounter
from tmi_xr._words.tokens import Text, as_tokens

TEXT_FILE = (".txt", ".txt.gz")
_HELD_BYTES = 2**26  # of counts, past which they wait on disk
_TEXTS_A_STEP = 1000  # of the progress bar: a fraction of a second's work
_DOCUMENT_CELLS = 1000  # a document takes about the memory of so many cells
_JSON = re.compile(r'\s*\[?\s*\{\s*(?:"|$)')
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?")


def read_texts(source: InputFile, entries: Entries) -> Labels:
    """Read a folder of texts, or a file with one on each line."""
    if source.is_folder():
        if not (names := [n for n in source.files_below() if n.lower().endswith(TEXT_FILE)]):
            raise source.error("this folder holds no .txt files.")
        return read_documents([source.inside(name) for name in names], names, entries)
    # The keys and the metadata of records would be counted as words.
    if is_parquet(source) or _is_json(source) or _is_table(source):
        raise _no_column(source, next(_frames(source, []), pd.DataFrame()))
    numbers: list[int] = []

    def lines() -> Iterator[str]:
        for number, line in source.lines():
            if line.strip():
                numbers.append(number)
                yield line

    words, samples = _counted(lines(), [source], entries), pd.DataFrame(index=numbers)
    samples.attrs["tmi_positions"] = 1
    return samples, words


def read_documents(files: list[InputFile], names: list[str], entries: Entries) -> Labels:
    words = _counted(("".join(chunk for _, chunk in f.chunks()) for f in files), files, entries)
    samples = labelled(os.path.splitext(name.removesuffix(".gz"))[0] for name in names)
    # A corpus often has a folder for each class.
    folders = [name.rpartition("/")[0] for name in names]
    return samples.assign(folder=folders) if any(folders) else samples, words


def _counted(texts: Iterator[Text], files: list[InputFile], entries: Entries) -> pd.DataFrame:
    """Add the counts, and return the words, whose attrs record how they were counted."""
    options = files[0].options
    given = dict(options.words)
    given["vocabulary"] = options.vocabulary
    if isinstance(options.vocabulary, str | os.PathLike):
        given["vocabulary"] = list(filter(None, words_in(InputFile(options.vocabulary, options))))
    if isinstance(stops := given.get("stop_words"), str | os.PathLike) and stops != "english":
        if not (file := InputFile(stops, options)).is_file():
            raise file.error("stop_words= takes 'english', or a file with one word a line.")
        given["stop_words"] = words_in(file)
    with SpooledTemporaryFile(_HELD_BYTES) as waiting:
        counter = WordCounter(waiting, **given)
        for at, text in enumerate(texts, 1):
            counter.add(text)
            if not at % max(_TEXTS_A_STEP, len(files) // 100):
                entries.report(sum(file.done for file in files) / len(files))
        (words, blocks), first = counter.finish(), 0
        for block in (rows.tocoo(copy=False) for rows in blocks):
            entries.add(block.row + first, block.col, block.data)
            first += block.shape[0]
    states = labelled(words.values)
    states.attrs.update(words.attrs)
    return states


def words_in(source: InputFile) -> list[str]:
    words = [line.strip() for _, line in source.lines()]
    while words and not words[-1]:
        words.pop()
    return words


def read_text_column(files: list[InputFile], entries: Entries) -> Labels:
    name, described = str(files[0].options.text), []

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

    words = _counted(texts(), files, entries)
    frame = pd.concat(described, ignore_index=True)
    ids = [n for n in sorted(frame, key=lambda n: not n) if not n or is_id_name(n)]
    ids = [n for n in ids if frame[n].is_unique and not (frame[n].isna() | (frame[n] == "")).any()]
    index = (labelled(map(str, frame.pop(ids[0]))) if ids else numbered(len(frame), 1)).index
    frame = frame.drop(columns="", errors="ignore").set_axis(index)
    if not is_parquet(files[0]) and not _is_json(files[0]):
        frame = open_sheet(files[0], metadata_header, [name]).typed(frame.fillna(""))
    return pd.DataFrame({n: _plain_column(c) for n, c in frame.items()}, frame.index), words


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
    return source.error(f"pass text= the column of documents, among {name_some(list(frame), 20)}.")


def _is_json(source: InputFile) -> bool:
    return not is_parquet(source) and bool(_JSON.match(next(source.chunks(), (0, ""))[1]))


def _is_table(source: InputFile) -> bool:
    """Tell a CSV or TSV file with several columns from one that is a list of sentences."""
    if not source.is_named(".csv", ".tsv"):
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
    return sheet.frames(lambda c: is_comment(c) and len(trimmed(c)) <= at, _DOCUMENT_CELLS)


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
