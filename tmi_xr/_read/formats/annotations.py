"""A file of metadata or taxonomy, as QIIME 2, R, pandas and spreadsheets write it."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.columns import (
    GAPS,
    INSDC_GAPS,
    ambiguous_number,
    converted,
    merged_cells,
    numeric_column,
    text_column,
)
from tmi_xr._read.formats.delimited import (
    Sheet,
    is_comment,
    is_id_name,
    open_sheet,
    split_cells,
)
from tmi_xr._read.formats.headers import metadata_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import NUMBER

# QIIME 2 writes q2, and scikit-bio sk.
_DIRECTIVE = re.compile(r"#(?:q2|sk):(types|missing)\b")
_SCHEMES = ("blank", "no-missing", "INSDC:missing")


class Annotations:
    """The cells of a file as text, so that any column can serve as the ids."""

    def __init__(self, source: InputFile, *, lineages: bool = False) -> None:
        self._source = source
        sheet = open_sheet(source, metadata_header)
        self._delimiter = sheet.delimiter
        self._directives: dict[str, list[str]] = {}
        rows = list(self._rows(sheet))
        self.names = sheet.header
        if lineages and source.dialect.header is None and _is_a_lineage_row(self.names):
            rows.insert(0, (sheet.header_line, self.names))
            width = max(len(cells) for _, cells in rows)
            self.names = ["id", "taxonomy", *(f"taxonomy_{at}" for at in range(2, width))]
        elif 2 * sum(len(cells) == len(self.names) + 1 for _, cells in rows) > len(rows) and (
            self.names[0] and not is_id_name(self.names[0])
        ):
            # R leaves out the first cell of the header.
            self.names = ["", *self.names]
        width = len(self.names)
        for number, cells in rows:
            if len(cells) > width:
                raise source.error(
                    f"{name_some(cells[:1])} has {len(cells)} cells, but the header has {width}. "
                    "Name every column, and quote any cell that holds the delimiter. If line "
                    f"{sheet.header_line} is not the header, pass the right one's number, as in "
                    f"{source.dialect.advice('header', number)}.",
                    number,
                )
        self._lines = np.array([number for number, _ in rows])
        padded = [cells + [""] * (width - len(cells)) for _, cells in rows]
        self.cells = np.array(padded, dtype=object).reshape(len(rows), width)

    def _rows(self, sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
        for number, line in sheet.rest:
            cells = split_cells(self._source, number, line, sheet.delimiter)
            if cells and (directive := _DIRECTIVE.match(cells[0])):
                self._directives[directive[1]] = cells
            # A comment may be the row of an id such as #12. If it is not, it matches no label.
            elif cells and (not is_comment(line) or len(cells) == len(sheet.header)):
                yield number, cells

    def frame(self, ids: int, rows: Array) -> pd.DataFrame:
        """Return the rows in a mask, with the named columns typed and column `ids` as the index."""
        cells = self.cells[rows]
        for at, name in enumerate(self.names):
            if at and not name and any(cells[:, at]):
                raise self._source.error(f"column {at + 1} has values but no name. Name it.")
        kept = [at for at, name in enumerate(self.names) if at != ids and name]
        columns = {at: self._column(at, cells[:, at].tolist(), self._lines[rows]) for at in kept}
        frame = pd.DataFrame(columns, index=range(len(cells)))
        frame.columns = pd.Index([self.names[at] for at in kept], dtype=object)
        return frame.set_axis(pd.Index(cells[:, ids], dtype=object))

    def _declared(self, directive: str, at: int, choices: tuple[str, ...]) -> str:
        cells = self._directives.get(directive, [])
        declared = cells[at] if 0 < at < len(cells) else ""
        if declared.lower() not in ("", *map(str.lower, choices)):
            raise self._source.error(
                f"{cells[0]} calls {self.names[at]!r} {declared!r}. "
                f"Use {' or '.join(map(repr, choices))}."
            )
        return declared.lower()

    def _column(self, at: int, cells: list[str], lines: Array) -> Array:
        if self._declared("missing", at, _SCHEMES) == "insdc:missing":
            cells = ["" if cell in INSDC_GAPS else cell for cell in cells]
        declared = self._declared("types", at, ("categorical", "numeric"))
        if declared == "categorical":
            return text_column(cells)
        typed = converted(cells, self._source.dialect.decimal, commas=self._delimiter != ",")
        if not declared:
            return typed if self._is_clear(self.names[at], cells, typed) else text_column(cells)
        if typed.dtype.kind in "if":
            return typed
        for number, cell in zip(lines, cells, strict=True):
            if cell not in GAPS and not NUMBER.fullmatch(cell):
                raise self._source.error(
                    f"{self._directives['types'][0]} calls {self.names[at]!r} numeric, but it "
                    f"holds {name_some([cell])}. Correct the cell, or call the column categorical.",
                    number,
                )
        return numeric_column(cells)

    def _is_clear(self, name: str, cells: list[str], typed: Array) -> bool:
        """Warn of a column that may or may not be numbers."""
        dialect = self._source.dialect
        if dialect.decimal:
            return True
        if cell := ambiguous_number(cells, self._delimiter):
            doubt = f"the mark in {cell!r} could set off decimals or thousands"
        elif pair := merged_cells(cells, typed):
            doubt = f"{pair[0]!r} and {pair[1]!r} would be the same number"
        else:
            return True
        self._source.warn(
            f"{name!r} is kept as text, since {doubt}. To read it as numbers, name the decimal "
            f"mark: {dialect.advice('decimal', '.')} or {dialect.advice('decimal', ',')}."
        )
        return False


def _is_a_lineage_row(cells: list[str]) -> bool:
    """Tell a row of Greengenes, SILVA or QIIME 1, which have no header, from a header."""
    if len(cells) < 2:
        return False
    return ";" in cells[1] or "__" in cells[1] or cells[1] in ("Unassigned", "Bacteria", "Archaea")
