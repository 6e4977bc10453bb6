"""Delimited text in long form: a line for each sample, state and value."""

import io
import unicodedata
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._read.formats.cells import NumberCells
from tmi_xr._read.formats.columns import typed_column
from tmi_xr._read.formats.delimited import Head, Sheet, is_comment, is_remark, open_sheet
from tmi_xr._read.formats.headers import metadata_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream, labelled
from tmi_xr._read.formats.totals import is_total_name
from tmi_xr._schema.long_form import LongForm, three_columns, unmatched

BATCH_ROWS = 2**16


def read_long(source: InputFile, options: Options) -> Stream:
    sample, state, value = names = [str(name) for name in three_columns(options.columns)]

    def has_the_names(source: InputFile, rows: Head) -> int:
        found = (at for at, (_, cells) in enumerate(rows) if set(names) <= set(cells))
        return next(found, metadata_header(source, rows))

    sheet = open_sheet(source, has_the_names)
    if problem := unmatched(names, sheet.header):
        raise source.error(problem, sheet.header_line)
    header = _with_corner(sheet)
    others = [name for name in header if name and name not in names and header.count(name) == 1]
    form = LongForm(sample, state, others)
    numbers = NumberCells(source, [value], doubt_points=sheet.delimiter == ";")
    for batch in _batches(sheet, header):
        batch = _labelled_rows(source, batch, sample, state)
        if len(batch):
            values = numbers.parse(batch.index, batch[sample].values, batch[value].tolist())
            yield Piece(*form.positions(batch), values[:, 0], source.done)
    numbers.finish()
    decimal, commas = source.dialect.decimal, sheet.delimiter != ","
    samples, states = (
        labelled(
            labels, {n: typed_column(c, decimal, commas=commas) for n, c in own.items() if any(c)}
        )
        for labels, own in form.described()
    )
    for name, frame in (sample, samples), (state, states):
        _warn_of_twins(source, name, frame.index.tolist())
    return Labels(samples, states)


def _warn_of_twins(source: InputFile, name: str, labels: list[str]) -> None:
    """A label is typed again on every line, and a slip makes a sample or a state of its own."""
    first: dict[str, str] = {}
    for label in labels:
        twin = first.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            source.warn(
                f"some labels in {name!r} differ only in case, accents' encoding or a last point, "
                f"and are kept apart, such as {name_some([twin, label])}."
            )
            return


def _with_corner(sheet: Sheet) -> list[str]:
    """Return the header with a cell for each column. R leaves out the one over its row names."""
    width = sheet.width_of(sheet.header_text) if sheet.header_text else len(sheet.header)
    rows = [cells for cells in sheet.head if not is_comment(cells[0])]
    wider = rows and all(len(cells) == width + 1 for cells in rows)
    if wider and len({cells[0] for cells in rows}) == len(rows):
        return ["", *sheet.header]
    return sheet.header + [""] * (width - len(sheet.header))


def _batches(sheet: Sheet, header: list[str]) -> Iterator[pd.DataFrame]:
    """Yield the rows' cells as text without padding, with the lines' numbers as the index."""
    source, delimiter = sheet.source, sheet.delimiter
    for numbers, lines in _line_batches(sheet):
        width = max(len(header), 1 + max(line.count(delimiter) for line in lines))
        try:
            frame = pd.read_csv(
                io.StringIO("\n".join([delimiter * (width - 1), *lines, ""])),
                sep=delimiter,
                header=None,
                names=range(width),
                dtype="category",
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )[1:].set_axis(numbers)
        except ValueError as error:
            message = "a quote from here on is not closed. Close it, or take it out."
            raise source.error(message, numbers[0]) from error
        cells = {at: _stripped(frame[at]) for at in frame}
        for at in range(len(header), width):
            if (filled := cells.pop(at) != "").any():
                raise source.error(
                    f"this row has more cells than the header's {len(header)}. Quote any cell that "
                    "holds the delimiter.",
                    numbers[filled.argmax()],
                )
        yield pd.DataFrame(cells, frame.index, dtype=object).set_axis(header, axis=1)


def _line_batches(sheet: Sheet) -> Iterator[tuple[list[int], list[str]]]:
    numbers, lines = [], []
    for number, line in sheet.rest:
        if "#" not in line or not is_remark(line, sheet.delimiter):
            numbers.append(number)
            lines.append(line)
            if len(lines) == BATCH_ROWS:
                yield numbers, lines
                numbers, lines = [], []
    if lines:
        yield numbers, lines


def _stripped(column: pd.Series) -> np.ndarray:
    distinct = [*(cell.strip() for cell in column.cat.categories.tolist()), ""]
    return np.array(distinct, dtype=object)[column.cat.codes.values]


def _labelled_rows(source: InputFile, batch: pd.DataFrame, sample: str, state: str) -> pd.DataFrame:
    """Leave out empty rows and totals, and refuse any other row that lacks a label."""
    lacking = (batch[sample].values == "") | (batch[state].values == "")
    for number, cells in zip(batch.index[lacking], batch.values[lacking].tolist(), strict=True):
        if total := next(filter(is_total_name, cells), None):
            source.warn(f"line {number}, {total!r}, is left out.")
        elif any(cells):
            raise source.error(
                f"this row, {name_some(cells)}, lacks its {sample!r} or its {state!r}. Fill it in, "
                "or take the row out. If this is the last line, the file may be truncated.",
                number,
            )
    return batch[~lacking]
