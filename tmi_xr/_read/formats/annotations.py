"""A file of metadata or taxonomy, as QIIME 2, R, pandas and spreadsheets write it."""

import csv
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tmi_xr._errors import name_some, warn
from tmi_xr._kernels.arrays import Array
from tmi_xr._read.formats.columns import (
    GAPS,
    ambiguous_number,
    numeric_column,
    text_column,
    typed_column,
)
from tmi_xr._read.formats.delimited import (
    Sheet,
    is_comment,
    is_id_name,
    open_sheet,
    split_cells,
    trimmed,
)
from tmi_xr._read.formats.headers import metadata_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import NUMBER


class Annotations:
    """The cells of a file as text, so that any column can serve as the ids."""

    def __init__(self, source: InputFile, *, lineages: bool = False) -> None:
        self._source = source
        sheet = open_sheet(source, metadata_header)
        self._delimiter = sheet.delimiter
        self._types: list[str] = []
        rows = list(self._rows(sheet))
        self.names = sheet.header
        if lineages and _is_a_lineage_row(self.names):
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
                    "Name every column, and quote any cell that holds the delimiter.",
                    number,
                )
        self._lines = np.array([number for number, _ in rows])
        padded = [cells + [""] * (width - len(cells)) for _, cells in rows]
        self.cells = np.array(padded, dtype=object).reshape(len(rows), width)

    def _rows(self, sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
        for number, line in sheet.rest:
            if not is_comment(line):
                if cells := self._cells(number, line, sheet):
                    yield number, cells
                continue
            cells = split_cells(self._source, number, line, sheet.delimiter)
            if cells[0] == "#q2:types":
                self._types = [cell.lower() for cell in cells]
            elif len(cells) == len(sheet.header):
                # It may be the row of an id such as #12. If it is a comment, it matches no label.
                yield number, cells

    def _cells(self, number: int, line: str, sheet: Sheet) -> list[str]:
        if '"' not in line:
            return split_cells(self._source, number, line, sheet.delimiter)

        # The reader asks for another line only while a quoted cell is open.
        def lines() -> Iterator[str]:
            yield line.strip(" ") + "\n"
            # Not `yield from`, which would close the file along with this generator.
            for _, more in sheet.rest:
                yield more + "\n"
            raise csv.Error("the file ends inside a quoted cell")

        try:
            reader = csv.reader(lines(), delimiter=sheet.delimiter, skipinitialspace=True)
            return trimmed(next(reader))
        except csv.Error as error:
            message = f"{error}. Look for a quote that is never closed."
            raise self._source.error(message, number) from error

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

    def _column(self, at: int, cells: list[str], lines: Array) -> Array:
        name, declared = self.names[at], self._types[at] if 0 < at < len(self._types) else ""
        if declared not in ("", "categorical", "numeric"):
            raise self._source.error(
                f"#q2:types calls {name!r} {declared!r}. Use 'categorical' or 'numeric'."
            )
        if declared == "categorical":
            return text_column(cells)
        if not declared and (cell := ambiguous_number(cells, self._delimiter)):
            warn(
                f"{self._source.path}: {name!r} is kept as text, since the mark in {cell!r} could "
                "set off decimals or thousands. Save the file as comma-separated, without "
                "thousands separators."
            )
            return text_column(cells)
        typed = typed_column(cells, decimal_comma=self._delimiter != ",")
        if not declared or typed.dtype.kind in "if":
            return typed
        for number, cell in zip(lines, cells, strict=True):
            if cell not in GAPS and not NUMBER.fullmatch(cell):
                raise self._source.error(
                    f"#q2:types calls {name!r} numeric, but it holds {name_some([cell])}. "
                    "Correct the cell, or call the column categorical.",
                    number,
                )
        return numeric_column(cells)


def _is_a_lineage_row(cells: list[str]) -> bool:
    """Tell a row of Greengenes, SILVA or QIIME 1, which have no header, from a header."""
    if len(cells) < 2:
        return False
    return ";" in cells[1] or "__" in cells[1] or cells[1] in ("Unassigned", "Bacteria", "Archaea")
