"""The type of a column of metadata that arrived as text."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._read.formats.numbers import NUMBER, with_points

# 1,234 and 1.234 are each a thousand or so in one country and a little over one in another.
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
INSDC_GAPS = {"missing", "not applicable", "not collected", "not provided", "restricted access"}
GAPS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"} | INSDC_GAPS
)

_WHOLE = re.compile(r"[+-]?[0-9]+")
# A leading zero, or more digits than a float holds, marks a code and not a quantity.
_CODE = re.compile(r"[+-]?(?:0[0-9].*|[0-9]{16,})")
_ISO_DATE = re.compile(r"(?:19|2[01])\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?")


def typed_column(
    cells: Sequence[str], decimal: str | None = None, *, commas: bool = False
) -> Array:
    """Return numbers or dates if every cell is plainly one or a gap, and otherwise the text.

    Cells such as 3.1 and 3.10 never merge, unless `decimal` says that the file has decimals.
    `commas` allows a decimal comma where nothing else could be meant.
    """
    typed = converted(cells, decimal, commas=commas)
    return text_column(cells) if decimal is None and merged_cells(cells, typed) else typed


def converted(cells: Sequence[str], decimal: str | None, *, commas: bool) -> Array:
    present = set(cells) - GAPS
    if not present:
        return text_column(cells)
    if all(_ISO_DATE.fullmatch(cell) for cell in present):
        with suppress(ValueError):
            return np.array(["NaT" if c in GAPS else c for c in cells], dtype="datetime64[ns]")
    pointed = {cell: cell for cell in present}
    if decimal or (commas and _has_decimal_commas(present)):
        pointed = {cell: with_points(cell, decimal) for cell in present}
    if all(NUMBER.fullmatch(cell) and not _CODE.fullmatch(cell) for cell in pointed.values()):
        numbers = numeric_column([pointed.get(cell, cell) for cell in cells])
        if not np.isinf(numbers).any():
            return numbers
    return text_column(cells)


def merged_cells(cells: Sequence[str], typed: Array) -> tuple[str, str] | None:
    """Return two cells that differ as text and not as numbers, if there are any."""
    first: dict[float, str] = {}
    for cell, value in zip(cells, typed.tolist(), strict=True) if typed.dtype.kind in "if" else ():
        if cell not in GAPS and first.setdefault(value, cell) != cell:
            return first[value], cell
    return None


def text_column(cells: Sequence[str]) -> Array:
    return np.array([cell or np.nan for cell in cells], dtype=object)


def numeric_column(cells: Sequence[str]) -> Array:
    if all(len(cell) < 19 and _WHOLE.fullmatch(cell) for cell in set(cells)):
        return np.array([int(cell) for cell in cells], dtype=np.int64)
    return np.array([np.nan if cell in GAPS else float(cell) for cell in cells])


def ambiguous_number(cells: Sequence[str], delimiter: str) -> str | None:
    """Return a cell such as 1,234 from a column of numbers in which nothing says what it means."""
    present = set(cells) - GAPS
    marked = {cell for cell in present if not _WHOLE.fullmatch(cell)}
    # Semicolons are the delimiter in the countries where a point sets off thousands.
    doubtful = all(_GROUPED.fullmatch(c) and ("," in c or delimiter == ";") for c in marked)
    return min(marked) if marked and doubtful else None


def _has_decimal_commas(cells: set[str]) -> bool:
    plain = any("," in cell and not _GROUPED.fullmatch(cell) for cell in cells)
    return plain and not any("." in cell for cell in cells)
