"""What each column of a table holds, judged from its first rows: labels, numbers or text."""

import re
from collections import Counter
from collections.abc import Callable

from tmi_xr._errors import name_some
from tmi_xr._read.formats.columns import GAPS
from tmi_xr._read.formats.delimited import Sheet, is_comment, is_id_name, is_number, is_remark
from tmi_xr._read.formats.grid import Layout
from tmi_xr._read.formats.totals import is_total_name
from tmi_xr._read.taxonomy import RANKS, is_lineage_name

TAXON_IDS = ("ncbi_tax_id", "clade_taxid")

_NUMERIC = (*TAXON_IDS, "length", "chr", "start", "end")
_DESCRIPTIONS = (*RANKS, "sequence", "seq", "description", "name", "symbol", "gene_name")
_REMARKS = re.compile(r"(?:remark|note|comment)s?", re.IGNORECASE)
_NAMES_LABELS = re.compile(r"id$|sample|otu|gene|tax|word|term|label|name", re.IGNORECASE)
_NAMES_PLACES = re.compile(r"site|plot|station|species|document|subject", re.IGNORECASE)
_DIGITS = re.compile(r"[0-9]+")
# A word or a date. Cells such as -, <5, 12% and 1 200 are counts that are badly written.
_TEXT = re.compile(r"[^\W\d_]|^[0-9]{1,4}([-/.])[0-9]{1,2}\1(?:[0-9]{2}){1,2}\b")

# Takes a column's name and position, and tells whether a format expects text there.
Describes = Callable[[str, int], bool]


def describes_a_state(name: str, at: int) -> bool:
    return is_lineage_name(name) or name.lower() in (*_DESCRIPTIONS, *_NUMERIC)


def is_remark_name(name: str) -> bool:
    return bool(_REMARKS.fullmatch(name))


def is_note(cells: list[str]) -> bool:
    """Tell a line such as 'Source: field notes' from a row that lost its numbers."""
    return len(cells) == 1 and (
        cells[0].count(" ") > 1 or ":" in cells[0] or is_total_name(cells[0])
    )


class FirstRows:
    """The cells below a header, by column, without comments, notes and a row of totals."""

    def __init__(self, sheet: Sheet) -> None:
        pairs = zip(sheet.head, sheet.head_lines, strict=True)
        rows = [cells for cells, line in pairs if not is_remark(line, sheet.delimiter)]
        self.rows = [cells for cells in rows if not is_note(cells)]
        if len(self.rows) > 2 and any(map(is_total_name, self.rows[-1][:2])):
            self.rows.pop()

    def column(self, at: int) -> list[str]:
        return [cells[at] if at < len(cells) else "" for cells in self.rows]

    def filled(self, at: int) -> list[str]:
        return [cell for cell in self.column(at) if cell not in GAPS]

    def holds_text(self, at: int) -> bool:
        cells = (cells[at] for cells in self.rows if at < len(cells) and cells[at] not in GAPS)
        texts = (_TEXT.search(cell) and not _is_float(cell) for cell in cells)
        return bool(next(texts, False)) and all(texts)

    def is_empty(self, at: int) -> bool:
        return not any(at < len(cells) and cells[at] for cells in self.rows)

    def could_label(self, at: int) -> bool:
        cells = self.column(at)
        return all(cells) and len(set(cells)) == len(cells)


def _is_float(cell: str) -> bool:
    return is_number(cell) or cell.lower().lstrip("+-") in ("inf", "infinity")


def find_layout(sheet: Sheet, describes: Describes) -> Layout:
    """Sort a table's columns. `describes` tells where text is expected."""
    source, first = sheet.source, FirstRows(sheet)
    header = _full_header(sheet, first)
    # A spreadsheet writes empty cells. Rows that lack them may be ragged.
    written = max(map(sheet.width_of, sheet.head_lines[:1]), default=0)
    numbers, expected, found = [], [], []
    # The first cell settles most columns, of which there may be a million.
    counts = [*map(str.isdecimal, first.rows[0] if first.rows else ()), *[False] * len(header)]
    for at, name in enumerate(header[1:], 1):
        if _is_expected(header, at, first, describes):
            expected.append(at)
        elif counts[at] and name and not is_remark_name(name):
            numbers.append(at)
        elif _is_leftover(name, at, first, at < written):
            found.append(at)
        elif name:
            numbers.append(at)
        else:
            raise source.error(
                f"column {at + 1} has no label. Name it, or take it out. If another line is the "
                "header, pass its number as header=.",
                sheet.header_line,
            )
    # A column such as Species labels the rows only if the first cannot.
    texts = found if first.could_label(0) else expected + found
    label = _label_column(sheet, header, first, numbers, texts)
    if label != 0:
        if not first.holds_text(0) and not (label and _numbers_rows(header[0], first.column(0))):
            numbers.insert(0, 0)
        elif header[0]:
            found.insert(0, 0)
    if not numbers:
        raise source.error(
            f"there are no columns of numbers, only {name_some(header)}. If this is a taxonomy, "
            "pass it as taxonomy= along with a table. If another line is the header, pass its "
            "number as header=.",
            sheet.header_line,
        )
    return Layout(header, numbers, label, sorted({*expected, *found} - {label}))


