"""Texts as a table of word counts."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import count
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.sparse_view import lazy_from_sparse
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.coords import storable
from tmi_xr._schema.data import as_data

Tokenizer = Callable[[str], Iterable[str]]

_BATCH_WORDS = 2**20


def from_texts(
    texts: Iterable[str] | Mapping[Any, str],
    *,
    sample: Any = None,
    vocabulary: Any = None,
    min_df: int | float = 1,
    stop_words: str | Collection[str] | None = None,
    tokenizer: Tokenizer | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Count the words of some texts, as scikit-learn's `CountVectorizer` does.

    The texts are read once, in batches, so a generator never has to hold them all.

    Parameters
    ----------
    texts
        Strings, one for each document. The keys of a dict, or the index of a Series, label them.
    sample
        A label for each text. By default the texts' own labels, or else positions.
    vocabulary
        The words to count, in order, such as `model["state"]`. By default all words, sorted.
    min_df
        Leave out the words that are in fewer texts than this. A float is a share of the texts.
        It does not shorten a given `vocabulary`.
    stop_words
        Words to leave out: a list, or `"english"` for scikit-learn's. They are split as the texts
        are, so "don't" leaves out "don".
    tokenizer
        A function from a text, already in lower case, to its words. By default a word is a run of
        two or more letters or digits. Chinese, Japanese, Thai and the scripts of India need their
        own.
    progress
        Show a bar. By default it shows in terminals and notebooks.

    Returns
    -------
    xarray.Dataset
        With the sparse variable `observed(sample, state)`. A text with no word is a row of zeros.

    Examples
    --------
    >>> import tmi_xr
    >>> ds = tmi_xr.from_texts(["The cat sat.", "Cat meets cat"], stop_words="english")
    >>> ds["state"].values.tolist(), ds["observed"].values.tolist()
    (['cat', 'meets', 'sat'], [[1, 0, 1], [2, 1, 0]])
    """
    own, texts = _labelled(texts)
    counts, words = count_words(texts, vocabulary, min_df, stop_words, tokenizer, progress)
    data = xr.DataArray(lazy_from_sparse(counts), dims=("sample", "state"), coords={"state": words})
    if (labels := own if sample is None else sample) is not None:
        labels = _listed("sample", labels, "labels")
        if len(labels) != len(data) or labels.to_flat_index().hasnans:
            raise InputError(
                f"There are {len(labels.dropna()):,} sample labels for {len(data):,} texts. "
                "Give every text one label."
            )
        if labels.nlevels > 1:
            labels = pd.Index([",".join(map(str, label)) for label in labels])
        data = data.assign_coords(sample=storable(labels))
    return as_data(data).to_dataset(name="observed")


def count_words(
    texts: Iterable[str],
    vocabulary: Any = None,
    min_df: int | float = 1,
    stop_words: str | Collection[str] | None = None,
    tokenizer: Tokenizer | None = None,
    progress: bool | None = None,
) -> tuple[Rows, Array]:
    """Return a CSR table with a row for each text, and the words of its columns."""
    whole = isinstance(min_df, Integral)
    if not isinstance(min_df, Real) or not 0 <= float(min_df) <= (np.inf if whole else 1):
        raise InputError(
            f"min_df must be a whole number of texts, or a share from 0 to 1, not {min_df!r}."
        )
    wanted = None if vocabulary is None else _vocabulary(vocabulary)
    # Each new word gets the next column.
    columns: dict[str, int] = defaultdict(count().__next__)
    columns.update({word: columns[word] for word in wanted or ()})
    analyser = _analyser(stop_words, tokenizer)
    with progress_bar(progress, iterable=texts, desc="texts", unit=" texts") as shown:
        documents = (map(columns.__getitem__, analyser(text)) for text in _strings(shown))
        batches = list(_batches(documents))
    if not batches:
        raise InputError("There are no texts. Check the selection or filter before this.")
    for batch in batches:
        batch.resize(batch.shape[0], len(columns))
    counts, words = sparse.vstack(batches, format="csr"), np.fromiter(columns, dtype=object)
    del batches
    if wanted is not None:
        return counts[:, : len(wanted)], words[: len(wanted)]
    fewest = min_df if whole else min_df * counts.shape[0]
    kept = np.flatnonzero(np.bincount(counts.indices, minlength=len(words)) >= fewest)
    if not len(kept):
        raise InputError(
            f"No word is in {fewest:g} or more of the {counts.shape[0]:,} texts. Lower min_df."
            if len(words)
            else "The texts hold no words, or only stop words. Check them, and pass tokenizer= if "
            "a word can be a single letter."
        )
    kept = kept[np.argsort(words[kept])]
    counts = counts[:, kept]
    counts.sort_indices()
    return counts, words[kept]


