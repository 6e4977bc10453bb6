"""A dense table as a stream, without the rows and columns that are not data, such as totals."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Stream, check_shape, dense_piece, labelled

_SUMMARY = re.compile(
    r"(?:(?:grand|row|col|column|sub|base)[ _.-]?)?"
    r"(?:totals?|sums?|summe|gesamt|(?P<mean>means?|average))(?:[ _.](?:count|read)s?)?:?",
    re.IGNORECASE,
)
_OF_GENES = re.compile(
    r"(?:(?:gene|transcript|exon|effective|eff|seq)[ _.]?)?(?:length|len|width)|strand|seqnames?"
    r"|chr|chrom|chromosome(?:_name)?|gc[ _.]content|(?:entrez(?:[ _.]?gene)?)(?:[ _.]?id)?"
    r"|tax(?:on|onomy)?[ _.]?id",
    re.IGNORECASE,
)
_POSITION = re.compile(r"(?:gene_|chrom|tx)?(?:start|end|stop)(?:_position)?", re.IGNORECASE)
# The reads that HTSeq and STAR assign to no gene.
_UNASSIGNED = re.compile(
    r"__(?:no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)"
)
_ROUNDING = 1e-3  # a spreadsheet's total is of cells that it may have saved with few digits


def is_summary_name(label: str) -> bool:
    return bool(_SUMMARY.fullmatch(label))


def not_samples(names: Collection[str], states: Collection[str]) -> set[str]:
    """Return the names, on the samples' side of a table, of what describes the states."""
    found = {name for name in names if _SUMMARY.fullmatch(name) or _OF_GENES.fullmatch(name)}
    if found and sum(map(str.isalpha, set(names).intersection(states) - found)) > 1:
        return set()  # a table of words by words, of which one may be "length"
    # Without a chromosome beside them, "start" and "end" may be times of sampling.
    placed = any(name.lower().startswith(("chr", "seqname")) for name in found)
    return found | {name for name in names if placed and _POSITION.fullmatch(name)}


def dense_table(
    source: InputFile,
    batches: Iterable[tuple[pd.DataFrame, Array]],
    names: list[str],
    samples: str,
    numbering: bool = False,
) -> Stream:
    """Stream batches of rows, each with a frame that labels them, unless by `numbering`.

    `samples` is the side that holds them. On the other, "total" may be a word, so it is left out
    only if it sums the rest.
    """
    frames: list[pd.DataFrame] = []
    described, left_out = {}, []
    height, sums, columns = 0, _RunningSums(), np.ones(len(names), bool)
    for frame, block in batches:
        if not frames:
            columns = _data_columns(block, names)
        block, labels = block if columns.all() else block[:, columns], frame.index.tolist()
        others = not_samples(labels, names) if samples == "rows" else set()
        rows = np.array([not (label in others or _UNASSIGNED.fullmatch(label)) for label in labels])
        totals = sums.totals_in(block, labels, rows)
        rows[totals] = False
        for at in np.flatnonzero(~rows):
            left_out.append(labels[at])
            if labels[at] in others and at not in totals:
                described[labels[at]] = block[at].copy()
        check_shape(source, height + len(block), len(names))
        piece = dense_piece(block if rows.all() else block[rows], height, source.done)
        yield piece.oriented(samples)
        frames.append(frame[rows])
        height += len(frames[-1])
    every = np.array(names, object)
    if left_out := [*left_out, *every[~columns]]:
        source.warn(f"these are no samples or states, and are left out: {name_some(left_out)}.")
    frame = pd.concat(frames or [labelled([])])
    frame = frame.set_axis(pd.RangeIndex(1, height + 1)) if numbering else frame
    return Labels(frame, labelled(every[columns], described)).oriented(samples)


def _data_columns(block: Array, names: list[str]) -> Array:
    named = np.array(list(map(is_summary_name, names)))
    data = np.array([not _UNASSIGNED.fullmatch(name) for name in names])
    for at in np.flatnonzero(named):
        data[at] = not _sums_up(names[at], block[:, at], block[:, ~named].sum(1), sum(~named))
    return data


class _RunningSums:
    """The sum and the number of the rows so far, and of those since the last subtotal."""

    def __init__(self) -> None:
        self._sums, self._counts = np.zeros((2, 1)), np.zeros(2)

    def totals_in(self, block: Array, labels: list[str], data: Array) -> list[int]:
        """Find the rows that sum or average the `data` above them or, at the top, below them."""
        totals, start = [], 0
        for at in (at for at, label in enumerate(labels) if is_summary_name(label)):
            self._add(block[start:at][data[start:at]])
            row, below = block[at], block[at + 1 :]
            on_top = not self._counts[0] and len(below) > 1 and (row >= below.sum(0)).all()
            above = zip(self._sums, self._counts, strict=True)
            if is_total := on_top or any(_sums_up(labels[at], row, *each) for each in above):
                totals.append(at)
                self._sums[1] = self._counts[1] = 0
            start = at + is_total
        self._add(block[start:][data[start:]])
        return totals

    def _add(self, rows: Array) -> None:
        self._sums, self._counts = self._sums + rows.sum(0), self._counts + len(rows)


def _sums_up(name: str, values: Array, sums: Array, count: float) -> bool:
    """Tell whether most values are the sums or the means of `count` others. Some may be stale."""
    is_mean = (found := _SUMMARY.fullmatch(name)) and found["mean"]
    right = np.isclose(values, sums / max(1, count) if is_mean else sums, _ROUNDING, 0)
    return bool(count > 1 and 2 * np.count_nonzero(right & (sums != 0)) > np.count_nonzero(sums))
