"""Dense tables in delimited text: plain ones, and those of BIOM and QIIME 2's barplot."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from operator import itemgetter

import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.delimited import Sheet, is_remark, open_sheet, trimmed
from tmi_xr._read.formats.headers import Row, is_id_name
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.layout import (
    Layout,
    describes_states,
    find_layout,
    first_columns,
    is_note,
)
from tmi_xr._read.formats.numbers import NumberParser, is_number
from tmi_xr._read.formats.signatures import lineage_count
from tmi_xr._read.formats.stream import Labels, Options, Stream, batch_rows, numbered, transposed
from tmi_xr._read.formats.totals import dense_table, is_summary_name
from tmi_xr._schema.gaps import is_gap


def read_csv(source: InputFile, options: Options) -> Stream:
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


def read_biom_tsv(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source)
    # `biom convert --header-key` puts any one kind of metadata last.
    header = trimmed(sheet.header)
    cells = [cell for cell in first_columns(sheet)[len(header) - 1] if not is_gap(cell)]
    is_text = len(header) > 2 and len(sheet.head) > 1 and cells and not any(map(is_number, cells))
    return any_table(
        sheet, "columns", header[-1:] if is_text and not is_id_name(header[-1]) else ()
    )


def read_barplot(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source)
    header, stop = sheet.header, 1 + lineage_count(sheet.header)
    if stop == 1:
        raise source.error(
            "expected the samples' ids and then lineages, such as 'd__Bacteria;p__Bacillota', not "
            f"{name_some(header, 3)}. For another table, pass format='csv' and samples=.",
            sheet.header_line,
        )
    labels = yield from table(sheet, Layout(range(1, stop), 0, range(stop, len(header))), "rows")
    # With samples=, the file may be a plain table. A bare name may be that of a kingdom.
    in_doubt = options.samples or not any(mark in header[1] for mark in (";", "__"))
    if in_doubt and len(numeric := labels.samples.select_dtypes("number").columns):
        source.warn(
            "as in a QIIME 2 barplot, the columns after the lineages are metadata: "
            f"{name_some(numeric)}. If they are data, pass format='csv'."
        )
    return labels._replace(states=labels.states.assign(taxonomy=labels.states.index))


def any_table(
    sheet: Sheet,
    samples: str,
    expected: Collection[str] = (),
    keep: Callable[[str], bool] | None = None,
) -> Stream:
    """Stream a table whose columns must be told apart by what they hold, and say what was done."""
    header, layout = sheet.header, find_layout(sheet, samples, expected)
    labels = yield from table(sheet, layout, samples, keep)
    rows, columns = labels if samples == "rows" else labels[::-1]
    names = [header[at] for at in layout.texts if header[at].lower() not in ("", "confidence")]
    names = [
        n for n in names if n not in expected and (samples == "rows" or not describes_states(n))
    ]
    told = []
    if layout.label:
        told.append(f"the labels are taken from {name_some([header[layout.label]])}")
    elif layout.label is None and sheet.source.dialect.header is not False:
        told.append("the rows have no labels and are numbered")
    if texts := [name for name in names if name in rows]:
        told.append(f"these columns are left out of the table, as coords: {name_some(texts)}")
    if empty := [name for name in names if name not in rows]:
        told.append(f"these columns are empty and are left out: {name_some(empty)}")
    if told:
        sheet.source.warn(f"{'; '.join(told)}. The data are in {name_some(columns.index)}.")
    return labels


def table(
    sheet: Sheet,
    layout: Layout,
    samples: str,
    keep: Callable[[str], bool] | None = None,
    rows: Iterable[Row] | None = None,
) -> Stream:
    """Stream the sheet's rows, or these of them. `keep` chooses among them by their labels."""
    stream = _by_row(sheet, layout, samples, keep, sheet.rows() if rows is None else rows)
    return stream if samples == "rows" else transposed(stream)


def _by_row(
    sheet: Sheet,
    layout: Layout,
    samples: str,
    keep: Callable[[str], bool] | None,
    rows: Iterable[Row],
) -> Stream:
    source, header, places = sheet.source, sheet.header, layout.numbers
    names = [header[at] for at in places]
    # Semicolons are the delimiter in the countries where a point sets off thousands.
    parser = NumberParser(source, names, doubt_points=layout.whole or sheet.delimiter == ";")
    adjacent = places[-1] - places[0] == len(places) - 1
    numbers = itemgetter(slice(places[0], places[-1] + 1)) if adjacent else itemgetter(*places)

    def records() -> Iterator[tuple[int | str, ...]]:
        for line, cells in _full_rows(sheet, rows, places[-1] + 1):
            label = _label(sheet, layout, line, cells)
            if keep is None or keep(label):
                texts = [cells[at].strip() for at in layout.texts]
                yield line, label, "\0".join(numbers(cells)), *texts

    def batches() -> Iterator[tuple[pd.DataFrame, Array]]:
        remaining = records()
        while batch := list(islice(remaining, batch_rows(len(header)))):
            lines, labels, cells, *texts = zip(*batch, strict=True)
            texts_by_place = dict(zip(layout.texts, texts, strict=True))
            frame = pd.DataFrame(texts_by_place, pd.Index(labels, object), dtype=object)
            yield frame, parser.parse(lines, labels, cells)
        parser.finish()

    described, columns = yield from dense_table(source, batches(), names, samples)
    named: dict[str, int] = {}
    for at in described:
        if any(described[at]) and (not header[at] or named.setdefault(header[at], at) != at):
            some = name_some([next(filter(None, described[at]))])
            source.warn(f"column {at + 1}, with {some}, has no name of its own and is left out.")
    described = sheet.typed(described[list(named.values())].set_axis(list(named), axis=1))
    if layout.label is None:
        described = described.set_axis(numbered(len(described), 1).index)
    return Labels(described, columns)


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
