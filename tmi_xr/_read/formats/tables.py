"""Wide and long tables in delimited text."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from operator import itemgetter

import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._read.entries import Entries, Labels, batch_rows
from tmi_xr._read.formats.delimited import Sheet, is_remark, open_sheet, trimmed
from tmi_xr._read.formats.dense import Batch, add_batches, is_summary_name, no_side, warn_of_columns
from tmi_xr._read.formats.headers import Row, metadata_header
from tmi_xr._read.formats.layout import Layout, find_layout, is_note
from tmi_xr._read.formats.numbers import NumberParser, is_number
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.long_form import LongForm, three_columns

Keep = Callable[[str], bool] | None  # chooses among the rows, by their labels


def read_csv(source: InputFile, entries: Entries) -> Labels:
    if source.options.columns is not None:
        return _long_table(source, entries)
    sheet = open_sheet(source)
    if source.options.samples is not None:
        return any_table(sheet, entries)
    if sheet.head and not any(is_number(cell) for cells in sheet.head for cell in cells):
        raise source.error(
            "its first rows hold no numbers. For one document a line, pass format='texts'; for a "
            "column of documents, its name as text=; for a table, delimiter= and samples=."
        )
    raise no_side(source, [cells[0] for cells in sheet.head[:3]], sheet.header[1:4])


def any_table(
    sheet: Sheet, entries: Entries, expected: Collection[str] = (), keep: Keep = None
) -> Labels:
    """Read a table whose columns must be told apart by what they hold, and say what was done."""
    header, layout = sheet.header, find_layout(sheet, entries.samples_in, expected)
    labels = table(sheet, layout, entries, keep)
    if layout.label:
        sheet.source.warn(f"the labels are taken from {name_some([header[layout.label]])}.")
    elif layout.label is None and sheet.source.options.header is not False:
        sheet.source.warn("the rows have no labels and are numbered.")
    names = [header[at] for at in layout.texts if header[at].lower() not in ("", "confidence")]
    warn_of_columns(sheet.source, [n for n in names if n not in expected], labels, entries)
    return labels


def table(
    sheet: Sheet, layout: Layout, entries: Entries, keep: Keep = None, rows: Iterable[Row] = ()
) -> Labels:
    """Read the sheet's rows, or else the `rows` that are given."""
    source, header, places = sheet.source, sheet.header, layout.numbers
    names = [header[at] for at in places]
    parser = NumberParser(source, names, sheet.delimiter, layout.whole)
    adjacent = places[-1] - places[0] == len(places) - 1
    numbers = itemgetter(slice(places[0], places[-1] + 1)) if adjacent else itemgetter(*places)
    records = (
        (line, label, "\0".join(numbers(cells)), *[cells[at].strip() for at in layout.texts])
        for line, label, cells in _checked_rows(sheet, layout, rows or sheet.rows())
        if keep is None or keep(label)
    )

    def batches() -> Iterator[Batch]:
        while batch := list(islice(records, batch_rows(len(header)))):
            lines, labels, cells, *texts = zip(*batch, strict=True)
            texts_by_place = dict(zip(layout.texts, texts, strict=True))
            frame = pd.DataFrame(texts_by_place, pd.Index(labels, object), dtype=object)
            yield frame, parser.parse(lines, labels, cells)
        parser.finish()

    described, columns = add_batches(source, batches(), names, entries, layout.label is None)
    named: dict[str, int] = {}
    for at in described:
        if any(described[at]) and (not header[at] or named.setdefault(header[at], at) != at):
            some = name_some([next(filter(None, described[at]))])
            source.warn(f"column {at + 1}, with {some}, has no name of its own and is left out.")
    return sheet.typed(described[list(named.values())].set_axis(list(named), axis=1)), columns


def _checked_rows(
    sheet: Sheet, layout: Layout, rows: Iterable[Row]
) -> Iterator[tuple[int, str, list[str]]]:
    """Give each row its label and the header's width. Leave out comments, and notes at the foot."""
    source, width, least = sheet.source, len(sheet.header), layout.numbers[-1] + 1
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
            cells += [""] * (width - len(cells))
            yield line, _label(sheet, layout, line, cells), cells
    if texts := name_some([cells[0].strip() for _, cells in notes]):
        source.warn(f"these last lines have no numbers and are left out: {texts}.")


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


def _long_table(source: InputFile, entries: Entries) -> Labels:
    sample, state, value = names = [str(name) for name in three_columns(source.options.columns)]
    sheet = open_sheet(source, metadata_header, names)
    form = LongForm(names, [name for name in sheet.header if name], source.error)
    parser = NumberParser(source, [value], sheet.delimiter)
    for batch in sheet.frames(is_remark):
        lacking = (batch[sample].values == "") | (batch[state].values == "")
        for line, cells in zip(batch.index[lacking], batch.values[lacking].tolist(), strict=True):
            if not (total := next(filter(is_summary_name, cells), None)):
                raise source.error(
                    f"this row, {name_some(cells)}, lacks its {sample!r} or its {state!r}. Fill it "
                    "in, or take the row out. If this is the last line, the file may be truncated.",
                    line,
                )
            source.warn(f"line {line}, {total!r}, is left out.")
        batch = batch[~lacking]
        values = parser.parse(batch.index, batch[sample].values, batch[value].tolist())
        entries.add(*form.positions(batch), values[:, 0], source.done)
    parser.finish()
    samples, states = map(sheet.typed, form.described())
    _warn_of_misspellings(source, sample, samples.index)
    _warn_of_misspellings(source, state, states.index)
    return samples, states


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
