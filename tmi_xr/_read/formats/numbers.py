"""Lines of numbers, parsed strictly."""

import re

import numpy as np

from tmi_xr._arrays import Array

NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

_MOST_DIGITS = 18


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
        return np.empty((0, width), np.int64)
    if (counts := _parse_counts(text, delimiter or " ", width)) is not None:
        return counts
    try:
        block = np.loadtxt(text.split("\n"), comments=None, delimiter=delimiter, ndmin=2)
    except ValueError:
        return None
    return block if block.shape[1] == width and np.isfinite(block).all() else None


def _parse_counts(text: str, delimiter: str, width: int) -> Array | None:
    """Parse bare whole numbers, which most tables are, several times faster than `loadtxt`."""
    # A newline at each end puts a separator on both sides of every cell.
    codes = np.frombuffer(b"\n%b\n" % text.encode().removesuffix(b"\n"), np.uint8)
    digits = codes - np.uint8(ord("0"))
    is_digit, is_newline = digits < 10, codes == ord("\n")
    is_separator = is_newline | (codes == ord(delimiter))
    if (is_separator[1:] & is_separator[:-1]).any():
        return None
    if not (plain := is_digit | is_separator).all():
        # biom and pandas write a count as 3.0. Take off each ".0" that ends a cell.
        point = is_digit[:-3] & (codes[1:-2] == ord(".")) & (digits[2:-1] == 0) & is_separator[3:]
        plain[1:-2] |= point
        if not plain.all():
            return None
        is_separator[1:-2] |= point
        is_separator[3:] &= ~point
    ends = np.flatnonzero(is_separator[1:])
    line_ends = np.flatnonzero(is_newline[1:])
    if ends.size != line_ends.size * width:
        return None
    if (ends[width - 1 :: width] > line_ends).any() or (ends[width::width] <= line_ends[:-1]).any():
        return None
    values = digits[ends].astype(np.int64)
    longer = np.flatnonzero(is_digit[ends - 1])
    at = ends[longer] - 1
    for place in range(1, _MOST_DIGITS):
        if not longer.size:
            return values.reshape(-1, width)
        values[longer] += digits[at] * np.int64(10**place)
        more = np.flatnonzero(is_digit[at - 1])
        longer, at = longer[more], at[more] - 1
    return None
