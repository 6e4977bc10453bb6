"""The words of a corpus, which sit in a file of their own."""

import os
from collections.abc import Mapping, Sequence

import pandas as pd

from tmi_xr._errors import InputError
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import labelled, numbered


def find_vocabulary(
    corpus: InputFile, given: str | os.PathLike[str] | Sequence[str] | None
) -> tuple[str, list[str]] | None:
    """Return where the words came from and the words, or None if there are none."""
    if isinstance(given, str | os.PathLike):
        source: InputFile | None = corpus.sibling(given)
    elif given is None:
        source = corpus.beside(*_usual_names(corpus.name.removesuffix(".gz")))
    elif pd.api.types.is_list_like(given, allow_sets=False) and not isinstance(
        given, Mapping | pd.DataFrame
    ):
        return "vocabulary=", [str(word) for word in given]
    else:
        raise InputError(
            f"vocabulary must be a path or a list of words in order, not {type(given).__name__}."
        )
    return None if source is None else (source.path, words_in(source))


def words_in(source: InputFile) -> list[str]:
    words = [line.strip() for _, line in source.lines()]
    while words and not words[-1]:
        words.pop()
    return words


def _usual_names(name: str) -> list[str]:
    stem = name.rpartition(".")[0] or name
    names = [f"{name}.vocab", f"{stem}.vocab", f"{stem}.tokens"]
    if name.startswith("docword"):
        names.insert(0, name.replace("docword", "vocab", 1))
    elif name.endswith(".dat"):
        names.append("vocab.txt")
    return names


def states_named(
    corpus: InputFile, vocabulary: tuple[str, list[str]] | None, size: int, first: int
) -> pd.DataFrame:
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
