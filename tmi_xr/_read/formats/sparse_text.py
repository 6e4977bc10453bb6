"""Text that lists only the non-zeros: UCI bag-of-words, Matrix Market, LDA-C and SVMlight.

SciPy's `mmread` holds the whole file, and takes "1,5" or "1.5" among integers for 1.
"""

import io
import re
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from typing import TypeVar

import numpy as np

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import parse_numbers
from tmi_xr._read.formats.stream import (
    MAX_LABELS,
    Labels,
    Options,
    Piece,
    Stream,
    check_shape,
    numbered,
)
from tmi_xr._read.formats.vocabulary import find_vocabulary, states_named

_Chunks = Iterator[tuple[int, str]]
_T = TypeVar("_T")

_BANNER = re.compile(
    r"\s*%%?matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|(?:unsigned-)?integer|pattern)"
    r"\s+(general|symmetric)\s*",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"^[ \t]*[%#].*", re.MULTILINE)
# What scikit-learn writes for a sample with no class and no feature, and skips when it reads.
_EMPTY_ROW = re.compile("^ $", re.MULTILINE)


def _parsed(source: InputFile, chunks: _Chunks, parse: Callable[[str], _T]) -> Iterator[_T]:
    """Parse each chunk. If that raises, name the first of its lines that fails by itself."""
    for first, chunk in chunks:
        try:
            yield parse(chunk)
        except ValueError:
            for number, line in enumerate(chunk.split("\n"), first):
                try:
                    parse(line)
                except ValueError as error:
                    raise source.error(
                        f"{name_some([line.strip()])} {error}. Correct the line; if it is the "
                        "last, the file may be truncated.",
                        number,
                    ) from error
            raise


def _are_indices(values: Array, first: int, size: int | tuple[int, int]) -> bool:
    return bool(((values >= first) & (values - first < size) & (values == values.round())).all())


def read_uci(source: InputFile, options: Options) -> Stream:
    (documents, words, entries), chunks = _sizes(source, "documents", "words", "entries")
    vocabulary = find_vocabulary(source, options.vocabulary)
    # gensim's header counts words only up to the last that is used. It pads the header's lines,
    # and saves X.vocab beside X. For other files, a longer vocabulary is the wrong one.
    padded = next(source.lines())[1].endswith("    ")
    unused = vocabulary and (padded or vocabulary[0].removesuffix(".gz").endswith(".vocab"))
    size = max(words, len(list(filter(None, vocabulary[1])))) if vocabulary and unused else words
    states = states_named(source, vocabulary, size, first=1)
    yield from _entries(source, chunks, (documents, words), entries, 3)
    return Labels(numbered(documents, 1), states)


def read_matrix_market(source: InputFile, options: Options) -> Stream:
    if options.samples is None:
        raise source.error(
            "Matrix Market does not say which side holds the samples. Pass samples='rows' (as "
            "gensim writes) or samples='columns' (as 10x does). For a 10x matrix with its labels, "
            "read the folder, or pass format='10x'."
        )
    vocabulary = find_vocabulary(source, options.vocabulary)
    n_samples, n_states = yield from matrix_market(source, options.samples)
    return Labels(numbered(n_samples, 1), states_named(source, vocabulary, n_states, first=1))


