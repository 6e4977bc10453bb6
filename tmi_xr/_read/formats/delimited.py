"""Delimited text as people save it: its delimiter, its cells and its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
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


def split_cells(source: InputFile, number: int, line: str, delimiter: str) -> list[str]:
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


def open_sheet(source: InputFile, pick_header: Callable[[InputFile, Head], int]) -> Sheet:
    """Read the first lines, and let `pick_header` say which of them is the header."""
    seen: list[tuple[int, str]] = []
    top: list[tuple[int, str]] = []
    lines, size, uncommented = source.lines(), 0, 0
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
