"""What each column of a table holds, judged from its first rows: labels, numbers or text."""

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from tmi_xr._errors import name_some
from tmi_xr._read.formats import dense
from tmi_xr._read.formats.delimited import Sheet, is_remark, trimmed
from tmi_xr._read.formats.headers import is_id_name
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.workbook import Worksheet
from tmi_xr._schema.coords import is_gap
from tmi_xr._schema.taxonomy import is_lineage_name

_OR_HEADER = "If another line is the header, pass its number as header=."
_REMARKS = re.compile(r"(?:remark|note|comment)s?", re.IGNORECASE)
_NAMES_LABELS = re.compile(r"id$|sample|otu|gene|tax|word|term|label|name", re.IGNORECASE)
_NAMES_PLACES = re.compile(r"site|plot|station|species|document|subject", re.IGNORECASE)
# A word or a date. Cells such as -, <5, 12%, inf and 1 200 are counts that are badly written.
_TEXT = re.compile(
    r"^(?![+-]?inf(?:inity)?$).*[^\W\d_]|^\d{1,4}([-/.])\d{1,2}\1(?:\d\d){1,2}\b", re.I | re.S
)


class Layout(NamedTuple):
    """Positions of columns. Without a `label`, rows are numbered. Other columns are ignored."""

    numbers: Sequence[int]
    label: int | None = 0
    texts: Sequence[int] = ()
    no_numbers: Sequence[int] = ()  # texts in which a number shows that a row's cells have slipped
    whole: bool = False  # whether some numbers are counts, beside which 1.200 may be one too


def suggests_labels(name: str) -> bool:
    return is_id_name(name) or bool(_NAMES_LABELS.search(name) or _NAMES_PLACES.search(name))


def is_note(cells: list[str]) -> bool:
    """Tell a line such as 'Source: field notes' from a row that lost its numbers."""
    text = cells[0].strip()
    return len(trimmed(cells)) == 1 and (
        text.count(" ") > 1 or ":" in text or dense.is_summary_name(text)
    )


def first_columns(sheet: Sheet) -> list[Sequence[str]]:
    """Return the first cells of each column, without comments, notes and a row of totals."""
    width = len(sheet.header)
    rows = [cells for cells in sheet.head if not is_remark(cells) and not is_note(cells)]
    if len(rows) > 2 and any(map(dense.is_summary_name, rows[-1][:2])):
        rows.pop()
    return [*zip(*((cells + [""] * width)[:width] for cells in rows), strict=True)] or [()] * width


def holds_text(cells: Sequence[str]) -> bool:
    texts = (
        _TEXT.search(c) and not is_number(c) for c in cells if not is_gap(c, among_numbers=True)
    )
    return bool(next(texts, False)) and all(texts)


def find_layout(sheet: Sheet, samples: str, expected: Collection[str] = ()) -> Layout:
    """Sort a table's columns. Those named in `expected` describe the rows, whatever they hold."""
    header, columns, of_states = sheet.header, first_columns(sheet), samples == "columns"
    described = {*expected, *(dense.not_samples(header[1:], columns[0]) if of_states else ())}
    kinds = {
        at: "described" if header[at] in described else _kind(sheet, at, columns[at], of_states)
        for at in range(1, len(header))
    }
    numbers = [at for at, kind in kinds.items() if kind == "numbers"]
    # A column such as Species labels the rows only if the first cannot.
    able = ("text",) if _can_label(columns[0]) else ("text", "annotation")
    choices = [at for at, kind in kinds.items() if kind in able and header[at]]
    label = _label_column(sheet, columns, numbers, choices)
    texts = [at for at, kind in kinds.items() if kind != "numbers" and at != label]
    if label != 0:  # the first column is then one like any other
        is_text = holds_text(columns[0]) or (label and _counts_rows(header[0], columns[0]))
        if not is_text and not (of_states and header[0] in dense.not_samples(header, ())):
            numbers.insert(0, 0)
        elif header[0]:
            texts.insert(0, 0)
    if not numbers:
        raise sheet.error(
            f"there are no columns of numbers, only {name_some(header)}. If this is a taxonomy, "
            f"pass it as taxonomy= along with a table. {_OR_HEADER}"
        )
    strict = [at for at in texts if kinds.get(at) == "text" or is_lineage_name(header[at])]
    # A spreadsheet that saves with tabs may be one in which a point sets off thousands.
    whole = sheet.delimiter == "\t" and not isinstance(sheet.source, Worksheet)
    whole = whole and any(cell.lstrip("0").isdecimal() for at in numbers for cell in columns[at])
    return Layout(numbers, label, texts, strict, whole)


