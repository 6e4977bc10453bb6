"""Cells of text as numbers, with either decimal mark, or as the dates or text of metadata."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.coords import is_gap

NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
# 1,234 and 1.234 are each a thousand or so in one country, and a little over one in another.
AMBIGUOUS = re.compile(r"[+-]?(?<![0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?![0-9.,eE])")
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}")  # which always fits in int64
# A leading zero, or more digits than a float holds, marks a code and not a quantity.
_CODE = re.compile(r"[+-]?(?:0[0-9].*|[0-9]{16,})")
_ISO_DATE = re.compile(r"(?:19|2[01])\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?")


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.replace(",", ".")))


def is_finite_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) and np.isfinite(float(cell)))


def with_points(text: str, decimal: str | None) -> str:
    """Write numbers with decimal points. If the mark is known, drop what sets off thousands."""
    if decimal is None:
        return text.replace(",", ".")
    marks = ("." if decimal == "," else ",") + " \xa0\u202f'’"
    if any(mark in text for mark in marks):
        grouped = rf"(?<![0-9.,])[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+(?![0-9])"
        text = re.sub(grouped, lambda found: re.sub(f"[{marks}]", "", found[0]), text)
    # Any other use of the other mark must stay unreadable.
    return text.translate(str.maketrans(",.", ".,")) if decimal == "," else text


def parse_numbers(text: str, delimiter: str | None, width: int) -> Array | None:
    """Return lines as `width` columns of finite numbers, or None if they are not that.

    A delimiter of None is any white space. Empty lines are skipped.
    """
    if not text or text.isspace():
        return np.empty((0, width))
    try:
        block = np.loadtxt(text.split("\n"), comments=None, delimiter=delimiter, ndmin=2)
    except ValueError:
        return None
    return block if block.shape[1] == width and np.isfinite(block).all() else None


class NumberParser:
    """Parses the columns `names`, a batch of rows at a time. Call `finish` after the last.

    `whole` says that some of the numbers are counts, beside which 1.200 may be one too.
    """

    def __init__(
        self, source: InputFile, names: list[str], delimiter: str, whole: bool = False
    ) -> None:
        self._source, self._names, self._decimal = source, names, source.options.decimal
        self._first: dict[str, tuple[int, str]] = {}  # the first line and cell with each mark
        # Semicolons are the delimiter in the countries where a point sets off thousands.
        self._surely_decimal = set() if whole or delimiter == ";" else {"."}

    def parse(self, lines: Sequence[int], labels: Sequence[str], rows: Sequence[str]) -> Array:
        """Each row is its cells with zero bytes between, which no text file holds."""
        text = "\n".join(rows)
        for mark in (mark for mark in ".," if self._decimal is None and mark in text):
            if mark not in self._first:
                line, row = next(pair for pair in zip(lines, rows, strict=True) if mark in pair[1])
                self._first[mark] = line, next(c.strip() for c in row.split("\0") if mark in c)
            if mark not in self._surely_decimal and mark in AMBIGUOUS.sub("", text):
                self._surely_decimal.add(mark)
        block = parse_numbers(with_points(text, self._decimal), "\0", len(self._names))
        if block is not None and len(block) == len(rows):
            return block
        for line, label, row in zip(lines, labels, rows, strict=True):
            for name, cell in zip(self._names, map(str.strip, row.split("\0")), strict=True):
                if not is_finite_number(with_points(cell, self._decimal)):
                    place = f"row {name_some([label])}, column {name_some([name])}"
                    raise self._source.error(f"{place} {_fault(cell)}", line)
        raise self._source.error("the rows from here on are not plain numbers.", lines[0])

    def finish(self) -> None:
        """Refuse a file in which no number showed what its points or commas mean."""
        if len(self._first) > 1:
            (line, first), (other_line, other) = sorted(self._first.values())
            raise self._source.error(
                f"{first!r} here and {other!r} on line {other_line} mix points and commas. Pass "
                "decimal='.' or decimal=',', and the other mark may set off thousands.",
                line,
            )
        for mark in self._first.keys() - self._surely_decimal:
            line, cell = self._first[mark]
            raise self._source.error(
                f"in {cell!r}, {mark!r} could be a decimal mark or a thousands separator. Pass "
                f"decimal={mark!r} for the one, or decimal={'.,'.strip(mark)!r} for the other.",
                line,
            )


def _fault(cell: str) -> str:
    found = f"holds {name_some([cell])}, which is not a number" if cell else "is empty"
    if is_gap(cell, among_numbers=True):
        return f"{found}. Write 0 where nothing was observed, or take out the row or the column."
    for mark in ".,":
        if is_finite_number(with_points(cell, mark)):
            return f"{found}. It is one with decimal={mark!r}, which allows thousands separators."
    return f"{found}. Write plain numbers, with no units, and keep numbers out of remarks."


def typed_column(cells: Sequence[str], decimal: str | None, delimiter: str) -> tuple[Array, str]:
    """Return numbers or dates if every cell is plainly one or a gap, and otherwise the text.

    With it comes the reason why cells that look like numbers were kept as text, or "".
    """
    present = {cell for cell in set(cells) if not is_gap(cell, among_numbers=True)}
    if present and all(map(_ISO_DATE.fullmatch, present)):
        with suppress(ValueError):
            return np.array([c if c in present else "NaT" for c in cells], "datetime64[ns]"), ""
    numbers = {cell: with_points(cell, decimal) for cell in present}
    if not present or any(_CODE.fullmatch(n) or not is_finite_number(n) for n in numbers.values()):
        return text_column(cells), ""
    if decimal is None and (doubt := _doubt(numbers, delimiter)):
        return text_column(cells), doubt
    return numeric_column([numbers.get(cell, "nan") for cell in cells]), ""


def _doubt(numbers: dict[str, str], delimiter: str) -> str | None:
    """Say why cells that can be read as numbers may not be meant as those numbers."""
    marked = sorted(cell for cell in numbers if not _WHOLE.fullmatch(cell))
    marks = set("".join(marked)) & set(".,")
    # Semicolons are the delimiter in the countries where a point sets off thousands.
    if marked and all(map(AMBIGUOUS.fullmatch, marked)) and ("," in marks or delimiter == ";"):
        return f"the mark in {marked[0]!r} could set off decimals or thousands"
    if "," in marks and ("." in marks or delimiter == ","):
        return "its commas need not be decimal marks"
    first: dict[float, str] = {}
    for cell in sorted(numbers):
        if (other := first.setdefault(float(numbers[cell]), cell)) != cell:
            return f"{other!r} and {cell!r} would be the same number"
    return None


def text_column(cells: Sequence[str]) -> Array:
    return np.array([cell or np.nan for cell in cells], dtype=object)


def numeric_column(cells: Sequence[str]) -> Array:
    whole = all(map(_WHOLE.fullmatch, set(cells)))
    return np.array(cells, dtype=np.int64 if whole else np.float64)
