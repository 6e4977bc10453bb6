"""Counting the words of any number of texts, in one reading."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from numbers import Integral, Real
from typing import IO

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.arguments import whole_number
from tmi_xr._words.record import GIVEN_TOKENS, Counting
from tmi_xr._words.tokens import Text, Tokenizer, as_tokens, normalised, stop_set, words_of

_BLOCK_WORDS = 2**20  # which take some tens of MB while they are counted


class WordCounter:
    """`add` each text, and then call `finish`. The options are those of `from_texts`.

    Which words are kept is known only at the end, so until then the counts wait in `file`.
    """

    def __init__(
        self,
        file: IO[bytes],
        vocabulary: Iterable[str] | None = None,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
        stop_words: str | Collection[str] | None = None,
        ngrams: int | tuple[int, int] = 1,
        lowercase: bool = True,
        tokenizer: Tokenizer | None = None,
        like: xr.Dataset | xr.DataArray | None = None,
    ) -> None:
        number_of_texts("min_df", min_df, 0), number_of_texts("max_df", max_df, 0)
        if tokenizer is not None and not callable(tokenizer):
            raise InputError(f"tokenizer must be a function such as str.split, not {tokenizer!r}.")
        if not isinstance(like, xr.Dataset | xr.DataArray | None):
            raise InputError(f"like must be a model or a table, not {type(like).__name__}.")
        earlier = None if like is None else Counting.of(like)
        record = earlier or Counting(lowercase=bool(lowercase), ngrams=_lengths(ngrams))
        stops = stop_set(_stop_list(stop_words), tokenizer, record.lowercase)
        name = getattr(tokenizer, "__name__", type(tokenizer).__name__)
        self._record = Counting(
            record.stop_words | stops,
            None if tokenizer is None else name,
            np.asarray(min_df).item(),
            lowercase=record.lowercase,
            ngrams=record.ngrams,
            max_words=None if max_words is None else whole_number("max_words", max_words),
        )
        self._file, self._tokenizer, self._max_df = file, tokenizer, max_df
        self._wanted = None if vocabulary is None else _vocabulary(vocabulary, self._record)
        self._columns: dict[str, int] = defaultdict(count().__next__)
        self._waiting: list[int] = []
        self._ends, self._n_texts, self._n_blocks = [0], 0, 0
        self._sums = np.zeros((2, 0), np.int64)  # of each word: its texts, and its count

    def add(self, text: Text) -> None:
        self._waiting += map(self._columns.__getitem__, self._states_of(text))
        self._ends.append(len(self._waiting))
        self._n_texts += 1
        if len(self._waiting) + len(self._ends) >= _BLOCK_WORDS:
            self._write()

    def finish(self) -> tuple[xr.Variable, Iterator[Rows]]:
        """Return the `state` coord with its record, and the table in blocks of rows."""
        self._write()
        seen = pd.Index(list(self._columns), dtype=object)
        if self._wanted is None:
            words, record = self._chosen(seen)
        else:
            words, record = self._wanted, replace(self._record, min_df=None, max_words=None)
        if not self._n_texts or not len(words):
            raise InputError(
                "There are no texts, or they hold no words, or only stop words. Check them, and "
                "pass tokenizer= if a word can be a single letter."
            )
        return xr.Variable("state", words.to_numpy(), record.attrs), self._blocks(seen, words)

    def _states_of(self, text: Text) -> list[str]:
        record = self._record
        if isinstance(text, str):
            words = words_of(text, self._tokenizer, record.lowercase)
        elif (tokens := as_tokens(text)) is not None:
            words = [normalised(token, record.lowercase) for token in tokens]
            if not record.tokenizer:
                self._record = replace(record, tokenizer=GIVEN_TOKENS)
        else:
            raise InputError(
                f"The text at position {self._n_texts:,} is {type(text).__name__}, and not a "
                f"string or a list of strings: {text!r:.60}. Fill gaps with '', and decode bytes. "
                "For words that are counted already, use from_table."
            )
        words = [word for word in words if word not in record.stop_words]
        if record.ngrams == (1, 1):
            return words
        lengths = range(record.ngrams[0], min(record.ngrams[1], len(words)) + 1)
        return [" ".join(words[at : at + n]) for n in lengths for at in range(len(words) - n + 1)]

    def _write(self) -> None:
        width, ones = len(self._columns), np.ones(len(self._waiting), np.int32)
        parts = ones, np.array(self._waiting, np.int32), self._ends
        (block := sparse.csr_array(parts, (len(self._ends) - 1, width))).sum_duplicates()
        for part in block.data, block.indices, block.indptr:
            np.save(self._file, part)
        self._sums = np.pad(self._sums, [(0, 0), (0, width - self._sums.shape[1])])
        self._sums += [np.bincount(block.indices, minlength=width), block.sum(axis=0)]
        self._waiting, self._ends, self._n_blocks = [], [0], self._n_blocks + 1

    def _chosen(self, seen: pd.Index) -> tuple[pd.Index, Counting]:
        """Return the words that pass the thresholds, sorted, and the record."""
        (in_texts, totals), record = self._sums, self._record
        fewest = number_of_texts("min_df", record.min_df, self._n_texts)
        too_common = in_texts > (most := number_of_texts("max_df", self._max_df, self._n_texts))
        if len(seen) and not (kept := (in_texts >= fewest) & ~too_common).any():
            raise InputError(
                f"No word is in at least {fewest:g} and at most {most:g} of the {self._n_texts:,} "
                "texts. Lower min_df, or raise max_df."
            )
        words = commonest(seen[kept], totals[kept], record.max_words) if len(seen) else seen
        return words, replace(record, n_words=len(seen), too_common=frozenset(seen[too_common]))

    def _blocks(self, seen: pd.Index, words: pd.Index) -> Iterator[Rows]:
        """Read the counts back, in the columns of `words`."""
        self._file.seek(0)
        columns = seen.get_indexer(words)  # −1, for a word never seen, picks an extra, empty column
        for _ in range(self._n_blocks):
            *parts, ends = (np.load(self._file) for _ in range(3))
            block = sparse.csr_array((*parts, ends), (len(ends) - 1, len(seen) + 1))
            yield block[:, columns].sorted_indices()


def commonest(words: pd.Index, totals: Array, n: int | None) -> pd.Index:
    """Return the `n` words with the largest totals, sorted. Ties go by the alphabet."""
    by_word = pd.Series(totals, words).sort_index()
    return by_word.index if n is None else by_word.nlargest(n).index.sort_values()


def number_of_texts(name: str, limit: object, n_texts: int) -> float:
    """Return a threshold, which is a whole number or else a share, as a number of texts."""
    whole = isinstance(limit, Integral)
    if not isinstance(limit, Real) or not 0 <= float(limit) <= (np.inf if whole else 1):
        raise InputError(
            f"{name} must be a whole number of texts, or a share from 0 to 1, not {limit!r}."
        )
    return float(limit) if whole else round(float(limit) * n_texts, 9)  # 0.07 × 100 is over 7


def listed(name: str, values: Iterable[Hashable], of: str) -> pd.Index:
    if isinstance(values, str) or not np.iterable(values) or getattr(values, "ndim", 1) != 1:
        raise InputError(f"{name} must be a list of {of}, not {type(values).__name__}.")
    if isinstance(values, pd.Index):
        return values
    return pd.Index(values.values if isinstance(values, xr.DataArray) else list(values))


def _lengths(ngrams: int | tuple[int, int]) -> tuple[int, int]:
    if not isinstance(ngrams, tuple | list) or len(ngrams) != 2:
        return 1, whole_number("ngrams", ngrams)
    fewest = whole_number("The first of ngrams", ngrams[0])
    return fewest, whole_number("The second of ngrams", ngrams[1], fewest)


def _stop_list(given: str | Collection[str] | None) -> list[str]:
    if not isinstance(given, str):
        return [] if given is None else _words("stop_words", given)
    if given != "english":
        raise InputError(f"stop_words must be 'english' or a list, not {given!r}.")
    return [given]


def _words(name: str, values: Iterable[Hashable]) -> list[str]:
    words = listed(name, values, "words").tolist()
    if others := [word for word in words if not isinstance(word, str)]:
        raise InputError(f"{name} must hold only words, but it has {name_some(others)}.")
    return words


def _vocabulary(given: Iterable[str], record: Counting) -> pd.Index:
    if isinstance(given, Mapping):  # a CountVectorizer's vocabulary_
        given = sorted(given, key=given.__getitem__)
    words = pd.Index(_words("vocabulary", given), dtype=object)
    if words.empty:
        raise InputError("The vocabulary is empty. Leave it out to count every word.")
    if not words.is_unique:
        repeated = name_some(words[words.duplicated()])
        raise InputError(f"The vocabulary repeats {repeated}. List each word once.")
    unlike = [word for word in words if word != normalised(word, record.lowercase)]
    if unlike and not record.tokenizer:
        raise InputError(
            f"Texts are put in lower case, with composed accents, so these words of the vocabulary "
            f"could never be found: {name_some(unlike)}. Write them that way too, or pass "
            "lowercase=False."
        )
    return words.sort_values() if isinstance(given, set | frozenset) else words