def _labelled(texts: Any) -> tuple[Any, Iterable[str]]:
    """Return the texts' own labels, if they have any, and the texts."""
    if isinstance(texts, pd.DataFrame):
        raise InputError(
            "Pass the one column that holds the texts, as in frame[name]. This frame has "
            f"{name_some(texts.columns)}."
        )
    if isinstance(texts, str | bytes) or not np.iterable(texts):
        raise InputError(
            f"texts must be a list of strings, not {type(texts).__name__}. Pass one text as "
            "[text], and open a file or a folder with tmi_xr.read(path, format='texts')."
        )
    if isinstance(texts, xr.DataArray):
        texts = texts.to_series()
    if isinstance(texts, pd.Series):
        return texts.index, texts
    if isinstance(texts, Mapping):
        return list(texts), texts.values()
    return None, texts


def _listed(name: str, values: Any, of: str) -> pd.Index:
    if isinstance(values, str) or not np.iterable(values) or getattr(values, "ndim", 1) != 1:
        raise InputError(f"{name} must be a list of {of}, not {type(values).__name__}.")
    if isinstance(values, pd.Index):
        return values
    return pd.Index(values.values if isinstance(values, xr.DataArray) else list(values))


def _words(name: str, values: Any) -> list[str]:
    words = _listed(name, values, "words").tolist()
    if others := [word for word in words if not isinstance(word, str)]:
        raise InputError(f"{name} must hold only words, but it has {name_some(others)}.")
    return words


def _vocabulary(given: Any) -> list[str]:
    if isinstance(given, Mapping):  # a CountVectorizer's vocabulary_
        given = sorted(given, key=given.__getitem__)
    words = _words("vocabulary", given)
    if not words:
        raise InputError("The vocabulary is empty. Leave it out to count every word.")
    if (repeated := pd.Index(words).duplicated()).any():
        raise InputError(
            f"The vocabulary repeats {name_some(pd.Index(words)[repeated])}. List each word once."
        )
    if capitals := [word for word in words if word != _folded(word)]:
        raise InputError(
            f"Texts are put in lower case, with composed accents, so these words of the vocabulary "
            f"could never be found: {name_some(capitals)}. Write them that way too."
        )
    return sorted(words) if isinstance(given, set | frozenset) else words


def _folded(text: str) -> str:
    """An accent that is stored apart from its letter would split the word."""
    return unicodedata.normalize("NFC", text.lower())


def _analyser(stop_words: Any, tokenizer: Any) -> Tokenizer:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

    if isinstance(stop_words, str):
        if stop_words != "english":
            raise InputError(
                f"stop_words must be 'english' or a list of words, not {stop_words!r}."
            )
        stop_words = ENGLISH_STOP_WORDS
    if tokenizer is not None and not callable(tokenizer):
        raise InputError(f"tokenizer must be a function such as str.split, not {tokenizer!r}.")
    split = CountVectorizer(tokenizer=tokenizer).build_tokenizer()
    if stop_words is None:
        return lambda text: split(_folded(text))
    stops = {_folded(word) for word in _words("stop_words", stop_words)}
    if tokenizer is None:  # "don't" is counted as "don"
        stops.update(split(" ".join(stops)))
    return lambda text: (word for word in split(_folded(text)) if word not in stops)


def _strings(texts: Iterable[Any]) -> Iterator[str]:
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(
                f"The text at position {position:,} is {type(text).__name__}, not a string. Fill "
                "gaps with '', decode bytes, and join a list of words with ' '.join(words)."
            )
        yield text


def _batches(documents: Iterable[Iterable[int]]) -> Iterator[Rows]:
    """Count the columns that each document lists. A batch is as wide as it needs to be."""
    listed: list[int] = []
    ends = [0]
    for document in documents:
        if len(listed) >= _BATCH_WORDS:
            yield _counted(listed, ends)
            listed, ends = [], [0]
        listed.extend(document)
        ends.append(len(listed))
    if len(ends) > 1:
        yield _counted(listed, ends)


def _counted(listed: list[int], ends: list[int]) -> Rows:
    columns = np.array(listed, np.int32)
    shape = len(ends) - 1, columns.max(initial=-1) + 1
    rows = sparse.csr_array((np.ones_like(columns), columns, np.array(ends, np.int32)), shape)
    rows.sum_duplicates()
    return rows.copy()  # which lets go of the room that the repeats took
