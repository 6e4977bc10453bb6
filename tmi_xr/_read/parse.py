"""A file's entries, checked and counted as they stream past."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import name_some
from tmi_xr._read.formats.registry import FORMATS
from tmi_xr._read.formats.stream import Labels, Options, Piece, check_shape, check_unique
from tmi_xr._read.inputs import Inputs

_LARGEST_EXACT = 2**53


class Parse:
    """Iterate once for the non-zeros. After that, `labels`, `shape` and `dtype` are known."""

    labels: Labels
    shape: tuple[int, int]

    def __init__(self, inputs: Inputs, options: Options, *, for_store: bool = False) -> None:
        self._inputs, self._options = inputs, options
        self._source, self._format = inputs.whole, FORMATS[inputs.format]
        self._unique = for_store or self._format.unique_labels
        self._whole = self._single = True
        self._not_finite: tuple[int, int, float] | None = None

    @property
    def dtype(self) -> type[Any]:
        """Counts are integers however they were written, and other values keep their precision."""
        return np.int64 if self._whole else np.float32 if self._single else np.float64

    def __iter__(self) -> Iterator[Piece]:
        stream = self._inputs.stream(self._options)
        while True:
            try:
                piece = next(stream)
            except StopIteration as end:
                self._finish(end.value)
                return
            yield self._checked(piece)

    def _checked(self, piece: Piece) -> Piece:
        samples, states, values, done = piece
        if not (filled := values != 0).all():
            samples, states, values = samples[filled], states[filled], values[filled]
        if values.size:
            if not (finite := np.isfinite(values)).all():
                at = finite.argmin()
                self._not_finite = self._not_finite or (samples[at], states[at], values[at])
            self._single &= values.dtype.kind == "f" and values.dtype.itemsize <= 4
            self._whole = (
                self._whole
                and max(-float(values.min()), float(values.max())) <= _LARGEST_EXACT
                and (values.dtype.kind != "f" or bool((values == np.trunc(values)).all()))
            )
        return Piece(
            samples.astype(np.int32, copy=False), states.astype(np.int32, copy=False), values, done
        )

    def _finish(self, labels: Labels) -> None:
        if self._format.relabel:
            labels = labels._replace(states=self._format.relabel(labels.states))
        if not (states := labels.states.index).is_unique:
            turns = pd.Series(0, states).groupby(level=0).cumcount()
            self._source.warn(
                f"these state labels are repeated: {name_some(states[turns > 0].unique())}. The "
                "later ones get a suffix, such as '-1'."
            )
            apart = [f"{label}-{turn}" if turn else label for label, turn in turns.items()]
            labels = labels._replace(states=labels.states.set_axis(pd.Index(apart, dtype=object)))
        source, self.labels = self._source, labels
        self.shape = len(labels.samples), len(labels.states)
        check_shape(source, *self.shape)
        for dim, frame in zip(("sample", "state"), labels, strict=True):
            if not len(frame):
                raise source.error(f"the table has no {dim}s. Check that the file is complete.")
            check_unique(source, frame.index, dim, refuse=self._unique)
        if self._not_finite:
            row, column, value = self._not_finite
            raise source.error(
                f"sample {name_some([labels.samples.index[row]])}, state "
                f"{name_some([labels.states.index[column]])} holds {value}. Replace the values "
                "that are not finite, with 0 if nothing was observed."
            )


def concatenated(arrays: list[Array], dtype: Any) -> Array:
    return np.concatenate(arrays or [np.empty(0)], dtype=dtype, casting="unsafe")


def compressed(samples: Array, states: Array, values: Array, shape: tuple[int, int]) -> Rows:
    """Return entries as CSR. A cell that is listed twice gets the sum."""
    if samples.size and (samples[1:] >= samples[:-1]).all():
        pointers = np.searchsorted(samples, np.arange(shape[0] + 1, dtype=samples.dtype))
        index = np.int32 if samples.size < 2**31 else np.int64
        matrix = sparse.csr_array((values, states, pointers.astype(index)), shape=shape)
    else:
        matrix = sparse.csr_array((values, (samples, states)), shape=shape)
    matrix.sum_duplicates()
    return matrix
