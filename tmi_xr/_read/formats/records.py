"""Delimited text with a record in each row, and long tables, whose records are counts."""

import unicodedata
from collections.abc import Callable, Collection, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._read.formats.delimited import Sheet, is_remark, open_sheet, trimmed
from tmi_xr._read.formats.headers import metadata_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import NumberParser
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream, batch_rows
from tmi_xr._read.formats.totals import is_summary_name
from tmi_xr._schema.long_form import LongForm, three_columns


def text_frames(
    sheet: Sheet, skip: Callable[[list[str]], bool], weight: int = 0
) -> Iterator[pd.DataFrame]:
    """Yield batches of cells without padding, with the lines' numbers as the index.

    `weight` is the size of a row's long texts, in cells.
    """
    width, rows = len(sheet.header), (row for row in sheet.rows() if not skip(row[1]))
    while True:
        # One flat list, since a list for each row would keep the garbage collector busy.
        lines, flat = [], []
        for line, cells in islice(rows, batch_rows(width + weight)):
            lines.append(line)
            flat += cells if len(cells) == width else _fitted(sheet, line, cells)
        if not lines:
            return
        stripped = np.array(list(map(str.strip, flat)), object).reshape(-1, width)
        yield pd.DataFrame(stripped, lines, sheet.header, dtype=object)


def _fitted(sheet: Sheet, line: int, cells: list[str]) -> list[str]:
    width, cells = len(sheet.header), trimmed(cells)
    if len(cells) > width:
        raise sheet.source.error(
            f"{name_some(cells[:1])} has {len(cells)} cells, but the header has {width}. Name "
            "every column, and quote any cell that holds the delimiter. If line "
            f"{sheet.header_line} is not the header, pass the right one's number, as in "
            f"{sheet.source.dialect.advice('header', line)}.",
            line,
        )
    return cells + [""] * (width - len(cells))


def read_long(source: InputFile, options: Options) -> Stream:
    sample, state, value = names = [str(name) for name in three_columns(options.columns)]
    sheet = open_sheet(source, metadata_header, names)
    form = LongForm(names, [name for name in sheet.header if name], source.error)
    parser = NumberParser(source, [value], doubt_points=sheet.delimiter == ";")
    for batch in text_frames(sheet, is_remark):
        batch = _labelled_rows(source, batch, sample, state)
        values = parser.parse(batch.index, batch[sample].values, batch[value].tolist())
        yield Piece(*form.positions(batch), values[:, 0], source.done)
    parser.finish()
    samples, states = map(sheet.typed, form.described())
    _warn_of_misspellings(source, sample, samples.index)
    _warn_of_misspellings(source, state, states.index)
    return Labels(samples, states)


def _labelled_rows(source: InputFile, batch: pd.DataFrame, sample: str, state: str) -> pd.DataFrame:
    """Leave out totals, and refuse any other row that lacks a label."""
    lacking = (batch[sample].values == "") | (batch[state].values == "")
    for line, cells in zip(batch.index[lacking], batch.values[lacking].tolist(), strict=True):
        if not (total := next(filter(is_summary_name, cells), None)):
            raise source.error(
                f"this row, {name_some(cells)}, lacks its {sample!r} or its {state!r}. Fill it in, "
                "or take the row out. If this is the last line, the file may be truncated.",
                line,
            )
        source.warn(f"line {line}, {total!r}, is left out.")
    return batch[~lacking]


def _warn_of_misspellings(source: InputFile, name: str, labels: Collection[str]) -> None:
    """A label is typed again on every line, and a slip makes a sample or a state of its own."""
    first: dict[str, str] = {}
    for label in labels:
        other = first.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if other != label:
            source.warn(
                f"some labels in {name!r} differ only in case, accents' encoding or a last point, "
                f"and are kept apart, such as {name_some([other, label])}."
            )
            return
