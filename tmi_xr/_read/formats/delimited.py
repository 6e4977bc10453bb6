"""Delimited text as people save it: its delimiter, its header and its rows.

The `csv` module splits the cells. The readers of pandas and Arrow pay for each column of each
batch, which makes them ten times as slow or more on a table of 50,000 columns.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.entries import batch_rows
from tmi_xr._read.formats.headers import ID_NAME, Row, is_comment, table_header, usual_width
from tmi_xr._read.formats.numbers import is_number, typed_column
from tmi_xr._read.input_file import MAX_LINE_CHARACTERS, InputFile

_HEAD_LINES = 100  # enough to tell what a column holds; the other rows are checked against them
_HEAD_CHARACTERS = 2**20  # past this, a few long lines tell as much as a hundred short ones
_BLANK = re.compile(r'[\s,;|"]*')
_PLAIN_TAB = re.compile(r"[^,;\t]\t++(?![,;])")
_QUOTED = re.compile(r'"[^"]*"')


class Sheet(NamedTuple):
    """A table in delimited text. Lines count from 1."""

    source: InputFile
    delimiter: str
    margin: int  # the number of empty columns at the left
    comments: list[str]  # the lines above the header
    header: list[str]  # a name, which may be empty, for each column
    header_line: int
    first_line: int  # of the rows: that of the header, if there is none
    head: list[list[str]]  # the cells of the first rows, without padding

    def error(self, message: str) -> InputError:
        return self.source.error(message, self.header_line)

    def rows(self, *, indents: bool = False) -> Iterator[Row]:
        """Read the rows that hold anything. Their cells may be padded."""
        rows = split_rows(self.source, self.delimiter, self.first_line, indents=indents)
        return _without_margin(rows, self.margin) if self.margin else rows

    def headless(self) -> "Sheet":
        """Return the sheet with its header as the first row, under numbers."""
        if self.first_line == self.header_line:
            return self
        head = [self.header, *self.head]
        header = [str(at + 1) for at in range(usual_width([trimmed(cells) for cells in head]))]
        return self._replace(header=header, first_line=self.header_line, head=head)

    def frames(self, skip: Callable[[list[str]], bool], weight: int = 0) -> Iterator[pd.DataFrame]:
        """Yield batches of cells without padding, with the lines' numbers as the index.

        `weight` is the size of a row's long texts, in cells.
        """
        width, rows = len(self.header), (row for row in self.rows() if not skip(row[1]))
        while True:
            # One flat list, since a list for each row would keep the garbage collector busy.
            lines, flat = [], []
            for line, cells in islice(rows, batch_rows(width + weight)):
                lines.append(line)
                flat += cells if len(cells) == width else self._fitted(line, trimmed(cells))
            if not lines:
                return
            stripped = np.array(list(map(str.strip, flat)), object).reshape(-1, width)
            yield pd.DataFrame(stripped, lines, self.header, dtype=object)

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        if len(cells) > (width := len(self.header)):
            raise self.source.error(
                f"{name_some(cells[:1])} has {len(cells)} cells, but the header has {width}. Name "
                "every column, and quote any cell that holds the delimiter. If line "
                f"{self.header_line} is not the header, pass the right one's number, as in "
                f"{self.source.options.advice('header', line)}.",
                line,
            )
        return cells + [""] * (width - len(cells))

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give each column of text its type, and leave out those that are empty."""
        marks, filled = (self.source.options.decimal, self.delimiter), (frame != "").any()
        columns = {n: typed_column(c.tolist(), *marks)[0] for n, c in frame.loc[:, filled].items()}
        return pd.DataFrame(columns, frame.index)


def open_sheet(
    source: InputFile,
    find_header: Callable[[InputFile, list[Row]], int] = table_header,
    names: Collection[str] = (),
) -> Sheet:
    """Read the first lines. The header is the line that the user gave, or the one that has all
    of `names`, or the one that `find_header` picks."""
    given = source.options.header
    top = _first_lines(source, given or 1)
    if given and given not in top:
        raise source.error(
            f"this line is empty, so {source.options.advice('header', given)} cannot be right. "
            "Lines count from 1, with the empty ones.",
            given,
        )
    if not top:
        raise source.error("the file is empty.")
    delimiter, last = source.options.delimiter or _delimiter(list(top.values()), names), max(top)
    rows = list(takewhile(lambda row: row[0] <= last, split_rows(source, delimiter, given or 1)))
    margin = _margin([cells for _, cells in rows])
    rows = [(line, [c.strip() for c in cells]) for line, cells in _without_margin(rows, margin)]
    if given is None:
        named = [at for at, (_, cells) in enumerate(rows) if names and set(names) <= set(cells)]
        at = named[0] if named else find_header(source, [(n, trimmed(c)) for n, c in rows])
    else:
        at = 0 if given else next((at for at, (_, c) in enumerate(rows) if not is_comment(c)), 0)
    (line, header), head = rows[at], [cells for _, cells in rows[at + 1 :]]
    if given is not False and _lacks_corner(header, head, names):
        header = ["", *trimmed(header)]
    comments = [text for number, text in top.items() if number < line]
    below = line + 1 + "".join(header).count("\n")  # a name in quotes may run over lines
    sheet = Sheet(source, delimiter, margin, comments, header, line, below, head)
    return sheet.headless() if given is False else sheet


