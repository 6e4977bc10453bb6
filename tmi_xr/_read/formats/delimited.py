"""Delimited text as people save it: its delimiter, its cells and its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, dropwhile
from typing import NamedTuple

from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import NUMBER

_HEAD_LINES = 100
_HEAD_CHARACTERS = 2**20
_BLANK = re.compile(r'[\s,;|"]*')
_PLAIN_TAB = re.compile(r"[^,;\t]\t++(?![,;])")
_QUOTED = re.compile(r'"[^"]*"')
_ID_NAME = re.compile(
    r"#?\s*(?:(?:sample|otu|asv|feature|gene|cell|doc|document|observation)[ _.-]?(?:id|name)?s?"
    r"|id|name|index|_index|row[._ ]?names?)",
    re.IGNORECASE,
)


# The first lines that hold anything: the number and the cells of each.
Head = list[tuple[int, list[str]]]
Lines = Iterator[tuple[int, str]]


class Sheet(NamedTuple):
    """`head` holds the cells of the first rows, and `rest` every line after the header.

    `header_text` is the header's own line. Without a header, the columns are numbered.
    """

    source: InputFile
    delimiter: str
    header: list[str]
    header_line: int
    header_text: str
    comments: list[str]
    head: list[list[str]]
    head_lines: list[str]
    rest: Lines

    def width_of(self, line: str) -> int:
        """Count a line's cells, with the empty ones at its end."""
        return len(raw_cells(self.source, 0, line, self.delimiter))

    def headless(self) -> "Sheet":
        """Return the sheet with its header as the first row, under numbers."""
        if not self.header_text:
            return self
        head = [self.header, *self.head]
        return self._replace(
            header=[str(at + 1) for at in range(usual_width(head))],
            header_text="",
            head=head,
            head_lines=[self.header_text, *self.head_lines],
            rest=chain([(self.header_line, self.header_text)], self.rest),
        )

    def rows(self) -> Lines:
        """Yield the lines after the header that are neither blank nor remarks."""
        for number, line in self.rest:
            if not is_blank(line) and not is_remark(line, self.delimiter):
                yield number, line


def is_blank(line: str) -> bool:
    return bool(_BLANK.fullmatch(line))


def is_id_name(cell: str) -> bool:
    return bool(_ID_NAME.fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.replace(",", ".")))