def _is_expected(header: list[str], at: int, first: FirstRows, describes: Describes) -> bool:
    name = header[at]
    if name.lower() == "confidence" and is_lineage_name(header[at - 1]):
        return True
    if at < len(header) - 1 and name == "Total" and describes is describes_a_state:
        return True
    if not describes(name, at):
        return False
    cells = first.filled(at)
    return name.lower() in _NUMERIC or not cells or not all(map(is_number, cells))


def _is_leftover(name: str, at: int, first: FirstRows, written: bool) -> bool:
    if is_remark_name(name):
        return not all(map(is_number, first.column(at)))
    return first.holds_text(at) or ((written or not name) and first.is_empty(at))


def _full_header(sheet: Sheet, first: FirstRows) -> list[str]:
    """Return the header with a cell for each column, which may be empty."""
    header = sheet.header
    written = sheet.width_of(sheet.header_text) if sheet.header_text else len(header)
    widths = Counter(len(cells) for cells in sheet.head if not is_comment(cells[0]))
    wider = widths[len(header) + 1] > widths[len(header)]
    unnamed_remarks = written > len(header) and first.holds_text(len(header))
    if wider and header[0] and not is_id_name(header[0]) and not unnamed_remarks:
        # R leaves out the first cell.
        return ["", *header]
    return header + [""] * (written - len(header))


def _label_column(
    sheet: Sheet, header: list[str], first: FirstRows, numbers: list[int], texts: list[int]
) -> int | None:
    """Return the first column, unless it cannot be the labels or another plainly is."""
    source, corner = sheet.source, header[0]
    others = [at for at in texts if header[at] and not is_remark_name(header[at])]
    unique = first.could_label(0)
    if not unique and others and len(numbers) + (not first.holds_text(0)) == 1:
        raise source.error(
            "this looks like a long table, with a line for each sample and state. Pass "
            f"columns=(sample, state, value), with three of {name_some(header, 10)}."
        )
    able = [at for at in others if first.could_label(at)]
    named = [at for at in able if is_id_name(header[at])]
    if not unique or not first.holds_text(0):
        named = named or [at for at in able if _suggests_labels(header[at])]
    if not unique or _numbers_rows(corner, first.column(0)):
        named = named or able
    if len(named) == 1 and not (unique and _suggests_labels(corner)):
        return named[0]
    return 0 if _has_labels(sheet, header, numbers) else None


def _suggests_labels(name: str) -> bool:
    return is_id_name(name) or bool(_NAMES_LABELS.search(name) or _NAMES_PLACES.search(name))


def _numbers_rows(name: str, cells: list[str]) -> bool:
    counting = any(cells == [str(at + start) for at in range(len(cells))] for start in (0, 1))
    return counting and name.lower().strip(".") in ("", "#", "n", "no", "nr", "number", "row")


def _has_labels(sheet: Sheet, header: list[str], numbers: list[int]) -> bool:
    """Refuse a table whose first row or column would be lost to labels that are really data."""
    source, corner, names = sheet.source, header[0], [header[at] for at in numbers]
    labels = [cells[0] for cells in sheet.head]
    if not corner or is_id_name(corner) or not labels or not names:
        return True

    def alike(others: list[str]) -> bool:
        if is_number(corner):
            return all(map(is_number, others[:10]))
        return {_DIGITS.sub("0", other) for other in others[:10]} == {_DIGITS.sub("0", corner)}

    told = source.dialect.header is not None
    numeric_header = not told and all(map(is_number, names))
    if numeric_header and (alike(labels) or len(set(names)) < len(names)):
        raise source.error(
            f"this line, {name_some(sheet.header, 4)}, looks like data and not like a header. "
            f"Pass header=False if it is data, or header={sheet.header_line} if it is the header.",
            sheet.header_line,
        )
    numeric_labels = all(map(is_number, labels))
    if numeric_labels and (alike(names) or len(set(labels)) < len(labels)):
        if told and not _suggests_labels(corner):
            return False
        raise source.error(
            f"the first column, {name_some([corner])}, looks like data or holds repeated labels "
            f"({name_some(labels)}). If it is data, pass header={sheet.header_line}, and the rows "
            "are numbered. For a long table, pass columns=(sample, state, value).",
            sheet.header_line,
        )
    if _NAMES_LABELS.search(corner):
        return True
    if numeric_header and not _ascending(names):
        source.warn(
            f"the first line, {name_some([corner])}, holds numbers and is taken for labels. Pass "
            f"header=False if it is data, or header={sheet.header_line} if not."
        )
    elif numeric_labels and not _ascending(labels):
        source.warn(
            f"the first column, {name_some([corner])}, holds numbers and is taken for labels. "
            "If it is data, put labels before it; if not, write 'id' in its first cell."
        )
    return True


def _ascending(numbers: list[str]) -> bool:
    values = [float(number.replace(",", ".")) for number in numbers]
    return values == sorted(values)
