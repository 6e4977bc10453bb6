"""Plain texts: a folder with a `.txt` file for each document, or a file with one on each line."""

import os
from collections.abc import Generator, Iterator, Sequence

import pandas as pd

from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream, labelled
from tmi_xr._read.formats.vocabulary import words_in
from tmi_xr._words.texts import count_words

TEXT_FILE = (".txt", ".txt.gz")


def read_texts(source: InputFile, options: Options) -> Stream:
    return (_read_folder if source.is_folder() else _read_lines)(source, options)


def _read_lines(source: InputFile, options: Options) -> Stream:
    numbers: list[int] = []

    def lines() -> Iterator[str]:
        for number, line in source.lines():
            if line.strip():
                numbers.append(number)
                yield line

    words = yield from _counted(source, lines(), options)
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
    words = yield from _counted(files[0], texts, options)
    return Labels(labelled(os.path.splitext(n.removesuffix(".gz"))[0] for n in names), words)


def _counted(
    source: InputFile, texts: Iterator[str], options: Options
) -> Generator[Piece, None, pd.DataFrame]:
    """Stream the counts, and return the words, whose attrs record how they were counted."""
    vocabulary = options.vocabulary
    if isinstance(vocabulary, str | os.PathLike):
        vocabulary = list(filter(None, words_in(source.sibling(vocabulary))))
    stop_words = options.stop_words
    if isinstance(stop_words, str | os.PathLike) and stop_words != "english":
        if not (file := source.sibling(stop_words)).is_file():
            raise file.error("stop_words= takes 'english', or a file with one word a line.")
        stop_words = words_in(file)
    min_df = 1 if options.min_df is None else options.min_df
    counts, words = count_words(texts, vocabulary, min_df, stop_words)
    entries = counts.tocoo(copy=False)
    yield Piece(entries.row, entries.col, entries.data, 1.0)
    states = labelled(words.values)
    states.attrs.update(words.attrs)
    return states
