"""The numbers in rows of delimited text, parsed a block at a time."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tmi_xr._errors import name_some
from tmi_xr._kernels.arrays import Array
from tmi_xr._read.formats.columns import GAPS
from tmi_xr._read.formats.delimited import split_cells, trimmed
from tmi_xr._read.formats.input_file import CHUNK_CHARACTERS, InputFile
from tmi_xr._read.formats.numbers import is_finite_number, parse_numbers

_BLOCK_ROWS = 2**14
_GROUPED_CELL = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?![0-9.,eE])")


class Row(NamedTuple):
    """A line: the cells before its numbers, the numbers as one string, and the cells after."""

    line: int
    before: list[str]
    numbers: str
    after: list[str]


class Grid:
    """Rows that have a number for each of `names`, and cells of text on either side."""

    def __init__(
        self, source: InputFile, delimiter: str, names: list[str], *, counts: bool = False
    ) -> None:
        self._source, self._delimiter, self._names = source, delimiter, names
        self._joint = "\t" if delimiter == " " else delimiter
        self._padding = delimiter + " \t"
        # For "." and ",": where each first stood in a number, and whether it surely marks decimals.
        self._first: dict[str, tuple[int, str]] = {}
        self._surely_decimal = set() if counts or delimiter == ";" else {"."}

    def split(self, number: int, line: str, before: int, after: int = 0) -> Row:
        delimiter, width = self._delimiter, before + len(self._names)
        if delimiter != " ":
            # The numbers are most of a line, and are never made into a string apiece.
            label, _, rest = line.partition(delimiter)
            label = label.strip()
            if label[:1] == label[-1:] == '"' and len(label) > 1 and '"' not in label[1:-1]:
                label = label[1:-1].strip()
            if '"' not in label and '"' not in rest:
                rest = rest.rstrip(self._padding)
                extra = rest.count(delimiter) + 2 - width
                if rest and not extra and before == 1:
                    return Row(number, [label], rest, [])
                if rest and 0 <= extra <= after:
                    *first, rest = rest.split(delimiter, before - 1)
                    numbers, *last = rest.rsplit(delimiter, extra)
                    return Row(number, [label, *map(str.strip, first)], numbers, trimmed(last))
        cells = split_cells(self._source, number, line, delimiter)
        if not width <= len(cells) <= width + after:
            raise self._source.error(
                f"{name_some(cells[:1])} has {len(cells):,} cells, but the header calls for "
                f"{width + after:,}. Give every row a value in every column, with 0 for none, and "
                "take out any notes. If this is the last line, the file may be truncated.",
                number,
            )
        numbers = self._joint.join(cells[before:width])
        if numbers.count(self._joint) >= len(self._names):
            self._check_cells(number, cells[0], cells[before:width])
        return Row(number, cells[:before], numbers, cells[width:])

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
        self._check_marks()

    def _block(self, rows: list[Row]) -> Array:
        text = "\n".join([row.numbers for row in rows])
        if self._joint != ",":
            self._note_marks(rows, text)
            text = text.replace(",", ".")
        block = parse_numbers(text, self._joint, len(self._names))
        if block is not None and len(block) == len(rows):
            return block
        for row in rows:
            self._check_cells(row.line, row.before[0], row.numbers.split(self._joint))
        raise self._source.error("the rows from here on are not plain numbers.", rows[0].line)

    def _check_cells(self, number: int, label: str, cells: list[str]) -> None:
        for name, cell in zip(self._names, map(str.strip, cells), strict=False):
            if is_finite_number(cell if self._joint == "," else cell.replace(",", ".")):
                continue
            fix = (
                "Write 0 where nothing was observed, or take out the row or the column."
                if cell in GAPS
                else "Write plain numbers, with no units or thousands separators. "
                "Columns of text belong in metadata= or taxonomy=."
            )
            found = f"holds {name_some([cell])}, which is not a number" if cell else "is empty"
            raise self._source.error(
                f"row {name_some([label])}, column {name_some([name])} {found}. {fix}", number
            )

    def _note_marks(self, rows: list[Row], text: str) -> None:
        for mark in ".,":
            if mark not in text:
                continue
            if mark not in self._first:
                row = next(row for row in rows if mark in row.numbers)
                cell = next(cell for cell in row.numbers.split(self._joint) if mark in cell)
                self._first[mark] = row.line, cell.strip()
            if mark not in self._surely_decimal and mark in _GROUPED_CELL.sub("", text):
                self._surely_decimal.add(mark)

    def _check_marks(self) -> None:
        if len(self._first) > 1:
            (line, first), (other_line, other) = sorted(self._first.values())
            raise self._source.error(
                f"{first!r} here and {other!r} on line {other_line} mix points and commas. "
                "Save the file with one decimal mark and no thousands separators.",
                line,
            )
        for mark, (line, cell) in self._first.items():
            if mark not in self._surely_decimal:
                raise self._source.error(
                    f"in {cell!r}, {mark!r} could be a decimal mark or a thousands separator. Save "
                    "the file with no thousands separators and, if it has decimals, as "
                    "comma-separated.",
                    line,
                )


class Totals:
    """Watches for a last row or column that a spreadsheet added to sum the others."""

    _NAME = re.compile(r"(?:grand |row |col(?:umn)? )?(?:totals?|sums?|summe|gesamt):?", re.I)

    def __init__(self, source: InputFile, columns: list[str]) -> None:
        self._source, self._columns = source, columns
        self._sums = self._last = np.zeros(len(columns))
        self._column_sums_up = len(columns) > 2 and bool(self._NAME.fullmatch(columns[-1]))

    def add(self, block: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            self._sums, self._last = self._sums + block.sum(0, dtype=float), block[-1]
            if self._column_sums_up:
                self._column_sums_up = np.allclose(block[:, :-1].sum(1), block[:, -1], 1e-3, 0)

    def check(self, rows: list[str]) -> None:
        if self._column_sums_up:
            raise self._refusal("column", self._columns[-1])
        named = len(rows) > 2 and self._NAME.fullmatch(rows[-1])
        if named and np.allclose(self._sums / 2, self._last, 1e-3, 0):
            raise self._refusal("row", rows[-1])

    def _refusal(self, kind: str, name: str) -> Exception:
        return self._source.error(
            f"the last {kind}, {name!r}, is the sum of the others and not data. Take it out."
        )
