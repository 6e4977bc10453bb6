"""The type of a column of metadata that arrived as text."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._read.formats.numbers import AMBIGUOUS, is_finite_number, with_points
from tmi_xr._schema.gaps import is_gap

_WHOLE = re.compile(r"[+-]?[0-9]{1,18}")  # which always fits in int64
# A leading zero, or more digits than a float holds, marks a code and not a quantity.
_CODE = re.compile(r"[+-]?(?:0[0-9].*|[0-9]{16,})")
_ISO_DATE = re.compile(r"(?:19|2[01])\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?")


def typed_column(
    cells: Sequence[str],
    decimal: str | None = None,
    delimiter: str = ",",
    on_doubt: Callable[[str], None] = lambda reason: None,
) -> Array:
    """Return numbers or dates if every cell is plainly one or a gap, and otherwise the text."""
    present = {cell for cell in set(cells) if not is_gap(cell, among_numbers=True)}
    if present and all(map(_ISO_DATE.fullmatch, present)):
        with suppress(ValueError):
            return np.array([c if c in present else "NaT" for c in cells], dtype="datetime64[ns]")
    numbers = {cell: with_points(cell, decimal) for cell in present}
    if not present or any(_CODE.fullmatch(n) or not is_finite_number(n) for n in numbers.values()):
        return text_column(cells)
    if decimal is None and (reason := _doubt(numbers, delimiter)):
        on_doubt(reason)
        return text_column(cells)
    return numeric_column([numbers.get(cell, "nan") for cell in cells])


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