def matrix_market(source: InputFile, samples: str) -> Generator[Piece, None, tuple[int, int]]:
    """Stream a Matrix Market file, and return the numbers of samples and of states."""
    line, first = next(((n, text) for n, text in source.lines() if text.strip()), (1, ""))
    if not (banner := _BANNER.fullmatch(first.lower())):
        raise source.error(
            "expected '%%MatrixMarket matrix', then 'coordinate' or 'array', 'real', 'integer' or "
            f"'pattern', and 'general' or 'symmetric'; found {name_some([first])}.",
            line,
        )
    width = 1 if banner[1] == "array" else 2 if banner[2] == "pattern" else 3
    (rows, columns, *listed), chunks = _sizes(source, "rows", "columns", *["entries"][: width > 1])
    if (symmetric := banner[3] == "symmetric") and rows != columns:
        raise source.error(f"it is called symmetric, but its shape is {rows} × {columns}.", line)
    declared = listed[0] if listed else rows * (rows + 1) // 2 if symmetric else rows * columns
    triangles: set[bool] = set()
    for piece in _entries(source, chunks, (rows, columns), declared, width, symmetric):
        yield piece.oriented(samples)
        if symmetric:
            off = piece.samples != piece.states
            triangles.update(np.unique((piece.samples > piece.states)[off]).tolist())
            mirrored = Piece(piece.states[off], piece.samples[off], piece.values[off], piece.done)
            yield mirrored.oriented(samples)
    if len(triangles) > 1:
        raise source.error("it is called symmetric but lists both triangles. Call it 'general'.", 1)
    return (rows, columns) if samples == "rows" else (columns, rows)


def _sizes(source: InputFile, *names: str) -> tuple[list[int], _Chunks]:
    """Return the whole numbers that head the file, and the chunks after them."""
    sizes: list[int] = []
    wanted = f"the numbers of {', '.join(names)}"
    for first, chunk in (chunks := source.chunks()):
        for number, line in enumerate(text := io.StringIO(chunk), first):
            words = _COMMENT.sub("", line).split()
            if len(sizes) + len(words) > len(names) or not all(map(str.isdecimal, words)):
                raise source.error(f"expected {wanted}, not {name_some([line.strip()])}.", number)
            sizes += (int(word[:30]) for word in words)  # a longer one is past the limit too
            if len(sizes) == len(names):
                check_shape(source, *sizes[:2])
                return sizes, chain([(number + 1, text.read())], chunks)
    raise source.error(f"the file ends before it gives {wanted}.")


def _entries(
    source: InputFile,
    chunks: _Chunks,
    shape: tuple[int, int],
    declared: int,
    width: int,
    lower: bool = False,
) -> Iterator[Piece]:
    """Read lines of a row, a column and a value; of the first two; or of a value alone.

    Values alone go column by column, from the diagonal down if `lower`.
    """

    def parse(text: str) -> Array:
        text = _COMMENT.sub("", text) if "%" in text or "#" in text else text
        if (block := parse_numbers(text, None, width)) is None:
            raise ValueError(f"should be {width} number(s) with spaces between")
        if width > 1 and not _are_indices(block[:, :2], 1, shape):
            raise ValueError(
                "has an index out of range. Indices are whole numbers that count from 1, and the "
                f"header declares {shape[0]:,} × {shape[1]:,}"
            )
        return block

    seen, ends = 0, np.cumsum(shape[0] - np.arange(shape[1] if width == 1 else 0) * lower)
    for block in _parsed(source, chunks, parse):
        if (seen := seen + len(block)) > declared:
            raise source.error(f"the header declares {declared:,} entries, but there are more.")
        if width == 1:
            columns = np.searchsorted(ends, at := np.arange(seen - len(block), seen), "right")
            rows = at - ends[columns] + shape[0]
        else:
            rows, columns = block[:, :2].T.astype(np.int32) - 1
        values = np.ones(len(block)) if width == 2 else block[:, -1].copy()
        yield Piece(rows, columns, values, source.done)
    if seen < declared:
        raise source.error(
            f"the header declares {declared:,} entries, but the file ends after {seen:,}. "
            "It is truncated: copy or export it again."
        )