def raw_cells(source: InputFile, number: int, line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(None if delimiter == " " else delimiter)
    try:
        return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise source.error(f"{error}. Look for a quote that is not closed.", number) from error


def split_cells(source: InputFile, number: int, line: str, delimiter: str) -> list[str]:
    """Split a line, and drop the padding of its cells and the empty cells at its end."""
    return trimmed(raw_cells(source, number, line, delimiter))


def trimmed(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def usual_width(rows: list[list[str]]) -> int:
    """Return the commonest width, preferring the later rows, which are no titles."""
    plain = [cells for cells in rows if not is_comment(cells[0])] or rows
    widths = Counter(len(cells) for cells in reversed(plain) if len(cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def open_sheet(source: InputFile, pick_header: Callable[[InputFile, Head], int]) -> Sheet:
    """Read the first lines, and let `pick_header` say which is the header, unless the user has."""
    given = source.dialect.header
    top, lines = _first_lines(dropwhile(lambda item: item[0] < (given or 0), source.lines()))
    if given and (not top or top[0][0] != given):
        raise source.error(
            f"this line is empty, so {source.dialect.advice('header', given)} cannot be right. "
            "Lines count from 1, with the empty ones.",
            given,
        )
    if not top:
        raise source.error("the file is empty.")
    delimiter = source.dialect.delimiter or _delimiter([line for _, line in top])
    rows = _split(source, top, delimiter)
    if margin := _margin(rows):
        empty = re.compile(rf'\A(?: *(?:"")? *{re.escape(delimiter)}){{1,{margin}}}')
        rows = _split(source, [(number, empty.sub("", line)) for number, line in top], delimiter)
        lines = ((number, empty.sub("", line)) for number, line in lines)
    if not rows:
        raise source.error("the file has only empty cells.")
    if given is None:
        start = rows[pick_header(source, rows)][0]
    else:
        start = given or next((n for n, cells in rows if not is_comment(cells[0])), rows[0][0])
    records = _whole_records(source, dropwhile(lambda item: item[0] < start, lines), delimiter)
    _, text = next(records)
    below, rest = _first_lines(records)
    # Most records are the lines that were split above.
    known = {} if margin else dict(rows)
    head = [
        (line, ("\n" not in line and known.get(n)) or split_cells(source, n, line, delimiter))
        for n, line in [(start, text), *below]
    ]
    (_, header), head = head[0], [(line, cells) for line, cells in head[1:] if cells]
    sheet = Sheet(
        source,
        delimiter,
        header or [""],
        start,
        text,
        [line for number, line in top if number < start],
        [cells for _, cells in head],
        [line for line, _ in head],
        rest,
    )
    return sheet.headless() if given is False else sheet


def _first_lines(lines: Lines) -> tuple[list[tuple[int, str]], Lines]:
    """Return the first lines that hold anything, and all of the lines again."""
    seen: list[tuple[int, str]] = []
    top: list[tuple[int, str]] = []
    size = uncommented = 0
    for number, line in lines:
        if is_blank(line):
            # Inside a quoted cell, even a blank line is part of the text.
            if top and '"' in top[-1][1] and len(seen) < 100 * _HEAD_LINES:
                seen.append((number, line))
            continue
        seen.append((number, line))
        top.append((number, line))
        uncommented += not is_comment(line)
        size += len(line)
        enough = uncommented >= _HEAD_LINES or (size > _HEAD_CHARACTERS and uncommented >= 8)
        if enough or len(top) >= 100 * _HEAD_LINES:
            break
    return top, chain(seen, lines)


def _split(source: InputFile, lines: list[tuple[int, str]], delimiter: str) -> Head:
    rows = ((number, split_cells(source, number, line, delimiter)) for number, line in lines)
    return [(number, cells) for number, cells in rows if cells]


def _margin(rows: Head) -> int:
    """Count the empty columns at the left of a table. A title may stand in them."""
    filled = [cells for _, cells in rows if len(cells) > 1 and not is_comment(cells[0])]
    starts = [next(at for at, cell in enumerate(cells) if cell) for cells in filled]
    return min(starts) if len(starts) > 1 else 0


def _whole_records(source: InputFile, lines: Lines, delimiter: str) -> Lines:
    """Join the lines that a quoted cell runs over."""

    # The reader asks for another line only while a quoted cell is open.
    def offered(parts: list[str]) -> Iterator[str]:
        yield parts[0].strip(" ") + "\n"
        for _, more in lines:
            parts.append(more)
            yield more + "\n"
        raise csv.Error("the file ends inside a quoted cell")

    for number, line in lines:
        if '"' in line and line.count('"') % 2 and not is_comment(line):
            parts = [line]
            try:
                next(csv.reader(offered(parts), delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                message = f"{error}. Look for a quote that is never closed."
                raise source.error(message, number) from error
            line = "\n".join(parts)
        yield number, line


def is_comment(line: str) -> bool:
    return line.lstrip(' "').startswith("#")


def is_remark(line: str, delimiter: str) -> bool:
    """Tell a comment from a row whose label, such as a hashtag, starts with #."""
    if "#" not in line or not is_comment(line):
        return False
    cells = [cell.strip(' "') for cell in line.split(delimiter)]
    return cells[0].startswith("# ") or not any(map(is_number, cells[1:]))


def _delimiter(lines: list[str]) -> str:
    """Return the delimiter that gives the most lines one width."""
    lines = [line for line in lines if not is_comment(line) or _ID_NAME.match(line)] or lines
    bare = [_QUOTED.sub("x", line) if '"' in line else line for line in lines]

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in bare)
        # R leaves out the first cell of the header, so one line may be one short.
        return max((counts[c] + (c > 1 and c - 1 in counts) for c in counts if c), default=0)

    # A tab that follows a comma or a semicolon may be padding.
    if 2 * sum(bool(_PLAIN_TAB.search(line.strip())) for line in bare) >= len(bare):
        return "\t"
    best = max(";,\t|", key=agreement)
    if 2 * agreement(best) < len(bare) <= 2 * sum(" " in line.strip() for line in bare):
        return " "
    return best
