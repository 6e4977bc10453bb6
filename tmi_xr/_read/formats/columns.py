"""The type of a column of metadata that arrived as text."""

import re
from collections.abc import Sequence

import numpy as np

from tmi_xr._kernels.arrays import Array
from tmi_xr._read.formats.numbers import NUMBER

# 1,234 and 1.234 are each a thousand or so in one country and a little over one in another.
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
GAPS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"}
    | {"missing", "not applicable", "not collected", "not provided", "restricted access"}
)

_WHOLE = re.compile(r"[+-]?[0-9]+")
# A leading zero, or more digits than a float holds, marks a code and not a quantity.
_CODE = re.compile(r"[+-]?(?:0[0-9].*|[0-9]{16,})")
_ISO_DATE = re.compile(r"(?:19|2[01])\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?")


def typed_column(cells: Sequence[str], *, decimal_comma: bool = False) -> Array:
    """Return numbers or dates if every cell is plainly one or a gap, and otherwise the text."""
    present = set(cells) - GAPS
    if decimal_comma and _has_decimal_commas(present):
        pointed = typed_column([cell.replace(",", ".") for cell in cells])
        if pointed.dtype != object:
            return pointed
    elif present and all(NUMBER.fullmatch(c) and not _CODE.fullmatch(c) for c in present):
        numbers = numeric_column(cells)
        if not np.isinf(numbers).any():
            return numbers
    elif present and all(_ISO_DATE.fullmatch(cell) for cell in present):
        try:
            return np.array(["NaT" if c in GAPS else c for c in cells], dtype="datetime64[ns]")
        except ValueError:
            pass
    return text_column(cells)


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
