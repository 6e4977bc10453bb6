"""Texts as a table of word counts."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from numbers import Integral, Real
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Rows
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.sparse_view import lazy_from_sparse
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.coords import storable
from tmi_xr._schema.data import as_data
from tmi_xr._words.record import Counting
from tmi_xr._words.tokens import Tokenizer, normalised, stop_set, words_of

Texts = Iterable[str] | Mapping[Hashable, str]


def from_texts(
    texts: Texts,
    *,
    sample: Iterable[Hashable] | None = None,
    vocabulary: Iterable[str] | None = None,
    min_df: int | float = 1,
    stop_words: str | Collection[str] | None = None,
    tokenizer: Tokenizer | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Count the words of some texts.

    The texts are read once, so they can come from a generator. The table records how its words
    were counted, and a model of it counts new texts in the same way.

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
        Words to leave out: a list, or `"english"` for scikit-learn's list and contractions such as
        "don't". In a list, too, `"english"` stands for those. They go through the tokenizer.
    tokenizer
        A function from a text, already in lower case, to a list of its words. By default a word is
        two or more of Unicode's word characters. Chinese, Japanese and Thai need their own.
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
    with progress_bar(progress, iterable=texts, desc="texts", unit=" texts") as shown:
        counts, words = count_words(shown, vocabulary, min_df, stop_words, tokenizer)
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
    vocabulary: Iterable[str] | None = None,
    min_df: int | float = 1,
    stop_words: str | Collection[str] | None = None,
    tokenizer: Tokenizer | None = None,
) -> tuple[Rows, xr.Variable]:
    """Return a CSR table with a row for each text, and its `state` coord with the record."""
    from sklearn.feature_extraction.text import CountVectorizer

    fewest_texts(min_df, 0)
    if tokenizer is not None and not callable(tokenizer):
        raise InputError(f"tokenizer must be a function such as str.split, not {tokenizer!r}.")
    if isinstance(stop_words, str):
        if stop_words != "english":
            raise InputError(f"stop_words must be 'english' or a list, not {stop_words!r}.")
        stop_words = [stop_words]
    stops = stop_set([] if stop_words is None else _words("stop_words", stop_words), tokenizer)
    wanted = None if vocabulary is None else _vocabulary(vocabulary, tokenizer)

    def analyse(numbered: tuple[int, str]) -> list[str]:
        position, text = numbered
        if not isinstance(text, str):
            raise InputError(
                f"The text at position {position:,} is {type(text).__name__}, not a string. Fill "
                "gaps with '', decode bytes, and join a list of words with ' '.join(words)."
            )
        return [word for word in words_of(text, tokenizer) if word not in stops]

    counter = CountVectorizer(analyzer=analyse, vocabulary=wanted, lowercase=False, dtype=np.int32)
    try:
        counts = sparse.csr_array(counter.fit_transform(enumerate(texts)))
    except ValueError as error:
        if not str(error).startswith("empty vocabulary"):
            raise
        raise InputError(
            "There are no texts, or they hold no words, or only stop words. Check them, and pass "
            "tokenizer= if a word can be a single letter."
        ) from None
    words, name = counter.get_feature_names_out(), None
    if tokenizer is not None:
        name = getattr(tokenizer, "__name__", type(tokenizer).__name__)
    if wanted is not None:
        return counts, xr.Variable("state", words, Counting(stops, name, None).attrs)
    fewest = fewest_texts(min_df, counts.shape[0])
    if not (kept := np.bincount(counts.indices) >= fewest).any():
        raise InputError(
            f"No word is in {fewest:g} or more of the {counts.shape[0]:,} texts. Lower min_df."
        )
    record = Counting(stops, name, np.asarray(min_df).item(), len(words))
    return counts[:, kept].sorted_indices(), xr.Variable("state", words[kept], record.attrs)


def fewest_texts(min_df: float, n_texts: int) -> float:
    """Return in how many texts a word must be."""
    whole = isinstance(min_df, Integral)
    if not isinstance(min_df, Real) or not 0 <= float(min_df) <= (np.inf if whole else 1):
        raise InputError(
            f"min_df must be a whole number of texts, or a share from 0 to 1, not {min_df!r}."
        )
    return min_df if whole else round(min_df * n_texts, 9)  # 0.07 × 100 is over 7


def _labelled(texts: Texts) -> tuple[Iterable[Hashable] | None, Iterable[str]]:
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
    return None, cast(Iterable[str], texts)


def _listed(name: str, values: Iterable[Hashable], of: str) -> pd.Index:
    if isinstance(values, str) or not np.iterable(values) or getattr(values, "ndim", 1) != 1:
        raise InputError(f"{name} must be a list of {of}, not {type(values).__name__}.")
    if isinstance(values, pd.Index):
        return values
    return pd.Index(values.values if isinstance(values, xr.DataArray) else list(values))


def _words(name: str, values: Iterable[Hashable]) -> list[str]:
    words = _listed(name, values, "words").tolist()
    if others := [word for word in words if not isinstance(word, str)]:
        raise InputError(f"{name} must hold only words, but it has {name_some(others)}.")
    return words


def _vocabulary(given: Iterable[str], tokenizer: Tokenizer | None) -> list[str]:
    if isinstance(given, Mapping):  # a CountVectorizer's vocabulary_
        given = sorted(given, key=given.__getitem__)
    words = _words("vocabulary", given)
    if not words:
        raise InputError("The vocabulary is empty. Leave it out to count every word.")
    if (repeated := pd.Index(words).duplicated()).any():
        raise InputError(
            f"The vocabulary repeats {name_some(pd.Index(words)[repeated])}. List each word once."
        )
    if tokenizer is None and (capitals := [word for word in words if word != normalised(word)]):
        raise InputError(
            f"Texts are put in lower case, with composed accents, so these words of the vocabulary "
            f"could never be found: {name_some(capitals)}. Write them that way too."
        )
    return sorted(words) if isinstance(given, set | frozenset) else words
