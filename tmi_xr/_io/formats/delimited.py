"""Finding the delimiter and the header in text as people save it."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from tmi_xr._errors import name_some
from tmi_xr._io.formats.columns import NUMBER
from tmi_xr._io.formats.source import Source

_HEAD_LINES = 100
_HEAD_CHARACTERS = 2**20
_BLANK = re.compile(r'[\s,;|"]*')
_QUOTED = re.compile(r'"[^"]*"')
_ID_NAME = re.compile(
    r"#?\s*(?:(?:sample|otu|asv|feature|gene|cell|doc|document|observation)[ _.-]?(?:id|name)?s?"
    r"|id|name|index|_index|row[._ ]?names?)",
    re.IGNORECASE,
)


class Sheet(NamedTuple):
    """`head` holds the cells of the first rows, and `rest` every line after the header."""

    delimiter: str
    header: list[str]
    header_line: int
    comments: list[str]
    head: list[list[str]]
    rest: Iterator[tuple[int, str]]


def is_blank(line: str) -> bool:
    return bool(_BLANK.fullmatch(line))


def is_id_name(cell: str) -> bool:
    return bool(_ID_NAME.fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.replace(",", ".")))


def split_cells(source: Source, number: int, line: str, delimiter: str) -> list[str]:
    """Split a line, and drop the padding of its cells and the empty cells at its end."""
    if '"' not in line:
        cells = line.split(None if delimiter == " " else delimiter)
    else:
        try:
            cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise source.error(f"{error}. Look for a quote that is not closed.", number) from error
    return trimmed(cells)


def trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def open_sheet(source: Source, pick_header: Callable[[Source, "Rows"], int]) -> Sheet:
    """Read the first lines, and let `pick_header` say which of them is the header."""
    lines, seen, top, size = source.lines(), [], [], 0
    uncommented = 0
    for number, line in lines:
        if is_blank(line):
            # Inside a quoted cell, even a blank line is part of the text.
            if top and '"' in top[-1][1] and len(seen) < 100 * _HEAD_LINES:
                seen.append((number, line))
            continue
        seen.append((number, line))
        top.append((number, line))
        uncommented += not _is_comment(line)
        size += len(line)
        enough = uncommented >= _HEAD_LINES or (size > _HEAD_CHARACTERS and uncommented >= 8)
        if enough or len(top) >= 100 * _HEAD_LINES:
            break
    if not top:
        raise source.error("the file is empty.")
    delimiter = _delimiter([line for _, line in top])
    rows = [(number, split_cells(source, number, line, delimiter)) for number, line in top]
    rows = [(number, cells) for number, cells in rows if cells]
    at = pick_header(source, rows)
    header_line, header = rows[at]
    return Sheet(
        delimiter,
        header,
        header_line,
        [line for number, line in top if number < header_line],
        [cells for _, cells in rows[at + 1 :]],
        chain((item for item in seen if item[0] > header_line), lines),
    )


Rows = list[tuple[int, list[str]]]


def _is_comment(line: str) -> bool:
    return line.lstrip(' "').startswith("#")


def _delimiter(lines: list[str]) -> str:
    """Return the delimiter that gives the most lines one width."""
    lines = [line for line in lines if not _is_comment(line)] or lines
    bare = [_QUOTED.sub("x", line) if '"' in line else line for line in lines]

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in bare)
        # R leaves out the first cell of the header.
        return max(
            (n + (0 < c - 1) * min(1, counts[c - 1]) for c, n in counts.items() if c), default=0
        )

    if 2 * sum("\t" in line.strip() for line in bare) >= len(bare):
        return "\t"
    best = max("\t;,|", key=agreement)
    if 2 * agreement(best) < len(bare) <= 2 * sum(" " in line.strip() for line in bare):
        return " "
    return best


def _usual_width(rows: Rows) -> int:
    """Return the commonest width, preferring the later rows, which are no titles."""
    plain = [cells for _, cells in rows if not _is_comment(cells[0])] or [c for _, c in rows]
    widths = Counter(len(cells) for cells in reversed(plain) if len(cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _all_numbers(cells: list[str]) -> bool:
    return all(map(is_number, cells[1:]))


def table_header(source: Source, rows: Rows) -> int:
    """Find the header of a table of numbers, below any titles and comments."""
    for at, (_, cells) in enumerate(rows):
        if _names_the_format(cells):
            return at
        if len(cells) > 2 and is_number(cells[1]) and is_number(cells[2]):
            break
    width = _usual_width(rows)
    if width < 2:
        raise source.error(
            f"found no table: {name_some(rows[0][1][:1])} is not followed by columns that tabs, "
            "commas or semicolons separate. If it is in another format, pass format=.",
            rows[0][0],
        )
    wide = [
        at
        for at, (_, cells) in enumerate(rows)
        if len(cells) >= max(2, width - 1) and not _is_comment(cells[0])
    ]
    if not wide:
        return next(at for at, (_, cells) in enumerate(rows) if len(cells) == width)
    at = wide[0]
    # In a narrow table a title can be as wide as the header, which is then the last line of text.
    while at + 1 in wide and len(rows[at][1]) < len(rows[at + 1][1]) and _is_text(rows[at + 1][1]):
        at += 1
    if at and _all_numbers(rows[at][1]) and len(rows[at][1]) >= width:
        return _header_or_row(source, rows, at, width)
    return at


def _is_text(cells: list[str]) -> bool:
    return (not cells[0] or is_id_name(cells[0])) and not any(map(is_number, cells[1:]))


def _names_the_format(cells: list[str]) -> bool:
    if [cell.lower() for cell in cells[:2]] == ["label", "group"]:
        return True
    first = cells[0].lower()
    return len(cells) > 1 and first in ("#otu id", "#otuid", "clade_name", "#clade_name")


def _header_or_row(source: Source, rows: Rows, at: int, width: int) -> int:
    """Decide whether a line of numbers is the header, or the first row under the line above."""
    (_, cells), (number, above) = rows[at], rows[at - 1]
    if not cells[0] or is_id_name(cells[0]):
        return at
    if _is_comment(above[0]):
        if len(above) < width:
            return at
        if not above[0].startswith("# ") or is_id_name(above[0]):
            return at - 1
    elif len(above) == 1 and width == 2:
        return at - 1
    elif len(above) == 1:
        return at
    raise source.error(
        f"cannot tell whether this line, with {len(above):,} cells above rows of {width:,}, is the "
        "header or a remark. Give the header a cell for every column, and take out other lines.",
        number,
    )


def metadata_header(source: Source, rows: Rows) -> int:
    """Find the header of metadata, whose rows may stop short."""
    width = _usual_width(rows)
    for at, (_, cells) in enumerate(rows):
        if is_id_name(cells[0]) and (len(cells) > 1 or width == 1):
            return at
        below = rows[at + 1][1] if at + 1 < len(rows) else []
        filled = sum(map(bool, cells)) + (not cells[0])
        title = filled < min(2, width) or (len(cells) < width and _is_text(below or ["title"]))
        if not _is_comment(cells[0]) and not title and len(cells) >= width - 1:
            named = not cells[0] or not at
            above = [] if named else rows[at - 1][1]
            commented = above and _is_comment(above[0]) and not above[0].startswith("# ")
            return at - 1 if commented and len(above) >= len(cells) else at
    return 0
