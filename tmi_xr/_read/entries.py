"""A table's entries, checked as they stream past, and gathered in memory or sorted on disk."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import pairwise
from typing import IO

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._errors import name_some
from tmi_xr._read.formats.documents import noting_prose
from tmi_xr._read.formats.kraken import without_taxids
from tmi_xr._read.formats.stream import Labels, Options, Piece, Pieces, check_shape
from tmi_xr._read.inputs import Inputs
from tmi_xr._schema.single_cell import with_suffixes

BLOCK_ENTRIES = 2**20  # 16 MB: what `ingest` sorts and writes at a time
_LARGEST_EXACT = 2**53  # of the whole numbers in a float
_ENTRY = np.dtype([("sample", np.int32), ("state", np.int32), ("value", np.float64)])


class Entries:
    """Iterate once for the non-zeros. After that, `labels`, `shape` and `dtype` are known."""

    def __init__(self, inputs: Inputs, options: Options) -> None:
        self._inputs, self._options = inputs, options

    def __iter__(self) -> Iterator[Piece]:
        is_plain_table = self._inputs.format in ("csv", "tsv")
        with noting_prose(self._inputs.whole) if is_plain_table else nullcontext():
            yield from self._non_zeros()

    def _non_zeros(self) -> Iterator[Piece]:
        whole = single = True
        not_finite = None
        for samples, states, values, done in (pieces := Pieces(self._inputs.stream(self._options))):
            if not (filled := values != 0).all():
                samples, states, values = samples[filled], states[filled], values[filled]
            if not (finite := np.isfinite(values)).all() and not not_finite:
                not_finite = samples[~finite][0], states[~finite][0], values[~finite][0]
            if values.size:
                single &= values.dtype.kind == "f" and values.dtype.itemsize <= 4
                whole = whole and _are_whole(values.astype(float, copy=False))
            yield Piece(samples.astype(np.int32), states.astype(np.int32), values, done)
        # Counts are integers however they were written, and other values keep their precision.
        self.dtype = np.dtype(np.int64 if whole else np.float32 if single else np.float64)
        self.labels = self._checked(pieces.labels)
        self.shape = len(self.labels.samples), len(self.labels.states)
        if not_finite:
            row, column, value = not_finite
            raise self._inputs.whole.error(
                f"sample {name_some([self.labels.samples.index[row]])}, state "
                f"{name_some([self.labels.states.index[column]])} holds {value}. Replace the "
                "values that are not finite, with 0 if nothing was observed."
            )

    def _checked(self, labels: Labels) -> Labels:
        source, format, (samples, states) = self._inputs.whole, self._inputs.format, labels
        check_shape(source, len(samples), len(states))
        if not len(samples) or not len(states):
            lacking = "states" if len(samples) else "samples"
            raise source.error(f"the table has no {lacking}. Check that the file is complete.")
        if format in ("kraken", "bracken"):
            states = without_taxids(states)
        if format in ("h5ad", "loom", "10x"):  # barcodes repeat between runs
            samples = samples.set_axis(with_suffixes(samples.index, "sample", source.warn))
        if not samples.index.is_unique:
            repeated = name_some(samples.index[samples.index.duplicated()].unique())
            raise source.error(f"these sample labels are repeated: {repeated}. Give each its own.")
        return Labels(samples, states.set_axis(with_suffixes(states.index, "state", source.warn)))

    def gathered(self) -> Rows:
        """Return the table as CSR. A cell that is listed twice gets the sum."""
        parts = [*zip(*self, strict=True)] or [([],)] * 3
        # Each part is let go as soon as it is joined.
        samples, states, values = (
            np.concatenate(parts.pop(0), dtype=dtype, casting="unsafe")
            for dtype in (np.int32, np.int32, self.dtype)
        )
        return sparse.csr_array((values, (samples, states)), shape=self.shape)

    def sorted_in(self, file: IO[bytes], progress: bool | None) -> Iterator[Rows]:
        """Read all entries into `file`, in runs sorted by sample. Return the blocks of rows."""
        bounds, row_sizes = [0], np.zeros(1, np.int64)
        layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
        with progress_bar(progress, desc="Reading", total=1000, bar_format=layout) as bar:
            for run in self._runs(lambda done: bar.update(int(1000 * min(done, 1)) - bar.n)):
                file.write(run.take(np.argsort(run["sample"], kind="stable")).data)
                bounds.append(bounds[-1] + len(run))
                sizes = np.bincount(run["sample"], minlength=len(row_sizes))
                row_sizes = sizes + np.pad(row_sizes, (0, len(sizes) - len(row_sizes)))
        marks = np.searchsorted(row_sizes.cumsum(), range(0, bounds[-1], BLOCK_ENTRIES), "right")
        return self._merged(file, bounds, np.unique([0, *marks, self.shape[0]]))

    def _runs(self, report: Callable[[float], object]) -> Iterator[Array]:
        waiting, size = [np.empty(0, _ENTRY)], 0
        for piece in self:
            waiting.append(np.rec.fromarrays([*piece[:3]], _ENTRY))
            report(piece.done)
            if (size := size + piece.values.size) >= BLOCK_ENTRIES:
                yield np.concatenate(waiting)
                waiting, size = waiting[:1], 0
        report(1)
        yield np.concatenate(waiting)

    def _merged(self, file: IO[bytes], bounds: list[int], rows: Array) -> Iterator[Rows]:
        """Make a block between each two of `rows`, from a slice of every run."""

        def read(start: int, stop: int) -> Array:
            file.seek(start * _ENTRY.itemsize)
            return np.frombuffer(file.read((stop - start) * _ENTRY.itemsize), _ENTRY)

        cuts = [run[0] + np.searchsorted(read(*run)["sample"], rows) for run in pairwise(bounds)]
        for at, (top, bottom) in enumerate(pairwise(rows.tolist())):
            block = np.concatenate([read(*cut[at : at + 2]) for cut in cuts])
            entries = block["value"].astype(self.dtype), (block["sample"] - top, block["state"])
            yield sparse.csr_array(entries, (bottom - top, self.shape[1]))


def _are_whole(values: Array) -> bool:
    return bool(np.abs(values).max() <= _LARGEST_EXACT and (values == np.trunc(values)).all())
