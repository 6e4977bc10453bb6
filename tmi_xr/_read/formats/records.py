"""Delimited text with a record in each row: long tables, metadata and taxonomies."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.delimited import Sheet, is_remark, open_sheet, trimmed
from tmi_xr._read.formats.headers import is_comment, metadata_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import (
    NUMBER,
    NumberParser,
    numeric_column,
    text_column,
    typed_column,
)
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream, batch_rows
from tmi_xr._read.formats.totals import is_summary_name
from tmi_xr._schema.coords import is_gap
from tmi_xr._schema.long_form import LongForm, three_columns

_DIRECTIVE = re.compile(r"#(?:q2|sk):(types|missing)\b")  # of QIIME 2 and of scikit-bio
_CHOICES = {
    "types": ("categorical", "numeric"),
    "missing": ("blank", "no-missing", "INSDC:missing"),
}
# The second cell of a row of Greengenes, SILVA or QIIME 1, whose files have no header.
_LINEAGE = re.compile(r".*(?:;|__).*|Unassigned|Bacteria|Archaea")


def text_frames(
    sheet: Sheet, skip: Callable[[list[str]], bool], weight: int = 0
) -> Iterator[pd.DataFrame]:
    """Yield batches of cells without padding, with the lines' numbers as the index.

    `weight` is the size of a row's long texts, in cells.
    """
    width, rows = len(sheet.header), (row for row in sheet.rows() if not skip(row[1]))
    while True:
        # One flat list, since a list for each row would keep the garbage collector busy.
        lines, flat = [], []
        for line, cells in islice(rows, batch_rows(width + weight)):
            lines.append(line)
            flat += cells if len(cells) == width else _fitted(sheet, line, cells)
        if not lines:
            return
        stripped = np.array(list(map(str.strip, flat)), object).reshape(-1, width)
        yield pd.DataFrame(stripped, lines, sheet.header, dtype=object)


def _fitted(sheet: Sheet, line: int, cells: list[str]) -> list[str]:
    width, cells = len(sheet.header), trimmed(cells)
    if len(cells) > width:
        raise sheet.source.error(
            f"{name_some(cells[:1])} has {len(cells)} cells, but the header has {width}. Name "
            "every column, and quote any cell that holds the delimiter. If line "
            f"{sheet.header_line} is not the header, pass the right one's number, as in "
            f"{sheet.source.dialect.advice('header', line)}.",
            line,
        )
    return cells + [""] * (width - len(cells))


def read_long(source: InputFile, options: Options) -> Stream:
    sample, state, value = names = [str(name) for name in three_columns(options.columns)]
    sheet = open_sheet(source, metadata_header, names)
    form = LongForm(names, [name for name in sheet.header if name], source.error)
    parser = NumberParser(source, [value], doubt_points=sheet.delimiter == ";")
    for batch in text_frames(sheet, is_remark):
        batch = _labelled_rows(source, batch, sample, state)
        values = parser.parse(batch.index, batch[sample].values, batch[value].tolist())
        yield Piece(*form.positions(batch), values[:, 0], source.done)
    parser.finish()
    samples, states = map(sheet.typed, form.described())
    _warn_of_misspellings(source, sample, samples.index)
    _warn_of_misspellings(source, state, states.index)
    return Labels(samples, states)


def _labelled_rows(source: InputFile, batch: pd.DataFrame, sample: str, state: str) -> pd.DataFrame:
    """Leave out totals, and refuse any other row that lacks a label."""
    lacking = (batch[sample].values == "") | (batch[state].values == "")
    for line, cells in zip(batch.index[lacking], batch.values[lacking].tolist(), strict=True):
        if not (total := next(filter(is_summary_name, cells), None)):
            raise source.error(
                f"this row, {name_some(cells)}, lacks its {sample!r} or its {state!r}. Fill it in, "
                "or take the row out. If this is the last line, the file may be truncated.",
                line,
            )
        source.warn(f"line {line}, {total!r}, is left out.")
    return batch[~lacking]


def _warn_of_misspellings(source: InputFile, name: str, labels: Collection[str]) -> None:
    """A label is typed again on every line, and a slip makes a sample or a state of its own."""
    first: dict[str, str] = {}
    for label in labels:
        other = first.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if other != label:
            source.warn(
                f"some labels in {name!r} differ only in case, accents' encoding or a last point, "
                f"and are kept apart, such as {name_some([other, label])}."
            )
            return


class Annotations:
    """`cells` has a file's rows as text, by line number, so that any column can be the ids."""

    def __init__(self, source: InputFile, *, lineages: bool = False) -> None:
        sheet = open_sheet(source, metadata_header)
        # A first row without its confidence is taken for R's header, and gains an empty cell.
        second = "".join([cell for cell in sheet.header if cell][1:2])
        if lineages and source.dialect.header is None and _LINEAGE.fullmatch(second):
            width = max(len(trimmed(cells)) for cells in [sheet.header, *sheet.head])
            names = ["id", "taxonomy", *(f"taxonomy_{at}" for at in range(2, width))]
            sheet = sheet.headless()._replace(header=names)
        self._source, self._sheet = source, sheet
        self._directives: dict[str, dict[str, str]] = {"types": {}, "missing": {}}
        empty = pd.DataFrame(columns=sheet.header, dtype=object)
        self.cells = pd.concat([*text_frames(sheet, self._is_comment)] or [empty])

    def _is_comment(self, cells: list[str]) -> bool:
        header = trimmed(self._sheet.header)
        if directive := _DIRECTIVE.match(cells[0].strip()):
            self._directives[directive[1]] = dict(zip(header[1:], cells[1:], strict=False))
        # A comment may be the row of an id such as #12. If it is not, it matches no label.
        return bool(directive) or (is_comment(cells) and len(trimmed(cells)) != len(header))

    def typed(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Give each named column of some of the `cells` its type."""
        if values := [cell for cell in cells.loc[:, cells.columns == ""].values.flat if cell]:
            raise self._source.error(f"the column with {name_some(values)} has no name. Name it.")
        return pd.DataFrame({n: self._column(n, column) for n, column in cells.items() if n})

    def _declared(self, directive: str, name: str) -> str:
        declared, choices = self._directives[directive].get(name, "").strip(), _CHOICES[directive]
        if declared.lower() not in ("", *map(str.lower, choices)):
            raise self._source.error(
                f"its row of {directive} calls {name!r} {declared!r}. "
                f"Use {' or '.join(map(repr, choices))}."
            )
        return declared.lower()

    def _column(self, name: str, column: pd.Series) -> Array | pd.Categorical:
        cells, dialect = column.tolist(), self._source.dialect
        if self._declared("missing", name) == "insdc:missing":
            cells = ["" if is_gap(cell, declared=True) else cell for cell in cells]
        declared = self._declared("types", name)
        if declared == "categorical":
            # Only a pandas category keeps NA as a value. The first would be a test's reference.
            values = sorted(set(cells) - {""}, key=lambda cell: (is_gap(cell), cell))
            has_na = any(is_gap(cell) != is_gap(cell, declared=True) for cell in values)
            return pd.Categorical(text_column(cells), values) if has_na else text_column(cells)

        def warn(reason: str) -> None:
            self._source.warn(
                f"{name!r} is kept as text, since {reason}. To read it as numbers, pass "
                f"{dialect.advice('decimal', '.')} or {dialect.advice('decimal', ',')}."
            )

        if not declared:
            return typed_column(cells, dialect.decimal, self._sheet.delimiter, warn)
        typed = typed_column(cells, dialect.decimal, self._sheet.delimiter)
        if typed.dtype.kind in "if":
            return typed
        cells = ["nan" if is_gap(cell, among_numbers=True) else cell for cell in cells]
        for line, cell in zip(column.index, cells, strict=True):
            if cell != "nan" and not NUMBER.fullmatch(cell):
                raise self._source.error(
                    f"its row of types calls {name!r} numeric, but it holds {name_some([cell])}. "
                    "Correct the cell, or call the column categorical.",
                    line,
                )
        return numeric_column(cells)
