"""Plain texts: a folder with a `.txt` file for each document, or a file with one on each line."""

import os
from collections.abc import Generator, Iterator, Sequence
from tempfile import SpooledTemporaryFile

import numpy as np
import pandas as pd

from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream, labelled
from tmi_xr._read.formats.vocabulary import words_in
from tmi_xr._words.counter import WordCounter
from tmi_xr._words.tokens import Text

TEXT_FILE = (".txt", ".txt.gz")
WORD_OPTIONS = (
    "vocabulary",
    "min_df",
    "max_df",
    "max_words",
    "stop_words",
    "ngrams",
    "lowercase",
    "like",
)
_HELD_BYTES = 2**26  # of counts, past which they wait on disk
_TEXTS_A_STEP = 1000  # of the progress bar: a fraction of a second's work
_NOTHING = np.empty(0, int)


def read_texts(source: InputFile, options: Options) -> Stream:
    return (_read_folder if source.is_folder() else _read_lines)(source, options)


def _read_lines(source: InputFile, options: Options) -> Stream:
    numbers: list[int] = []

    def lines() -> Iterator[str]:
        for number, line in source.lines():
            if line.strip():
                numbers.append(number)
                yield line

    words = yield from counted(lines(), [source], options)
    samples = pd.DataFrame(index=pd.Index(numbers))
    samples.attrs["tmi_positions"] = 1
    return Labels(samples, words)


def _read_folder(folder: InputFile, options: Options) -> Stream:
    names = [name for name in folder.files_below() if name.lower().endswith(TEXT_FILE)]
    if not names:
        raise folder.error("this folder holds no .txt files.")
    labels = yield from read_documents([folder.inside(name) for name in names], names, options)
    # A corpus often has a folder for each class.
    if any(inner := [name.rpartition("/")[0] for name in names]):
        labels.samples["folder"] = inner
    return labels


def read_documents(files: Sequence[InputFile], names: list[str], options: Options) -> Stream:
    texts = ("".join(chunk for _, chunk in file.chunks()) for file in files)
    words = yield from counted(texts, files, options)
    return Labels(labelled(os.path.splitext(n.removesuffix(".gz"))[0] for n in names), words)


def counted(
    texts: Iterator[Text], sources: Sequence[InputFile], options: Options
) -> Generator[Piece, None, pd.DataFrame]:
    """Stream the counts, and return the words, whose attrs record how they were counted."""
    given = {name: getattr(options, name) for name in WORD_OPTIONS}
    if isinstance(options.vocabulary, str | os.PathLike):
        given["vocabulary"] = list(filter(None, words_in(sources[0].sibling(options.vocabulary))))
    if isinstance(options.stop_words, str | os.PathLike) and options.stop_words != "english":
        if not (file := sources[0].sibling(options.stop_words)).is_file():
            raise file.error("stop_words= takes 'english', or a file with one word a line.")
        given["stop_words"] = words_in(file)
    with SpooledTemporaryFile(_HELD_BYTES) as waiting:
        counter = WordCounter(waiting, **{n: v for n, v in given.items() if v is not None})
        for at, text in enumerate(texts, 1):
            counter.add(text)
            if not at % max(
                _TEXTS_A_STEP, len(sources) // 100
            ):  # no count is final yet, but a bar can move
                done = sum(source.done for source in sources) / len(sources)
                yield Piece(_NOTHING, _NOTHING, _NOTHING, done)
        (words, blocks), first = counter.finish(), 0
        for block in blocks:
            entries = block.tocoo(copy=False)
            yield Piece(entries.row + first, entries.col, entries.data, 1.0)
            first += block.shape[0]
    states = labelled(words.values)
    states.attrs.update(words.attrs)
    return states
