"""A dense table as a stream, without the row and the column of totals that a spreadsheet added."""

import re
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Piece, check_shape, dense_piece

_NAME = re.compile(r"(?:grand |row |col(?:umn)? )?(?:totals?|sums?|summe|gesamt):?", re.IGNORECASE)


def is_total_name(label: Any) -> bool:
    return isinstance(label, str) and bool(_NAME.fullmatch(label))


def without_totals(
    source: InputFile, blocks: Iterable[Array], rows: list[Any], columns: list[str]
) -> Generator[Piece, None, tuple[int, int]]:
    """Yield the blocks, and return how many rows and columns are data.

    `rows` gains the labels of each block before it comes.
    """
    seen, width, sums = 0, len(columns), np.zeros(1)
    held = np.empty((0, width))  # a row of totals, for as long as it is the last
    inner: dict[str, tuple[Array, Array]] = {}  # any other, and the sums down to it
    for block in blocks:
        check_shape(source, len(rows), width)
        if not seen and not len(held):
            width -= _ends_in_totals(source, block, columns)
        elif width < len(columns) and not _half_of(block[:, -1], _sum(block, 1)):
            raise source.error(
                f"the last column, {columns[-1]!r}, sums the others in the first rows, but not in "
                "all. Correct it, or take it out."
            )
        block = np.vstack([held, block[:, :width]]) if len(held) else block[:, :width]
        sums = sums + _sum(block[len(held) :], 0)
        for at, label in enumerate(rows[seen : seen + len(block) - 1]):
            if is_total_name(label) and seen + at != 1:
                inner[label] = block[at].copy(), sums - _sum(block[at + 1 :], 0)
        stop = len(block) - is_total_name(rows[seen + len(block) - 1])
        yield dense_piece(block[:stop], seen, source.done)
        seen, held = seen + stop, block[stop:]
    for label, (row, so_far) in inner.items():
        if seen > 2 and row.any() and (_half_of(row, so_far) or _half_of(row, sums)):
            _warn_of_inner(source, "row", label)
    if len(held) and seen > 1 and _half_of(held[0], sums):
        source.warn(f"the last row, {rows[-1]!r}, sums the others and is left out.")
    elif len(held):
        yield dense_piece(held, seen, source.done)
        seen += 1
    return seen, width


def _ends_in_totals(source: InputFile, block: Array, columns: list[str]) -> bool:
    def sums_up(at: int) -> bool:
        named = len(columns) > 2 and is_total_name(columns[at])
        return named and _half_of(block[:, at], _sum(block, 1))

    if sums_up(-1):
        source.warn(f"the last column, {columns[-1]!r}, sums the others and is left out.")
        return True
    for at in filter(sums_up, range(len(columns))):
        _warn_of_inner(source, "column", columns[at])
    return False


def _sum(block: Array, axis: int) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(block.sum(axis, dtype=float))


def _half_of(totals: Array, sums: Array) -> bool:
    """Tell whether totals are right, but for rounding, from sums that include them."""
    return bool(np.allclose(sums / 2, totals, 1e-3, 0))


def _warn_of_inner(source: InputFile, kind: str, name: str) -> None:
    source.warn(
        f"the {kind} {name!r} sums the others, but only a last one is left out. "
        "Drop it with .drop_sel() if it is not data."
    )
