"""Dense tables in delimited text: the rows that all share, and CSV, TSV and BIOM's TSV."""

import re
from collections.abc import Callable, Iterator

from tmi_xr._errors import name_some
from tmi_xr._read.formats.columns import typed_column
from tmi_xr._read.formats.delimited import Sheet, is_id_name, is_number, open_sheet, split_cells
from tmi_xr._read.formats.grid import Grid, Layout, Row
from tmi_xr._read.formats.headers import table_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.layout import (
    Describes,
    FirstRows,
    describes_a_state,
    find_layout,
    is_note,
    is_remark_name,
)
from tmi_xr._read.formats.stream import Labels, Options, Stream, labelled, numbered, transposed
from tmi_xr._read.formats.totals import is_total_name, without_totals
from tmi_xr._read.taxonomy import is_lineage_name

_UNASSIGNED = re.compile(
    r"__(?:no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)"
)

Keep = Callable[[Row], bool]


def read_csv(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source, table_header)
    if options.samples is None:
        if sheet.head and not any(is_number(cell) for cells in sheet.head for cell in cells):
            raise source.error(
                "its first rows hold no numbers. For one document a line, pass format='texts'; "
                "for a table, pass delimiter= and samples=. Metadata goes along with a table."
            )
        raise no_side(source, [cells[0] for cells in sheet.head[:3]], sheet.header[1:4])
    if options.samples == "rows":
        return any_table(sheet, describes=lambda name, at: False)
    return transposed(any_table(sheet, describes_a_state))


def no_side(source: InputFile, rows: list[str], columns: list[str]) -> Exception:
    return source.error(
        "the table does not say which side holds the samples. Pass samples='rows' if they are "
        f"{name_some(rows)}..., or samples='columns' if they are {name_some(columns)}... For a "
        "long table, with a line for each count, pass columns=(sample, state, value)."
    )


def read_biom_tsv(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source, table_header)

    # `biom convert --header-key` puts any one kind of metadata last.
    def describes(name: str, at: int) -> bool:
        if at == len(sheet.header) - 1 > 1 and len(sheet.head) > 1 and not is_id_name(name):
            cells = FirstRows(sheet).filled(at)
            if cells and not any(map(is_number, cells)):
                return True
        return describes_a_state(name, at)

    return transposed(any_table(sheet, describes))


def any_table(sheet: Sheet, describes: Describes, keep: Keep | None = None) -> Stream:
    """Stream a table whose columns must be told apart by what they hold, and say what was done."""
    source, layout = sheet.source, find_layout(sheet, describes)
    header = layout.header
    leftovers = [at for at in layout.texts if not describes(header[at], at)]
    leftovers = [at for at in leftovers if header[at].lower() != "confidence"]
    # Text in the first rows was all the evidence for these.
    guessed = [at for at in leftovers if at and not is_remark_name(header[at])]
    guessed = [at for at in guessed if not is_total_name(header[at])]
    labels = yield from table(sheet, layout, keep, guessed)
    names = [header[at] for at in leftovers if header[at]]
    told = []
    if layout.label:
        told.append(f"the labels are taken from {name_some([header[layout.label]])}")
    elif layout.label is None and sheet.header_text:
        told.append("the rows have no labels and are numbered")
    if texts := [name for name in names if name in labels.samples]:
        told.append(f"these columns are left out of the table, as coords: {name_some(texts)}")
    if empty := [name for name in names if name not in labels.samples]:
        told.append(f"these columns are empty and are left out: {name_some(empty)}")
    if told:
        source.warn(f"{'; '.join(told)}. The data are in {name_some(labels.states.index)}.")
    return labels


def table(
    sheet: Sheet, layout: Layout, keep: Keep | None = None, guessed: list[int] | None = None
) -> Stream:
    """Stream a table, taking its rows for samples. A number in a `guessed` column is an error."""
    source, grid = sheet.source, Grid(sheet, layout)
    labels: list[str] = []
    unassigned: list[str] = []
    texts = _Texts(source, layout, grid.others, guessed or [])

    def rows() -> Iterator[Row]:
        for number, line in _without_notes(sheet):
            row = grid.split(number, line)
            if not row.label and layout.label is not None:
                row = row._replace(label=next(filter(is_total_name, row.others), ""))
                if not row.label:
                    raise source.error(
                        "this row has no label. Give it one, or take it out. If line "
                        f"{sheet.header_line} is not the header, name that line with header=.",
                        number,
                    )
            if _UNASSIGNED.fullmatch(row.label):
                unassigned.append(row.label)
            elif keep is None or keep(row):
                labels.append(row.label)
                if layout.texts:
                    texts.add(row)
                yield row

    height, width = yield from without_totals(source, grid.blocks(rows()), labels, grid.names)
    if unassigned:
        source.warn(f"these rows are of no gene and are left out: {name_some(unassigned)}.")
    frame = labelled(labels[:height], texts.columns(height, sheet.delimiter))
    if layout.label is None:
        frame = frame.set_axis(numbered(height, 1).index)
    return Labels(frame, labelled(grid.names[:width]))


def _without_notes(sheet: Sheet) -> Iterator[tuple[int, str]]:
    """Leave out the notes at the foot. One that has rows below it is passed on, as a broken row."""
    source, delimiter = sheet.source, sheet.delimiter
    notes: list[tuple[int, str]] = []
    for number, line in sheet.rows():
        plain = line[-1].isdigit() and delimiter in line
        lone = not plain and _may_be_one_cell(line, delimiter)
        if lone and is_note(split_cells(source, number, line, delimiter)):
            notes.append((number, line))
            continue
        if notes:
            yield from notes
            notes.clear()
        yield number, line
    if notes:
        texts = [line.strip(f'{delimiter} "') for _, line in notes]
        source.warn(f"these last lines have no numbers and are left out: {name_some(texts)}.")


def _may_be_one_cell(line: str, delimiter: str) -> bool:
    line = line.rstrip(f'{delimiter} "')
    return delimiter not in line or (line.count('"') == 1 and line.lstrip().startswith('"'))


class _Texts:
    """Gathers the cells that describe the rows."""

    def __init__(
        self, source: InputFile, layout: Layout, others: list[int], guessed: list[int]
    ) -> None:
        self._source, self._header = source, layout.header
        self._places = {at: others.index(at) for at in layout.texts}
        self._cells: dict[int, list[str]] = {at: [] for at in layout.texts}
        self._no_numbers = [
            at for at in layout.texts if at in guessed or is_lineage_name(layout.header[at])
        ]

    def add(self, row: Row) -> None:
        for at, place in self._places.items():
            self._cells[at].append(row.others[place])
        for at in self._no_numbers:
            if is_number(cell := self._cells[at][-1]) and not is_total_name(row.label):
                name = self._header[at]
                raise self._source.error(
                    f"{name_some([row.label])} has the number {cell} in column "
                    f"{name_some([name or at + 1])}, which holds none above, so it has a cell too "
                    "many. If the column is data, give it a name, and a number in every row.",
                    row.line,
                )

    def columns(self, height: int, delimiter: str) -> dict[str, object]:
        columns: dict[str, object] = {}
        for at, cells in self._cells.items():
            name, cells = self._header[at], cells[:height]
            if not any(cells):
                continue
            if name and name not in columns:
                decimal = self._source.dialect.decimal
                columns[name] = typed_column(cells, decimal, commas=delimiter != ",")
            else:
                self._source.warn(
                    f"column {at + 1}, with {name_some([next(filter(None, cells))])}, has no name "
                    "of its own and is left out."
                )
        return columns
