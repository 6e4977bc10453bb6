"""What a reader makes: it adds a table's entries in any order, and then returns the labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import IO

import numpy as np
import pandas as pd
from scipy import sparse

from tmi_xr._arrays import Array, Rows

# Of the file's rows and of its columns: frames whose index is the labels, beside their metadata.
Labels = tuple[pd.DataFrame, pd.DataFrame]

BATCH_CELLS = 2**18  # enough that NumPy does the work, and few enough to stay in the cache
_FEWEST_ROWS = 8  # of a batch, however wide, so that a total can be checked against some
BLOCK_ENTRIES = 2**20  # 16 MB: what `ingest` sorts and writes at a time
_LARGEST_EXACT = 2**53  # of the whole numbers in a float
_ENTRY = np.dtype([("sample", np.int32), ("state", np.int32), ("value", np.float64)])


def labelled(labels: Iterable[str], columns: Mapping[str, object] | None = None) -> pd.DataFrame:
    return pd.DataFrame(columns or None, pd.Index(list(labels), dtype=object))


def numbered(size: int, first: int) -> pd.DataFrame:
    return pd.DataFrame(index=pd.RangeIndex(first, first + size))


def batch_rows(width: int) -> int:
    """Return how many rows of `width` cells to take at once. A row itself costs about 16."""
    return max(_FEWEST_ROWS, BATCH_CELLS // (width + 16))


def are_whole(values: Array) -> bool:
    return bool(((np.abs(values) <= _LARGEST_EXACT) & (values == np.trunc(values))).all())


class Entries:
    """A table's non-zeros, in memory. `report` is told the share of the input that is read."""

    def __init__(self, report: Callable[[float], object] = lambda done: None) -> None:
        self.report = report
        self.samples_in = "rows"  # of the file, or its "columns"
        self.parts: list[tuple[Array, Array, Array]] = []  # samples, states and values
        self.not_finite: tuple[int, int, float] | None = None  # the first such entry
        self._whole = self._single = True

    @property
    def dtype(self) -> type[np.number]:
        """Counts are integers however they were written, and other values keep their precision."""
        return np.int64 if self._whole else np.float32 if self._single else np.float64

    def add(self, rows: Array, columns: Array, values: Array, done: float = 1.0) -> None:
        """Add entries by their positions in the file, from 0. A cell that comes twice is summed."""
        samples, states = (rows, columns) if self.samples_in == "rows" else (columns, rows)
        if not (filled := values != 0).all():
            samples, states, values = samples[filled], states[filled], values[filled]
        if not self.not_finite and (wrong := ~np.isfinite(values)).any():
            self.not_finite = samples[wrong][0], states[wrong][0], values[wrong][0]
        if values.size:
            self._single &= values.dtype in (np.float16, np.float32)
            self._whole = self._whole and are_whole(values.astype(float, copy=False))
            self.parts.append((samples.astype(np.int32), states.astype(np.int32), values))
        self.report(done)

    def add_dense(self, block: Array, top: int = 0, left: int = 0, done: float = 1.0) -> None:
        rows, columns = np.nonzero(block != 0)
        self.add(rows + top, columns + left, block[rows, columns], done)

    def _taken(self, dtype: type[np.number]) -> Iterator[Array]:
        """Empty the parts into the samples, the states and the values, one at a time."""
        columns, self.parts = [*zip(*self.parts, strict=True)] or [([],)] * 3, []
        for own in np.int32, np.int32, dtype:
            yield np.concatenate(columns.pop(0), dtype=own, casting="unsafe")

    def matrix(self, shape: tuple[int, int]) -> Rows:
        samples, states, values = self._taken(self.dtype)
        return sparse.csr_array((values, (samples, states)), shape)


class EntriesOnDisk(Entries):
    """An external merge sort: entries go to `file` in runs, each of which is sorted by sample."""

    def __init__(self, file: IO[bytes], report: Callable[[float], object]) -> None:
        super().__init__(report)
        self._file, self._run_ends, self._held = file, [0], 0
        self._row_sizes = np.zeros(1, np.int64)

    def add(self, rows: Array, columns: Array, values: Array, done: float = 1.0) -> None:
        super().add(rows, columns, values, done)
        self._held += len(values)
        if self._held >= BLOCK_ENTRIES:
            self._write_run()

    def _write_run(self) -> None:
        run = np.rec.fromarrays([*self._taken(np.float64)], _ENTRY)
        self._file.write(run.take(np.argsort(run["sample"], kind="stable")).data)
        self._run_ends.append(self._run_ends[-1] + len(run))
        sizes = np.bincount(run["sample"], minlength=len(self._row_sizes))
        sizes[: len(self._row_sizes)] += self._row_sizes
        self._row_sizes, self._held = sizes, 0

    def _read(self, start: int, stop: int) -> Array:
        self._file.seek(start * _ENTRY.itemsize)
        return np.frombuffer(self._file.read((stop - start) * _ENTRY.itemsize), _ENTRY)

    def blocks(self, shape: tuple[int, int]) -> Iterator[Rows]:
        """Yield the table in blocks of rows, each from a slice of every run."""
        self._write_run()
        marks = range(0, self._run_ends[-1], BLOCK_ENTRIES)
        tops = np.unique([0, *np.searchsorted(self._row_sizes.cumsum(), marks, "right"), shape[0]])
        runs = pairwise(self._run_ends)
        cuts = [run[0] + np.searchsorted(self._read(*run)["sample"], tops) for run in runs]
        for at, (top, bottom) in enumerate(pairwise(tops.tolist())):
            block = np.concatenate([self._read(*cut[at : at + 2]) for cut in cuts])
            entries = block["value"].astype(self.dtype), (block["sample"] - top, block["state"])
            yield sparse.csr_array(entries, (bottom - top, shape[1]))
