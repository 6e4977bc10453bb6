"""What every reader makes: pieces of a table in any order, and then its labels."""

import os
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError
from tmi_xr._read.formats.input_file import InputFile

MAX_LABELS = 10**8  # which take some GB as Python's strings
MAX_CELLS = 10**13  # a larger shape is more likely a damaged number than a table
PIECE_CELLS = 2**18  # enough that NumPy does the work, and few enough to stay in the cache
_FEWEST_ROWS = 8  # of a batch, however wide, so that a total can be checked against some


class Piece(NamedTuple):
    """Some entries, by position from 0. `done` is the share of the file that has been read."""

    samples: Array
    states: Array
    values: Array
    done: float

    def oriented(self, samples: str) -> "Piece":
        """Turn entries that go by row and column, if the samples are the "columns"."""
        return self if samples == "rows" else Piece(self.states, self.samples, *self[2:])


class Labels(NamedTuple):
    """Frames whose index is the labels and whose columns are the metadata."""

    samples: pd.DataFrame
    states: pd.DataFrame

    def oriented(self, samples: str) -> "Labels":
        return self if samples == "rows" else Labels(self.states, self.samples)


Stream: TypeAlias = Generator[Piece, None, Labels]


class Pieces:
    """A stream for a `for` loop, after which `labels` has what the stream returned."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[Piece]:
        self.labels: Labels = yield from self._stream


@dataclass(frozen=True)
class Options:
    """The arguments of `read` that say what to take from a file."""

    samples: str | None = None
    vocabulary: str | os.PathLike[str] | Sequence[str] | None = None
    layer: str | None = None
    level: str | float | None = None
    columns: Sequence[str] | None = None
    strand: str | None = None
    first_feature: int | None = None
    text: str | None = None
    min_df: int | float | None = None
    max_df: int | float | None = None
    max_words: int | None = None
    stop_words: str | os.PathLike[str] | Collection[str] | None = None
    ngrams: int | tuple[int, int] | None = None
    lowercase: bool | None = None
    like: xr.Dataset | xr.DataArray | None = None


class NoSuchLevelError(InputError):
    """A profile has no rows at the level that was asked for. Among many, it is an empty sample."""


def batch_rows(width: int) -> int:
    """Return how many rows of `width` cells to take at once. A row itself costs about 16."""
    return max(_FEWEST_ROWS, PIECE_CELLS // (width + 16))


def dense_piece(block: Array, first_row: int, done: float) -> Piece:
    """Return the non-zeros of a block whose rows are samples."""
    rows, columns = np.nonzero(block != 0)
    return Piece(rows + first_row, columns, block[rows, columns], done)


def labelled(labels: Iterable[str], columns: Mapping[str, object] | None = None) -> pd.DataFrame:
    return pd.DataFrame(columns or None, pd.Index(list(labels), dtype=object))


def numbered(size: int, first: int) -> pd.DataFrame:
    return pd.DataFrame(index=pd.RangeIndex(first, first + size))


def check_shape(source: InputFile, rows: int, columns: int) -> None:
    fix = "Check that the file is not damaged, or split the table."
    source.check_limit(max(rows, columns), MAX_LABELS, "samples or states", fix)
    source.check_limit(rows * columns, MAX_CELLS, "cells", fix)