def split_rows(
    source: InputFile, delimiter: str, first_line: int = 1, *, indents: bool = False
) -> Iterator[Row]:
    """Yield the rows that hold anything. With `indents`, a cell keeps the spaces at its start."""
    lines = islice(source.lines(), first_line - 1, None)

    def offered(line: str) -> Iterator[str]:
        """The reader asks for another line only while a quoted cell is open."""
        yield f"{line.strip(' ')}\n"
        for _, more in lines:
            yield f"{more}\n"
        raise csv.Error("the file ends inside a quoted cell")

    skip = not indents or delimiter == " "
    for number, line in lines:
        if _BLANK.fullmatch(line):
            continue
        if '"' not in line or (line.startswith("# ") and line.count('"') % 2):
            yield number, line.split(None if delimiter == " " else delimiter)
            continue
        # A cell may be a whole book, and the limit is shared with the rest of the process.
        usual = csv.field_size_limit(MAX_LINE_CHARACTERS)
        try:
            cells = next(csv.reader(offered(line), delimiter=delimiter, skipinitialspace=skip))
        except csv.Error as error:
            raise source.error(
                f"{error}. Look for a quote that is never closed.", number
            ) from error
        finally:
            csv.field_size_limit(usual)
        yield number, cells


def trimmed(cells: list[str]) -> list[str]:
    """Drop the empty cells at the end of a row, but for its first."""
    end = len(cells)
    while end > 1 and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def is_remark(cells: list[str]) -> bool:
    """Tell a comment from a row whose label, such as a hashtag, starts with #."""
    if "#" not in cells[0] or not is_comment(cells):
        return False
    return cells[0].lstrip().startswith("# ") or not any(is_number(c.strip()) for c in cells[1:])


def _first_lines(source: InputFile, first: int) -> dict[int, str]:
    top: dict[int, str] = {}
    size = uncommented = 0
    for number, line in source.lines():
        if number >= first and not _BLANK.fullmatch(line):
            top[number] = line
            size, uncommented = size + len(line), uncommented + (not is_comment([line]))
        enough = _HEAD_LINES // 10 if size > _HEAD_CHARACTERS else _HEAD_LINES
        if uncommented >= enough or len(top) >= 100 * _HEAD_LINES:
            break
    return top


def _delimiter(lines: list[str], names: Collection[str]) -> str:
    """Return the delimiter that sets the names apart, or else gives the most lines one width."""
    for line in lines if names else ():
        for delimiter in ",;\t|":
            if set(names) <= {cell.strip(' \t"') for cell in line.split(delimiter)}:
                return delimiter
    lines = [line for line in lines if not is_comment([line]) or ID_NAME.match(line)] or lines
    bare = [_QUOTED.sub("x", line).strip(" ") for line in lines]

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in bare)
        # R leaves out the first cell of the header, so one line may be one short.
        return max((counts[c] + (c > 1 and c - 1 in counts) for c in counts if c), default=0)

    # A tab that follows a comma or a semicolon may be padding.
    if 2 * sum(bool(_PLAIN_TAB.search(line.strip())) for line in bare) >= len(bare):
        return "\t"
    best = max(";,\t|", key=agreement)
    return " " if 2 * agreement(best) < len(bare) <= 2 * sum(" " in x for x in bare) else best


def _margin(rows: list[list[str]]) -> int:
    """Count the empty columns at the left of a table. A title may stand in them."""
    wide = [cells for cells in map(trimmed, rows) if len(cells) > 1 and not is_comment(cells)]
    starts = [next(at for at, cell in enumerate(cells) if cell.strip()) for cells in wide]
    return min(starts) if len(starts) > 1 else 0


def _without_margin(rows: Iterable[Row], margin: int) -> Iterator[Row]:
    for line, cells in rows:
        yield line, cells if "".join(cells[:margin]).strip() else cells[margin:]


def _lacks_corner(header: list[str], head: list[list[str]], names: Collection[str]) -> bool:
    """Tell whether R left out the cell above its row names, which are never repeated."""
    if not header[0] or (ID_NAME.fullmatch(header[0]) and len(names) < 2):
        return False
    width, rows = len(trimmed(header)), [cells for cells in head if not is_comment(cells)]
    # Text under an empty last cell is a column of remarks.
    wider = [
        cells[0]
        for cells in rows
        if len(trimmed(cells)) == width + 1
        and (len(cells) > len(header) or is_number(cells[width]))
    ]
    if names and len(set(wider)) < len(rows):
        return False
    return len(wider) > sum(len(trimmed(cells)) == width for cells in rows)
