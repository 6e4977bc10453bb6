"""Entries in any order, put on disk and read back as blocks of whole rows."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np

from tmi_xr._arrays import Array, Rows
from tmi_xr._read.formats.stream import Piece
from tmi_xr._read.parse import compressed, concatenated

BLOCK_ENTRIES = 2**21


class _Run(NamedTuple):
    """Entries sorted by sample: where the samples, states and values start, and their types."""

    size: int
    offsets: list[int]
    dtypes: list[np.dtype[Any]]


class Spill:
    """An external sort in one pass: each block takes its own slice from every sorted run."""

    def __init__(self, file: IO[bytes], pieces: Iterable[Piece]) -> None:
        self._file = file
        self._runs: list[_Run] = []
        self._row_sizes = np.zeros(0, np.int64)
        waiting, size = [], 0
        for piece in pieces:
            waiting.append(piece)
            if (size := size + piece.values.size) >= BLOCK_ENTRIES:
                self._write(waiting)
                waiting, size = [], 0
        if size:
            self._write(waiting)

    def _write(self, pieces: list[Piece]) -> None:
        samples, states, values = (np.concatenate([p[at] for p in pieces]) for at in range(3))
        if (samples[1:] < samples[:-1]).any():
            order = np.argsort(samples, kind="stable")
            samples, states, values = samples[order], states[order], values[order]
        first, last = int(samples[0]), int(samples[-1])
        if last >= self._row_sizes.size:
            self._row_sizes = np.pad(self._row_sizes, (0, last + 1))
        self._row_sizes[first : last + 1] += np.bincount(samples - first)
        offsets = []
        for array in (samples, states, values):
            offsets.append(self._file.tell())
            self._file.write(array.data)
        self._runs.append(_Run(samples.size, offsets, [samples.dtype, states.dtype, values.dtype]))

    def _read(self, run: _Run, field: int, start: int, stop: int) -> Array:
        dtype = run.dtypes[field]
        self._file.seek(run.offsets[field] + start * dtype.itemsize)
        return np.frombuffer(self._file.read((stop - start) * dtype.itemsize), dtype)

    def blocks(self, shape: tuple[int, int], dtype: Any) -> Iterator[Rows]:
        ends = np.cumsum(self._row_sizes)
        marks = np.arange(BLOCK_ENTRIES, ends[-1] if ends.size else 0, BLOCK_ENTRIES)
        bounds = np.unique([0, *np.searchsorted(ends, marks, side="right"), shape[0]])
        bounds = bounds.astype(np.int32)
        cuts = [np.searchsorted(self._read(run, 0, 0, run.size), bounds) for run in self._runs]
        for at, (top, bottom) in enumerate(pairwise(bounds.tolist())):
            slices = [
                (run, int(cut[at]), int(cut[at + 1]))
                for run, cut in zip(self._runs, cuts, strict=True)
                if cut[at] < cut[at + 1]
            ]
            samples, states, values = (
                concatenated([self._read(run, field, *span) for run, *span in slices], kind)
                for field, kind in enumerate((np.int32, np.int32, dtype))
            )
            samples -= top
            yield compressed(samples, states, values, (bottom - top, shape[1]))
