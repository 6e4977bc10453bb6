"""Text with one entry a line: UCI bag-of-words and Matrix Market.

SciPy's `mmread` holds the whole file, and takes "1,5" or "1.5" among integers for 1.
"""

import io
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import parse_numbers
from tmi_xr._read.formats.stream import (
    Labels,
    Options,
    Piece,
    Stream,
    check_shape,
    numbered,
    transposed,
)
from tmi_xr._read.formats.vocabulary import find_vocabulary, states_named

Chunks = Iterator[tuple[int, str]]

_BANNER = re.compile(
    r"\s*%%?matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|(?:unsigned-)?integer|pattern)"
    r"\s+(general|symmetric)\s*",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"^[ \t]*[%#].*", re.MULTILINE)
_SIZE = re.compile(r"[0-9]{1,19}")


def read_uci(source: InputFile, options: Options) -> Stream:
    (documents, words, entries), chunks = _sizes(source, 3, "documents, words and entries")
    check_shape(source, documents, words)
    vocabulary = find_vocabulary(source, options.vocabulary)
    # gensim's header counts words only up to the last that is used. It pads the header's lines,
    # and saves X.vocab beside X. For other files, a longer vocabulary is the wrong one.
    padded = next(source.lines())[1].endswith("    ")
    unused = vocabulary and (padded or vocabulary[0].removesuffix(".gz").endswith(".vocab"))
    size = max(words, len(list(filter(None, vocabulary[1])))) if vocabulary and unused else words
    states = states_named(source, vocabulary, size, first=1)
    yield from _coordinate_pieces(source, chunks, (documents, words), entries, 3)
    return Labels(numbered(documents, 1), states)


def read_matrix_market(source: InputFile, options: Options) -> Stream:
    if options.samples is None:
        raise source.error(
            "Matrix Market does not say which side holds the samples. Pass samples='rows' (as "
            "gensim writes) or samples='columns' (as 10x does). For a 10x matrix with its labels, "
            "read the folder, or pass format='10x'."
        )
    vocabulary = find_vocabulary(source, options.vocabulary)
    stream = matrix_market(source)
    labels = yield from (stream if options.samples == "rows" else transposed(stream))
    return labels._replace(states=states_named(source, vocabulary, len(labels.states), first=1))


def matrix_market(source: InputFile) -> Stream:
    """Stream a Matrix Market file, taking its rows for samples."""
    line, first = next(((n, text) for n, text in source.lines() if text.strip()), (1, ""))
    if not (banner := _BANNER.fullmatch(first)):
        raise source.error(
            "expected '%%MatrixMarket matrix', then 'coordinate' or 'array', 'real', 'integer' or "
            f"'pattern', and 'general' or 'symmetric'; found {name_some([first])}.",
            line,
        )
    layout, field, symmetry = (word.lower() for word in banner.groups())
    listed = layout == "coordinate"
    names = "rows, columns and entries" if listed else "rows and columns"
    (rows, columns, *entries), chunks = _sizes(source, 2 + listed, names)
    check_shape(source, rows, columns)
    mirrored = symmetry == "symmetric"
    if mirrored and rows != columns:
        raise source.error(f"it is called symmetric, but its shape is {rows} × {columns}.", line)
    if listed:
        width = 2 if field == "pattern" else 3
        pieces = _coordinate_pieces(source, chunks, (rows, columns), entries[0], width, mirrored)
    else:
        pieces = _array_pieces(source, chunks, (rows, columns), mirrored)
    for piece in pieces:
        yield piece
        if mirrored:
            off = piece.samples != piece.states
            yield Piece(piece.states[off], piece.samples[off], piece.values[off], piece.done)
    return Labels(numbered(rows, 1), numbered(columns, 1))


def _sizes(source: InputFile, count: int, names: str) -> tuple[list[int], Chunks]:
    """Return the whole numbers that head the file, and the chunks after them."""
    sizes: list[int] = []
    chunks = source.chunks()
    for first, chunk in chunks:
        text = io.StringIO(chunk)
        for number, line in enumerate(text, first):
            words = _COMMENT.sub("", line).split()
            if len(sizes) + len(words) > count or not all(map(_SIZE.fullmatch, words)):
                raise source.error(
                    f"expected the numbers of {names}, not {name_some([line.strip()])}.", number
                )
            sizes += map(int, words)
            if len(sizes) == count:
                return sizes, chain([(number + 1, text.read())], chunks)
    raise source.error(f"the file ends before it gives the numbers of {names}.")


def _entry_lines(first: int, chunk: str) -> list[tuple[int, str]]:
    lines = enumerate(_COMMENT.sub("", chunk).split("\n"), first)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def _blocks(
    source: InputFile, chunks: Chunks, width: int, declared: int
) -> Iterator[tuple[Array, int, str]]:
    """Yield each chunk as `width` columns of numbers, and check that all have arrived."""
    count = 0
    for first, chunk in chunks:
        text = _COMMENT.sub("", chunk) if "%" in chunk or "#" in chunk else chunk
        block = parse_numbers(text, None, width)
        if block is None:
            lines = _entry_lines(first, chunk)
            number, line = next(e for e in lines if parse_numbers(e[1], None, width) is None)
            raise source.error(
                f"expected {width} number(s) with spaces between, not {name_some([line])}. "
                "Correct the line; if it is the last, the file may be truncated.",
                number,
            )
        if count + len(block) > declared:
            raise source.error(
                f"the header declares {declared:,} entries, but there are more. Correct it.",
                _entry_lines(first, chunk)[declared - count][0],
            )
        count += len(block)
        yield block, first, chunk
    if count < declared:
        raise source.error(
            f"the header declares {declared:,} entries, but the file ends after {count:,}. "
            "It is truncated: copy or export it again."
        )


def _coordinate_pieces(
    source: InputFile,
    chunks: Chunks,
    shape: tuple[int, int],
    declared: int,
    width: int,
    one_triangle: bool = False,
) -> Iterator[Piece]:
    sides: set[bool] = set()
    for block, first, chunk in _blocks(source, chunks, width, declared):
        rows, columns = block[:, 0], block[:, 1]
        inside = (rows >= 1) & (rows <= shape[0]) & (columns >= 1) & (columns <= shape[1])
        inside &= (rows == rows.round()) & (columns == columns.round())
        if not inside.all():
            number, line = _entry_lines(first, chunk)[inside.argmin()]
            raise source.error(
                f"{name_some([line])} has an index out of range. Indices are whole numbers that "
                f"count from 1, and the header declares {shape[0]:,} × {shape[1]:,}.",
                number,
            )
        if one_triangle:
            sides.update(np.unique((rows > columns)[rows != columns]).tolist())
            if len(sides) > 1:
                raise source.error(
                    "it is called symmetric but lists both triangles. Call it 'general'.", 1
                )
        values = block[:, 2].copy() if width == 3 else np.ones(len(block), np.int64)
        yield Piece(rows.astype(np.int32) - 1, columns.astype(np.int32) - 1, values, source.done)


def _array_pieces(
    source: InputFile, chunks: Chunks, shape: tuple[int, int], lower: bool
) -> Iterator[Piece]:
    """Yield values that are listed column by column, from the diagonal down if `lower`."""
    heights = shape[0] - np.arange(shape[1]) * lower
    ends, seen = np.cumsum(heights), 0
    for block, _, _ in _blocks(source, chunks, 1, int(heights.sum())):
        at = np.flatnonzero(block)
        columns = np.searchsorted(ends, at + seen, side="right")
        yield Piece(at + seen - ends[columns] + shape[0], columns, block[at, 0], source.done)
        seen += len(block)
