"""LDA-C: a line for each document, with its number of terms and then each `term:count`."""

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import parse_numbers
from tmi_xr._read.formats.stream import MAX_LABELS, Labels, Options, Piece, Stream, numbered
from tmi_xr._read.formats.vocabulary import find_vocabulary, states_named


def read_ldac(source: InputFile, options: Options) -> Stream:
    vocabulary = find_vocabulary(source, options.vocabulary)
    if vocabulary and not all(vocabulary[1]):
        raise source.error(
            f"word {vocabulary[1].index('') + 1} of the vocabulary ({vocabulary[0]}) is blank, so "
            "the words after it may be out of place. Remove the line, or put a word on it."
        )
    limit = len(vocabulary[1]) if vocabulary else MAX_LABELS
    seen = width = 0

    def parsed(terms: list[str]) -> Array | None:
        block = parse_numbers("\n".join(terms), ":", 2)
        if (
            block is None
            or ((block[:, 0] < 0) | (block[:, 0] >= limit) | (block[:, 0] % 1 > 0)).any()
        ):
            return None
        return block

    for first, chunk in source.chunks():
        lines = enumerate(map(str.split, chunk.split("\n")), first)
        documents = {number: words for number, words in lines if words and words[0][0] != "#"}
        for number, words in documents.items():
            if (declared := words.pop(0)) != str(len(words)):
                raise source.error(
                    f"the line starts with {name_some([declared])}, but {len(words):,} terms "
                    "follow. Correct it; if it is the last, the file may be truncated. If each "
                    "line starts with a class, pass format='svmlight'.",
                    number,
                )
        if (block := parsed([term for terms in documents.values() for term in terms])) is None:
            number = next(number for number, terms in documents.items() if parsed(terms) is None)
            term = next(term for term in documents[number] if parsed([term]) is None)
            raise source.error(
                f"expected term:count, but {name_some([term])} is not that, or is out of range. "
                f"Terms count from 0, and the {'vocabulary has' if vocabulary else 'limit is'} "
                f"{limit:,} words.",
                number,
            )
        rows = np.repeat(np.arange(len(documents)), list(map(len, documents.values()))) + seen
        yield Piece(rows, block[:, 0].astype(np.int32), block[:, 1].copy(), source.done)
        seen, width = seen + len(documents), max(width, int(block[:, 0].max(initial=-1)) + 1)
    states = states_named(source, vocabulary, limit if vocabulary else width, first=0)
    return Labels(numbered(seen, 0), states)
