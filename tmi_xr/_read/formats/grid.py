"""Rows of delimited text, cut into their numbers and their other cells."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.cells import NumberCells
from tmi_xr._read.formats.delimited import Sheet, raw_cells, trimmed
from tmi_xr._read.formats.input_file import CHUNK_CHARACTERS

_BLOCK_ROWS = 2**14


class Layout(NamedTuple):
    """Which columns of a header hold the numbers, the labels, and what describes a row.

    Without a column of labels, rows are numbered. Columns that are not listed are ignored.
    """

    header: list[str]
    numbers: Sequence[int]
    label: int | None = 0
    texts: Sequence[int] = ()


class Row(NamedTuple):
    """A line: its label, its numbers with tabs between, and its other cells in order."""

    line: int
    label: str
    numbers: str
    others: list[str]


class Grid:
    """`others` lists the columns that are not numbers."""

    def __init__(self, sheet: Sheet, layout: Layout, *, counts: bool = False) -> None:
        header, numbers = layout.header, layout.numbers
        self._source, self._delimiter, self._numbers = sheet.source, sheet.delimiter, numbers
        self.names = [header[at] for at in numbers]
        self.others = sorted(set(range(len(header))).difference(numbers))
        self._label = None if layout.label is None else self.others.index(layout.label)
        self._start, self._stop, self._width = numbers[0], numbers[-1] + 1, len(header)
        self._adjacent = self._stop - self._start == len(numbers) and self._delimiter != " "
        # Semicolons are the delimiter in the countries where a point sets off thousands.
        doubt = counts or self._delimiter == ";"
        self._cells = NumberCells(self._source, self.names, doubt_points=doubt)

    def split(self, number: int, line: str) -> Row:
        numbers, others = (self._adjacent and self._cut(line)) or self._take_apart(number, line)
        return Row(number, "" if self._label is None else others[self._label], numbers, others)

    def _cut(self, line: str) -> tuple[str, list[str]] | None:
        """Cut the ends off a plain line: its numbers are never made into a string apiece."""
        delimiter, start = self._delimiter, self._start
        others, rest = [], line
        if start:
            first, _, rest = line.partition(delimiter)
            first = first.strip()
            if first[:1] == first[-1:] == '"' and len(first) > 1:
                first = first[1:-1].strip()
            if '"' in first:
                return None
            others.append(first)
        rest = rest.rstrip(delimiter + " \t")
        extra = rest.count(delimiter) + 1 + len(others) - self._stop
        if '"' in rest or not rest or not 0 <= extra <= self._width - self._stop:
            return None
        if start > 1:
            *before, rest = rest.split(delimiter, start - 1)
            others += map(str.strip, before)
        if self._width > self._stop:
            rest, *after = rest.rsplit(delimiter, extra)
            others += map(str.strip, after)
            others += [""] * (len(self.others) - len(others))
        if delimiter != "\t":
            rest = rest.replace("\t", " ").replace(delimiter, "\t")
        return rest, others

    def _take_apart(self, number: int, line: str) -> tuple[str, list[str]]:
        every = raw_cells(self._source, number, line, self._delimiter)
        cells = trimmed(every)
        if len(every) < self._stop or len(cells) > self._width:
            raise self._source.error(
                f"{name_some(cells[:1])} has {max(len(cells), min(len(every), self._stop)):,} "
                f"cells, but the header calls for {self._width:,}. Give every row a value in every "
                "column, with 0 for none. If this is the last line, the file may be truncated.",
                number,
            )
        cells += [""] * (self._width - len(cells))
        others, cells = [cells[at] for at in self.others], [cells[at] for at in self._numbers]
        numbers = "\t".join(cells)
        if numbers.count("\t") >= len(cells):
            self._cells.check(number, every[0], cells)
        return numbers, others

    def blocks(self, rows: Iterable[Row]) -> Iterator[Array]:
        batch, size = [], 0
        for row in rows:
            batch.append(row)
            size += len(row.numbers)
            if size >= CHUNK_CHARACTERS or len(batch) >= _BLOCK_ROWS:
                yield self._block(batch)
                batch, size = [], 0
        if batch:
            yield self._block(batch)
        self._cells.finish()

    def _block(self, rows: list[Row]) -> Array:
        lines, labels, numbers, _ = zip(*rows, strict=True)
        return self._cells.parse(lines, labels, numbers)
