"""Batches of a wide table's rows as entries, without what is not data, such as totals."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.entries import Entries, Labels, labelled
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.taxonomy import RANKS, is_lineage_name

Batch = tuple[pd.DataFrame, Array]  # some rows' labels and other columns, and their numbers

TAXON_IDS = ("ncbi_tax_id", "clade_taxid")
_DESCRIPTIONS = ("sequence", "seq", "description", "name", "symbol", "gene_name")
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


def describes_states(name: str) -> bool:
    return is_lineage_name(name) or name.lower() in (*RANKS, *TAXON_IDS, *_DESCRIPTIONS)


def not_samples(names: Collection[str], states: Collection[str]) -> set[str]:
    """Return the names, on the samples' side of a table, of what describes the states."""
    found = {name for name in names if _SUMMARY.fullmatch(name) or _OF_GENES.fullmatch(name)}
    if found and sum(map(str.isalpha, set(names).intersection(states) - found)) > 1:
        return set()  # a table of words by words, of which one may be "length"
    # Without a chromosome beside them, "start" and "end" may be times of sampling.
    placed = any(name.lower().startswith(("chr", "seqname")) for name in found)
    return found | {name for name in names if placed and _POSITION.fullmatch(name)}


def add_batches(
    source: InputFile, batches: Iterable[Batch], names: list[str], entries: Entries, numbered: bool
) -> Labels:
    """Add rows, whose columns of numbers have these `names`. `numbered` rows have no labels.

    Among the states, "total" may be a word, so it is left out only if it sums the rest.
    """
    frames: list[pd.DataFrame] = []
    described, left_out = {}, []
    height, sums, columns = 0, _RunningSums(), np.ones(len(names), bool)
    for frame, block in batches:
        if not frames:
            columns = _data_columns(block, names)
        block, labels = block if columns.all() else block[:, columns], frame.index.tolist()
        others = not_samples(labels, names) if entries.samples_in == "rows" else set()
        rows = np.array([not (label in others or _UNASSIGNED.fullmatch(label)) for label in labels])
        totals = sums.totals_in(block, labels, rows)
        rows[totals] = False
        for at in np.flatnonzero(~rows):
            left_out.append(labels[at])
            if labels[at] in others and at not in totals:
                described[labels[at]] = block[at].copy()
        source.check_shape(height + len(block), len(names))
        entries.add_dense(block if rows.all() else block[rows], height, done=source.done)
        frames.append(frame[rows])
        height += len(frames[-1])
    every = np.array(names, object)
    if left_out := [*left_out, *every[~columns]]:
        source.warn(f"these are no samples or states, and are left out: {name_some(left_out)}.")
    frame = pd.concat(frames or [labelled([])])
    frame = frame.set_axis(pd.RangeIndex(1, height + 1)) if numbered else frame
    return frame, labelled(every[columns], described)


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


def warn_of_columns(source: InputFile, names: list[str], labels: Labels, entries: Entries) -> None:
    """Name the columns that were not taken for data, but for those that plainly describe states."""
    rows, data = labels[0], name_some(labels[1].index)
    names = [name for name in names if entries.samples_in == "rows" or not describes_states(name)]
    for what, kept in ("left out of the table, as coords", True), ("empty and are left out", False):
        if found := name_some([name for name in names if (name in rows) == kept]):
            source.warn(f"these columns are {what}: {found}. The data are in {data}.")


def no_side(source: InputFile, rows: list[str], columns: list[str]) -> InputError:
    return source.error(
        "the table does not say which side holds the samples. Pass samples='rows' if they are "
        f"{name_some(rows)}..., or samples='columns' if they are {name_some(columns)}... For a "
        "long table, with a line for each count, pass columns=(sample, state, value); for a column "
        "of documents, pass its name as text=."
    )


def long_table_error(source: InputFile, names: list[str]) -> InputError:
    return source.error(
        "this looks like a long table, with a line for each sample and state. Pass "
        f"columns=(sample, state, value), with three of {name_some(names, 10)}."
    )
