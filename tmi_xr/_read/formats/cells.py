"""Cells that should be numbers, with either decimal mark, and what is wrong if they are not."""

import re
from collections.abc import Sequence

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.columns import GAPS
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import is_finite_number, parse_numbers, with_points

_GROUPED_CELL = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?![0-9.,eE])")


class NumberCells:
    """Parses rows that have a number for each of `names`, with tabs between.

    With `doubt_points`, 1.200 is as unclear as 1,200. Call `finish` after the last rows.
    """

    def __init__(self, source: InputFile, names: list[str], *, doubt_points: bool) -> None:
        self._source, self._names, self._decimal = source, names, source.dialect.decimal
        # For "." and ",": where each first stood in a number, and whether it surely marks decimals.
        self._first: dict[str, tuple[int, str]] = {}
        self._surely_decimal = set() if doubt_points else {"."}

    def parse(self, lines: Sequence[int], labels: Sequence[str], rows: Sequence[str]) -> Array:
        text = "\n".join(rows)
        if self._decimal is None:
            self._note_marks(lines, rows, text)
        block = parse_numbers(with_points(text, self._decimal), "\t", len(self._names))
        if block is not None and len(block) == len(rows):
            return block
        for line, label, row in zip(lines, labels, rows, strict=True):
            self.check(line, label, row.split("\t", len(self._names) - 1))
        raise self._source.error("the rows from here on are not plain numbers.", lines[0])

    def check(self, line: int, label: str, cells: list[str]) -> None:
        for name, cell in zip(self._names, map(str.strip, cells), strict=False):
            if not is_finite_number(with_points(cell, self._decimal)):
                found = f"holds {name_some([cell])}, which is not a number" if cell else "is empty"
                raise self._source.error(
                    f"row {name_some([label])}, column {name_some([name])} {found}. "
                    f"{self._fix(cell)}",
                    line,
                )

    def _fix(self, cell: str) -> str:
        if cell in GAPS:
            return "Write 0 where nothing was observed, or take out the row or the column."
        for mark in ".,":
            if is_finite_number(with_points(cell, mark)):
                return f"It is one with decimal={mark!r}, which allows thousands separators."
        return "Write plain numbers, with no units. A column of remarks should hold no numbers."

    def _note_marks(self, lines: Sequence[int], rows: Sequence[str], text: str) -> None:
        for mark in ".,":
            if mark not in text:
                continue
            if mark not in self._first:
                at = next(at for at, row in enumerate(rows) if mark in row)
                cell = next(cell for cell in rows[at].split("\t") if mark in cell)
                self._first[mark] = lines[at], cell.strip()
            if mark not in self._surely_decimal and mark in _GROUPED_CELL.sub("", text):
                self._surely_decimal.add(mark)

    def finish(self) -> None:
        if len(self._first) > 1:
            (line, first), (other_line, other) = sorted(self._first.values())
            raise self._source.error(
                f"{first!r} here and {other!r} on line {other_line} mix points and commas. Pass "
                "decimal='.' or decimal=',', and the other mark may set off thousands.",
                line,
            )
        for mark, (line, cell) in self._first.items():
            if mark not in self._surely_decimal:
                raise self._source.error(
                    f"in {cell!r}, {mark!r} could be a decimal mark or a thousands separator. "
                    f"Pass decimal={mark!r} for the one, or decimal={'.,'.strip(mark)!r} for the "
                    "other.",
                    line,
                )
