"""What every parser makes: pieces of a table in any order, and then its labels."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.input_file import InputFile

MAX_LABELS = 10**8
MAX_CELLS = 10**13
PIECE_CELLS = 2**20


class Piece(NamedTuple):
    """Some entries, by position from 0. `done` is the share of the file that has been read."""

    samples: Array
    states: Array
    values: Array
    done: float


class Labels(NamedTuple):
    """Frames whose index is the labels and whose columns are the metadata."""

    samples: pd.DataFrame
    states: pd.DataFrame


Stream: TypeAlias = Generator[Piece, None, Labels]


@dataclass(frozen=True)
class Options:
    samples: str | None = None
    vocabulary: Any = None
    layer: str | None = None
    level: Any = None
    columns: Any = None
    strand: str | None = None
    text: str | None = None
    min_df: Any = None
    stop_words: Any = None


class NoSuchLevelError(InputError):
    """A profile has no rows at the level that was asked for. Among many, it is an empty sample."""


def dense_piece(block: Array, first_row: int, done: float) -> Piece:
    """Return the non-zeros of a block whose rows are samples."""
    at = np.flatnonzero(block != 0)
    rows, columns = np.divmod(at, max(1, block.shape[1]))
    return Piece(rows + first_row, columns, block.ravel()[at], done)


def changed(stream: Stream, change: Callable[[Piece], Piece]) -> Stream:
    """Change each piece of a stream, and pass its labels on."""
    while True:
        try:
            piece = next(stream)
        except StopIteration as end:
            return end.value
        yield change(piece)


def transposed(stream: Stream) -> Stream:
    """Swap the samples and the states of a stream."""
    labels = yield from changed(stream, lambda p: Piece(p.states, p.samples, p.values, p.done))
    return Labels(labels.states, labels.samples)


def labelled(labels: Iterable[str], columns: dict[str, Any] | None = None) -> pd.DataFrame:
    index = pd.Index(list(labels), dtype=object)
    if not columns:
        return pd.DataFrame(np.empty((len(index), 0)), index)
    return pd.DataFrame(columns, index=range(len(index))).set_axis(index)


def numbered(size: int, first: int) -> pd.DataFrame:
    return pd.DataFrame(index=pd.RangeIndex(first, first + size))


def check_shape(source: InputFile, rows: int, columns: int) -> None:
    if max(rows, columns) > MAX_LABELS or rows * columns > MAX_CELLS:
        raise source.error(
            f"a table of {rows:,} × {columns:,} is past the limit of {MAX_LABELS:,} "
            f"samples or states and {MAX_CELLS:.0e} cells. Check that the file is not damaged, "
            "or split the table."
        )


def check_unique(source: InputFile, labels: pd.Index, dim: str, *, refuse: bool) -> None:
    if labels.is_unique:
        return
    found = f"these {dim} labels are repeated: {name_some(labels[labels.duplicated()].unique())}."
    if refuse:
        raise source.error(f"{found} Give each {dim} a label of its own in the file.")
    source.warn(f"{found} Make them unique with .assign_coords({dim}=...) before a fit.")
