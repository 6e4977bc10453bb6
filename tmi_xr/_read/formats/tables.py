"""Dense tables in delimited text."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from operator import itemgetter

import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.delimited import Sheet, is_remark, open_sheet, trimmed
from tmi_xr._read.formats.headers import Row
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.layout import Layout, describes_states, find_layout, is_note
from tmi_xr._read.formats.numbers import NumberParser, is_number
from tmi_xr._read.formats.records import read_long
from tmi_xr._read.formats.stream import Labels, Options, Stream, batch_rows
from tmi_xr._read.formats.totals import dense_table, is_summary_name


def read_csv(source: InputFile, options: Options) -> Stream:
    if options.columns is not None:
        return read_long(source, options)
    sheet = open_sheet(source)
    if options.samples is not None:
        return any_table(sheet, options.samples)
    if sheet.head and not any(is_number(cell) for cells in sheet.head for cell in cells):
        raise source.error(
            "its first rows hold no numbers. For one document a line, pass format='texts'; for a "
            "column of documents, its name as text=; for a table, delimiter= and samples=."
        )
    raise no_side(source, [cells[0] for cells in sheet.head[:3]], sheet.header[1:4])


def no_side(source: InputFile, rows: list[str], columns: list[str]) -> InputError:
    return source.error(
        "the table does not say which side holds the samples. Pass samples='rows' if they are "
        f"{name_some(rows)}..., or samples='columns' if they are {name_some(columns)}... For a "
        "long table, with a line for each count, pass columns=(sample, state, value); for a column "
        "of documents, pass its name as text=."
    )


def any_table(
    sheet: Sheet,
    samples: str,
    expected: Collection[str] = (),
    keep: Callable[[str], bool] = lambda label: True,
) -> Stream:
    """Stream a table whose columns must be told apart by what they hold, and say what was done."""
    header, layout = sheet.header, find_layout(sheet, samples, expected)
    labels = yield from table(sheet, layout, samples, keep)
    if layout.label:
        sheet.source.warn(f"the labels are taken from {name_some([header[layout.label]])}.")
    elif layout.label is None and sheet.source.dialect.header is not False:
        sheet.source.warn("the rows have no labels and are numbered.")
    names = [header[at] for at in layout.texts if header[at].lower() not in ("", "confidence")]
    warn_of_columns(sheet.source, [n for n in names if n not in expected], labels, samples)
    return labels


def warn_of_columns(source: InputFile, names: list[str], labels: Labels, samples: str) -> None:
    """Name the columns that were not taken for data, but for those that plainly describe states."""
    rows, columns = labels.oriented(samples)
    names = [name for name in names if samples == "rows" or not describes_states(name)]
    for what, kept in ("left out of the table, as coords", True), ("empty and are left out", False):
        if found := name_some([name for name in names if (name in rows) == kept]):
            data = name_some(columns.index)
            source.warn(f"these columns are {what}: {found}. The data are in {data}.")


def table(
    sheet: Sheet,
    layout: Layout,
    samples: str,
    keep: Callable[[str], bool] = lambda label: True,
    rows: Iterable[Row] | None = None,
) -> Stream:
    """Stream the sheet's rows, or these of them. `keep` chooses among them by their labels."""
    source, header, places = sheet.source, sheet.header, layout.numbers
    names = [header[at] for at in places]
    # Semicolons are the delimiter in the countries where a point sets off thousands.
    parser = NumberParser(source, names, doubt_points=layout.whole or sheet.delimiter == ";")
    adjacent = places[-1] - places[0] == len(places) - 1
    numbers = itemgetter(slice(places[0], places[-1] + 1)) if adjacent else itemgetter(*places)

    def records() -> Iterator[tuple[int | str, ...]]:
        for line, cells in _full_rows(sheet, rows or sheet.rows(), places[-1] + 1):
            if keep(label := _label(sheet, layout, line, cells)):
                texts = [cells[at].strip() for at in layout.texts]
                yield line, label, "\0".join(numbers(cells)), *texts

    def batches(remaining: Iterator[tuple[int | str, ...]]) -> Iterator[tuple[pd.DataFrame, Array]]:
        while batch := list(islice(remaining, batch_rows(len(header)))):
            lines, labels, cells, *texts = zip(*batch, strict=True)
            texts_by_place = dict(zip(layout.texts, texts, strict=True))
            frame = pd.DataFrame(texts_by_place, pd.Index(labels, object), dtype=object)
            yield frame, parser.parse(lines, labels, cells)
        parser.finish()

    found = yield from dense_table(source, batches(records()), names, samples, layout.label is None)
    described, columns = found.oriented(samples)
    named: dict[str, int] = {}
    for at in described:
        if any(described[at]) and (not header[at] or named.setdefault(header[at], at) != at):
            some = name_some([next(filter(None, described[at]))])
            source.warn(f"column {at + 1}, with {some}, has no name of its own and is left out.")
    described = sheet.typed(described[list(named.values())].set_axis(list(named), axis=1))
    return Labels(described, columns).oriented(samples)


def _full_rows(sheet: Sheet, rows: Iterable[Row], least: int) -> Iterator[Row]:
    """Give each row the header's width. Leave out comments, and the notes at the foot."""
    source, width = sheet.source, len(sheet.header)
    notes: list[Row] = []
    for line, cells in rows:
        if is_remark(cells):
            continue
        if (filled := len(trimmed(cells))) == 1 and is_note(cells):
            notes.append((line, cells[:1]))
        elif notes or len(cells) < least or filled > width:
            line, cells = notes[0] if notes else (line, cells[: max(filled, least)])
            raise source.error(
                f"{name_some(cells[:1])} has {len(cells):,} cells, but the header calls for "
                f"{width:,}. Give every row a value in every column, with 0 for none. If this is "
                "the last line, the file may be truncated.",
                line,
            )
        else:
            yield line, cells if len(cells) >= width else cells + [""] * (width - len(cells))
    if notes:
        texts = [cells[0].strip() for _, cells in notes]
        source.warn(f"these last lines have no numbers and are left out: {name_some(texts)}.")


def _label(sheet: Sheet, layout: Layout, line: int, cells: list[str]) -> str:
    """Return a row's label, and check that its other cells are in place."""
    label = "" if layout.label is None else cells[layout.label].strip()
    if not label and layout.label is not None:
        label = next((cell for cell in map(str.strip, cells) if is_summary_name(cell)), "")
        if not label:
            raise sheet.source.error(
                "this row has no label. Give it one, or take it out. If line "
                f"{sheet.header_line} is not the header, name that line with header=.",
                line,
            )
    for at in layout.no_numbers:
        if is_number(cell := cells[at].strip()) and not is_summary_name(label):
            raise sheet.source.error(
                f"{name_some([label])} has the number {cell} in column "
                f"{name_some([sheet.header[at] or at + 1])}, which holds none above, so it has a "
                "cell too many. If the column is data, give it a name, and a number in every row.",
                line,
            )
    return label