def _kind(
    sheet: Sheet, at: int, cells: Sequence[str], of_states: bool
) -> Literal["numbers", "text", "remarks", "annotation"]:
    """Judge a column by its name and its first cells. An annotation is a rank or the like."""
    name = sheet.header[at]
    if name.lower() == "confidence" and is_lineage_name(sheet.header[at - 1]):
        return "annotation"
    # A column of numbers called "class" or "name" is a sample.
    if of_states and dense.describes_states(name):
        filled = [cell for cell in cells if not is_gap(cell)]
        if name.lower() in dense.TAXON_IDS or not filled or not all(map(is_number, filled)):
            return "annotation"
    if _REMARKS.fullmatch(name):
        return "numbers" if all(map(is_number, cells)) else "remarks"
    # A spreadsheet writes empty cells. Rows that lack them may be ragged.
    written = bool(sheet.head) and at < len(sheet.head[0])
    if holds_text(cells) if any(cells) else written or not name:
        return "text"
    if not name:
        raise sheet.error(f"column {at + 1} has no label. Name it, or take it out. {_OR_HEADER}")
    return "numbers"


def _can_label(cells: Sequence[str]) -> bool:
    return all(cells) and len(set(cells)) == len(cells)


def _counts_rows(name: str, cells: Sequence[str]) -> bool:
    counting = any([*cells] == [str(at + start) for at in range(len(cells))] for start in (0, 1))
    return counting and name.lower().strip(".") in ("", "#", "n", "no", "nr", "number", "row")


def _label_column(
    sheet: Sheet, columns: list[Sequence[str]], numbers: list[int], texts: list[int]
) -> int | None:
    """Return the first column, unless it cannot be the labels or one of `texts` plainly is."""
    header, first = sheet.header, columns[0]
    unique, is_text = _can_label(first), holds_text(first)
    one_value = not unique and texts and len(numbers) + (not is_text) == 1
    # A gene's name may come twice, but most labels do not.
    mostly_repeats = len(header) == 3 and is_text and 2 <= len(first) / 2 >= len(set(first))
    if (mostly_repeats and not texts) or (one_value and len(set(first)) < 0.9 * len(first)):
        raise dense.long_table_error(sheet.source, header)
    able = [at for at in texts if _can_label(columns[at])]
    named = [at for at in able if is_id_name(header[at])]
    if not unique or not is_text:
        named = named or [at for at in able if suggests_labels(header[at])]
    if not unique or _counts_rows(header[0], first):
        named = named or able
    if len(named) == 1 and not (unique and suggests_labels(header[0])):
        return named[0]
    return 0 if _has_labels(sheet, first, [header[at] for at in numbers]) else None


def _has_labels(sheet: Sheet, labels: Sequence[str], names: list[str]) -> bool:
    """Refuse a table whose first row or column would be lost to labels that are really data."""
    source, corner, line = sheet.source, sheet.header[0], sheet.header_line
    if not corner or is_id_name(corner) or not labels or not names:
        return True

    def like_corner(others: Sequence[str]) -> bool:
        if is_number(corner):
            return all(map(is_number, others[:10]))
        return len({re.sub("[0-9]+", "0", cell) for cell in [corner, *others[:10]]}) == 1

    told = source.options.header is not None
    numeric_header = not told and all(map(is_number, names))
    if numeric_header and (like_corner(labels) or not _can_label(names)):
        raise sheet.error(
            f"this line, {name_some(sheet.header, 4)}, looks like data and not like a header. "
            f"Pass header=False if it is data, or header={line} if it is the header."
        )
    numeric_labels = all(map(is_number, labels))
    if numeric_labels and (like_corner(names) or not _can_label(labels)):
        if told and not suggests_labels(corner):
            return False
        raise sheet.error(
            f"the first column, {name_some([corner])}, looks like data or holds repeated labels "
            f"({name_some(labels)}). If it is data, pass header={line}, and the rows are numbered. "
            "For a long table, pass columns=(sample, state, value)."
        )
    if _NAMES_LABELS.search(corner):
        return True
    if numeric_header and not _ascending(names):
        source.warn(
            f"the first line, {name_some([corner])}, holds numbers and is taken for labels. Pass "
            f"header=False if it is data, or header={line} if not."
        )
    elif numeric_labels and not _ascending(labels):
        source.warn(
            f"the first column, {name_some([corner])}, holds numbers and is taken for labels. "
            "If it is data, put labels before it; if not, write 'id' in its first cell."
        )
    return True


def _ascending(numbers: Sequence[str]) -> bool:
    values = [float(number.replace(",", ".")) for number in numbers]
    return values == sorted(values)
