"""Text that lists only the non-zeros: UCI bag-of-words, Matrix Market, LDA-C and SVMlight.

SciPy's `mmread` holds the whole file, and takes "1,5" or "1.5" among integers for 1.
"""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Set
from itertools import chain
from typing import TypeVar

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.entries import Entries, Labels, are_whole, labelled, numbered
from tmi_xr._read.formats.numbers import parse_numbers
from tmi_xr._read.formats.texts import words_in
from tmi_xr._read.input_file import MAX_LABELS, InputFile

_Chunks = Iterator[tuple[int, str]]
_Vocabulary = tuple[str, list[str]] | None  # where the words came from, and the words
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


def read_uci(source: InputFile, entries: Entries) -> Labels:
    (documents, words, declared), chunks = _sizes(source, "documents", "words", "entries")
    vocabulary = _vocabulary(source)
    # gensim's header counts words only up to the last that is used. It pads the header's lines,
    # and saves X.vocab beside X. For other files, a longer vocabulary is the wrong one.
    padded = next(source.lines())[1].endswith("    ")
    unused = vocabulary and (padded or vocabulary[0].removesuffix(".gz").endswith(".vocab"))
    size = max(words, len(list(filter(None, vocabulary[1])))) if vocabulary and unused else words
    states = _states(source, vocabulary, size, first=1)
    for block in _blocks(source, chunks, (documents, words), declared, 3):
        entries.add(*block, source.done)
    return numbered(documents, 1), states


def read_matrix_market(source: InputFile, entries: Entries) -> Labels:
    if source.options.samples is None:
        raise source.error(
            "Matrix Market does not say which side holds the samples. Pass samples='rows' (as "
            "gensim writes) or samples='columns' (as 10x does). For a 10x matrix with its labels, "
            "read the folder, or pass format='10x'."
        )
    vocabulary = _vocabulary(source)
    rows, columns = add_matrix_market(source, entries)
    if entries.samples_in == "rows":
        return numbered(rows, 1), _states(source, vocabulary, columns, first=1)
    return _states(source, vocabulary, rows, first=1), numbered(columns, 1)


def add_matrix_market(source: InputFile, entries: Entries) -> tuple[int, int]:
    """Add the entries of a Matrix Market file, and return its shape."""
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
    for row, column, values in _blocks(source, chunks, (rows, columns), declared, width, symmetric):
        entries.add(row, column, values, source.done)
        if symmetric:
            off = row != column
            triangles.update(np.unique((row > column)[off]).tolist())
            entries.add(column[off], row[off], values[off], source.done)
    if len(triangles) > 1:
        raise source.error("it is called symmetric but lists both triangles. Call it 'general'.", 1)
    return rows, columns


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
                source.check_shape(*sizes[:2])
                return sizes, chain([(number + 1, text.read())], chunks)
    raise source.error(f"the file ends before it gives {wanted}.")


def _blocks(
    source: InputFile,
    chunks: _Chunks,
    shape: tuple[int, int],
    declared: int,
    width: int,
    lower: bool = False,
) -> Iterator[tuple[Array, Array, Array]]:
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
        yield rows, columns, np.ones(len(block)) if width == 2 else block[:, -1].copy()
    if seen < declared:
        raise source.error(
            f"the header declares {declared:,} entries, but the file ends after {seen:,}. "
            "It is truncated: copy or export it again."
        )


def read_ldac(source: InputFile, entries: Entries) -> Labels:
    """Each line has its number of terms, and then each `term:count`, in any order."""
    vocabulary = _vocabulary(source)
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
        entries.add(rows, terms[:, 0], terms[:, 1].copy(), source.done)
        seen, width = seen + len(sizes), max(width, int(terms[:, 0].max(initial=-1)) + 1)
    return numbered(seen, 0), _states(source, vocabulary, limit if vocabulary else width, first=0)


def read_svmlight(source: InputFile, entries: Entries) -> Labels:
    from sklearn.datasets import load_svmlight_file

    vocabulary, given = _vocabulary(source), source.options.first_feature
    if given not in (None, 0, 1):
        raise InputError(f"first_feature must be 0 or 1, not {given!r}.")
    shown = _first_feature(source) if given is None else given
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
        width, listed = max(width, int(rows.indices.max(initial=-1)) + 1), rows.tocoo()
        source.check_shape(len(targets) + len(own_targets), width)
        entries.add(listed.row + len(targets), listed.col, listed.data, source.done)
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
    return described, _states(source, vocabulary, size, first)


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
    return values.astype(np.int64) if are_whole(values) else values


def _vocabulary(corpus: InputFile) -> _Vocabulary:
    """Return the words that were given, or else those in the usual file beside the corpus."""
    given, name = corpus.options.vocabulary, corpus.name.removesuffix(".gz")
    if given is None:
        stem = name.rpartition(".")[0] or name
        usual = [f"{name}.vocab", f"{stem}.vocab", f"{stem}.tokens"]
        if name.startswith("docword"):
            usual.insert(0, name.replace("docword", "vocab", 1))
        elif name.endswith(".dat"):
            usual.append("vocab.txt")
        return (file.path, words_in(file)) if (file := corpus.beside(*usual)) else None
    if isinstance(given, str | os.PathLike):
        file = InputFile(given, corpus.options)
        return file.path, words_in(file)
    if not pd.api.types.is_list_like(given) or isinstance(given, Set | Mapping | pd.DataFrame):
        kind = type(given).__name__
        raise InputError(f"vocabulary must be a path or a list of words in order, not {kind}.")
    return "vocabulary=", [str(word) for word in given]


def _states(corpus: InputFile, vocabulary: _Vocabulary, size: int, first: int) -> pd.DataFrame:
    """Label `size` states with their words, or else with their numbers from `first`."""
    if vocabulary is None:
        return numbered(size, first)
    origin, words = vocabulary
    if len(words) != size:
        words = [word for word in words if word]
    if len(words) != size:
        raise corpus.error(
            f"it has {size:,} words, but the vocabulary ({origin}) has {len(words):,}. "
            "Pass vocabulary= the right one, with one word a line and no header."
        )
    return labelled(words)
