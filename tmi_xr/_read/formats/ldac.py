"""LDA-C: a line for each document, with its number of terms and then each `term:count`."""

import re

import numpy as np

from tmi_xr._errors import name_some
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import is_finite_number, parse_numbers
from tmi_xr._read.formats.stream import MAX_LABELS, Labels, Options, Piece, Stream, numbered
from tmi_xr._read.formats.vocabulary import find_vocabulary, states_named

_TERM = re.compile(r"([0-9]{1,18}):(.*)")


def read_ldac(source: InputFile, options: Options) -> Stream:
    vocabulary = find_vocabulary(source, options.vocabulary)
    if vocabulary and not all(vocabulary[1]):
        raise source.error(
            f"word {vocabulary[1].index('') + 1} of the vocabulary ({vocabulary[0]}) is blank, so "
            "the words after it may be out of place. Remove the line, or put a word on it."
        )
    limit = len(vocabulary[1]) if vocabulary else MAX_LABELS
    documents = width = 0
    for first, chunk in source.chunks():
        terms: list[str] = []
        sizes = []
        for number, line in enumerate(chunk.split("\n"), first):
            words = line.split()
            if not words or words[0].startswith("#"):
                continue
            if words[0] != str(len(words) - 1):
                raise source.error(
                    f"the line starts with {name_some(words[:1])}, but {len(words) - 1:,} terms "
                    "follow. Correct it; if it is the last, the file may be truncated. If each "
                    "line starts with a class, pass format='svmlight'.",
                    number,
                )
            sizes.append(len(words) - 1)
            terms += words[1:]
        if terms:
            block = parse_numbers("\n".join(terms), ":", 2)
            if block is None or not _are_positions(block[:, 0], limit):
                raise _bad_term(source, first, chunk, limit, vocabulary is not None)
            rows = np.repeat(np.arange(documents, documents + len(sizes)), sizes)
            width = max(width, int(block[:, 0].max()) + 1)
            yield Piece(rows, block[:, 0], block[:, 1].copy(), source.done)
        documents += len(sizes)
    states = states_named(source, vocabulary, limit if vocabulary else width, first=0)
    return Labels(numbered(documents, 0), states)


def _are_positions(values: np.ndarray, limit: int) -> bool:
    return bool(((values >= 0) & (values < limit) & (values == values.round())).all())


def _bad_term(source: InputFile, first: int, chunk: str, limit: int, named: bool) -> Exception:
    for number, line in enumerate(chunk.split("\n"), first):
        for word in [] if line.lstrip().startswith("#") else line.split()[1:]:
            term = _TERM.fullmatch(word)
            if not term or not is_finite_number(term[2]):
                return source.error(f"expected term:count, not {name_some([word])}.", number)
            if int(term[1]) >= limit:
                bound = "the vocabulary has" if named else "the limit is"
                return source.error(
                    f"the index in {name_some([word])} is out of range: terms count from 0, and "
                    f"{bound} {limit:,} words.",
                    number,
                )
    return source.error("the terms from here on are not plain numbers.", first)
