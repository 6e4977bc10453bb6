"""Texts as a table of word counts."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from io import BytesIO
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.sparse_view import lazy_from_sparse
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.coords import storable
from tmi_xr._schema.data import as_data
from tmi_xr._words.counter import WordCounter, listed
from tmi_xr._words.tokens import Text, Tokenizer

Texts = Iterable[Text] | Mapping[Hashable, Text]


def from_texts(
    texts: Texts,
    *,
    sample: Iterable[Hashable] | None = None,
    vocabulary: Iterable[str] | None = None,
    min_df: int | float = 1,
    max_df: int | float = 1.0,
    max_words: int | None = None,
    stop_words: str | Collection[str] | None = None,
    ngrams: int | tuple[int, int] = 1,
    lowercase: bool = True,
    tokenizer: Tokenizer | None = None,
    like: xr.Dataset | xr.DataArray | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Count the words of some texts.

    The texts are read once, so they can come from a generator. The table records how its words
    were counted, and a model of it counts new texts in the same way.

    Parameters
    ----------
    texts
        A string, or a list of tokens, for each document. The keys of a dict, or the index of a
        Series, label them.
    sample
        A label for each text. By default the texts' own labels, or else positions.
    vocabulary
        The words to count, in order, such as `model["state"]`. By default all words, sorted.
    min_df, max_df
        Leave out the words that are in fewer, or in more, texts than this. A float is a share of
        the texts. They do not shorten a given `vocabulary`, and nor does `max_words`.
    max_words
        Keep only so many of the commonest words that are left.
    stop_words
        Words to leave out: a list, or `"english"` for scikit-learn's list and contractions such as
        "don't". In a list, too, `"english"` stands for those. They go through the tokenizer.
    ngrams
        Also count phrases of up to so many words, which skip the stop words. A pair gives the
        fewest words and the most.
    lowercase
        Whether to put the texts in lower case first.
    tokenizer
        A function from a text to a list of its words. By default a word is two or more of Unicode's
        word characters, and Chinese, Japanese and Thai are cut by ICU's dictionaries.
    like
        A model or a table of texts, whose stop words, `ngrams` and `lowercase` are used.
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
    options = vocabulary, min_df, max_df, max_words, stop_words, ngrams, lowercase, tokenizer, like
    counter = WordCounter(BytesIO(), *options)
    with progress_bar(progress, iterable=texts, desc="texts", unit=" texts") as shown:
        for text in shown:
            counter.add(text)
    words, blocks = counter.finish()
    counts = sparse.vstack(list(blocks), format="csr")
    data = xr.DataArray(lazy_from_sparse(counts), dims=("sample", "state"), coords={"state": words})
    if (labels := own if sample is None else sample) is not None:
        labels = listed("sample", labels, "labels")
        if len(labels) != len(data) or labels.to_flat_index().hasnans:
            raise InputError(
                f"There are {len(labels.dropna()):,} sample labels for {len(data):,} texts. "
                "Give every text one label."
            )
        if labels.nlevels > 1:
            labels = pd.Index([",".join(map(str, label)) for label in labels])
        data = data.assign_coords(sample=storable(labels))
    return as_data(data).to_dataset(name="observed")


def _labelled(texts: Texts) -> tuple[Iterable[Hashable] | None, Iterable[Text]]:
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
    return None, cast(Iterable[Text], texts)