def read_ldac(source: InputFile, options: Options) -> Stream:
    """Each line has its number of terms, and then each `term:count`, in any order."""
    vocabulary = find_vocabulary(source, options.vocabulary)
    if vocabulary and not all(vocabulary[1]):
        raise source.error(
            f"word {vocabulary[1].index('') + 1} of the vocabulary ({vocabulary[0]}) is blank, so "
            "the words after it may be out of place. Remove the line, or put a word on it."
        )
    limit = len(vocabulary[1]) if vocabulary else MAX_LABELS

    def parse(text: str) -> tuple[list[int], Array]:
        lines = [line.split() for line in text.split("\n") if line.strip()[:1] not in ("", "#")]
        if any(words.pop(0) != str(len(words)) for words in lines):
            raise ValueError(
                "does not start with its number of terms. If that is a class, pass "
                "format='svmlight'"
            )
        terms = parse_numbers("\n".join(chain(*lines)), ":", 2)
        if terms is None or not _are_indices(terms[:, 0], 0, limit):
            raise ValueError(
                "has a pair that is not term:count, or is out of range. Terms count from 0, and "
                f"the {'vocabulary has' if vocabulary else 'limit is'} {limit:,} words"
            )
        return list(map(len, lines)), terms

    seen = width = 0
    for sizes, terms in _parsed(source, source.chunks(), parse):
        rows = np.repeat(np.arange(len(sizes)), sizes) + seen
        yield Piece(rows, terms[:, 0].astype(np.int32), terms[:, 1].copy(), source.done)
        seen, width = seen + len(sizes), max(width, int(terms[:, 0].max(initial=-1)) + 1)
    states = states_named(source, vocabulary, limit if vocabulary else width, first=0)
    return Labels(numbered(seen, 0), states)


def read_svmlight(source: InputFile, options: Options) -> Stream:
    from sklearn.datasets import load_svmlight_file

    vocabulary = find_vocabulary(source, options.vocabulary)
    if options.first_feature not in (None, 0, 1):
        raise InputError(f"first_feature must be 0 or 1, not {options.first_feature!r}.")
    shown = _first_feature(source) if options.first_feature is None else options.first_feature
    first = 1 if shown is None else shown

    def parse(text: str) -> tuple[Rows, list[tuple[float, ...]], Array]:
        file = io.BytesIO(_EMPTY_ROW.sub("nan", text).encode())
        try:
            return load_svmlight_file(file, multilabel=True, zero_based=not first, query_id=True)
        except (ValueError, OverflowError) as error:
            expected = "a target and then feature:value pairs in rising order"
            raise ValueError(f"is not {expected} ({str(error).rstrip('.'):.100})") from error

    targets: list[tuple[float, ...]] = []
    queries, width = [], 0
    for rows, own_targets, own_queries in _parsed(source, source.chunks(), parse):
        width, entries = max(width, int(rows.indices.max(initial=-1)) + 1), rows.tocoo()
        check_shape(source, len(targets) + len(own_targets), width)
        yield Piece(entries.row + len(targets), entries.col, entries.data, source.done)
        targets += own_targets
        queries += own_queries.tolist()
    size = max(width, len(vocabulary[1])) if vocabulary else width
    if shown is None and width < size:
        raise source.error(
            f"it uses neither feature 0 nor feature {size}, so the first word of the vocabulary "
            "could be either 0 or 1. Pass first_feature=0 if scikit-learn wrote it, or "
            "first_feature=1 for SVMlight, LIBSVM and gensim."
        )
    described = numbered(len(targets), 0).assign(target=_target_column(targets))
    if len(queries) == len(targets):
        described["qid"] = queries
    return Labels(described, states_named(source, vocabulary, size, first))


def _first_feature(source: InputFile) -> int | None:
    """The format counts from 1, but scikit-learn writes from 0, and may say so in a comment."""
    for _, chunk in source.chunks():
        if said := re.search("# Column indices are (zero|one)-based", chunk):
            return int(said[1] == "one")
        text = "\n" + re.sub("#.*", "", chunk)
        if any(f"{space}0:" in text for space in " \t\n"):
            return 0
    return None


def _target_column(targets: list[tuple[float, ...]]) -> Array | list[str]:
    """Return numbers or, where a sample may have several classes, text such as '1,3'."""
    if any(len(target) != 1 for target in targets):
        return [",".join(f"{v:.15g}" for v in target if not np.isnan(v)) for target in targets]
    values = np.array(targets).ravel()
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return values.astype(np.int64) if whole else values
