"""A file of metadata or taxonomy, read as a frame whose first column is its ids."""

import csv
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._io.formats.columns import GAPS, NUMBER, numeric_column, text_column, typed_column
from tmi_xr._io.formats.delimited import Sheet, is_id_name, open_sheet, trimmed
from tmi_xr._io.formats.headers import metadata_header
from tmi_xr._io.formats.source import Source
from tmi_xr._kernels.arrays import Array


class Annotations:
    """The cells of a file as text, so that any column can serve as the ids."""

    def __init__(self, source: Source, *, lineages: bool = False) -> None:
        self._source = source
        sheet = open_sheet(source, metadata_header)
        self._decimal_comma = sheet.delimiter != ","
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
        self._lines = [number for number, _ in rows]
        padded = [cells + [""] * (width - len(cells)) for _, cells in rows]
        self.cells = np.array(padded, dtype=object).reshape(len(rows), width)

    def _rows(self, sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
        for number, line in sheet.rest:
            directive = line.lstrip(' "').startswith("#q2:types")
            if line.lstrip().startswith("#") and not directive:
                continue
            more = self._continued(number, line, sheet)
            cells = trimmed(
                next(csv.reader(more, delimiter=sheet.delimiter, skipinitialspace=True))
            )
            if directive:
                self._types = [cell.lower() for cell in cells]
            elif cells and not cells[0].startswith("#"):
                yield number, cells

    def _continued(self, number: int, line: str, sheet: Sheet) -> Iterator[str]:
        """Yield a line, and those after it for as long as a quoted cell asks for more."""
        size = len(line)
        if size > csv.field_size_limit() and '"' in line:
            raise self._source.error("a quoted line is too long. Look for a stray quote.", number)
        yield line.strip(" ") + "\n"
        for _, line in sheet.rest:
            if (size := size + len(line) + 1) > csv.field_size_limit():
                break
            yield line + "\n"
        raise self._source.error("a quote opens here and is never closed. Remove it.", number)

    def frame(self, ids: int) -> pd.DataFrame:
        """Return the named columns, typed, with column `ids` as the index."""
        kept = [at for at, name in enumerate(self.names) if at != ids and name]
        for at, name in enumerate(self.names):
            if at and not name and self.cells[:, at].any():
                raise self._source.error(f"column {at + 1} has values but no name. Name it.")
        frame = pd.DataFrame({at: self._column(at) for at in kept}, index=range(len(self.cells)))
        frame.columns = pd.Index([self.names[at] for at in kept], dtype=object)
        return frame.set_axis(pd.Index(self.cells[:, ids], dtype=object))

    def _column(self, at: int) -> Array:
        cells, name = self.cells[:, at], self.names[at]
        declared = self._types[at] if 0 < at < len(self._types) else ""
        if not declared:
            return typed_column(cells.tolist(), decimal_comma=self._decimal_comma)
        if declared == "categorical":
            return text_column(cells.tolist())
        if declared != "numeric":
            raise self._source.error(
                f"#q2:types calls {name!r} {declared!r}. Use 'categorical' or 'numeric'."
            )
        if (
            typed := typed_column(cells.tolist(), decimal_comma=self._decimal_comma)
        ).dtype.kind in "if":
            return typed
        for number, cell in zip(self._lines, cells, strict=True):
            if cell not in GAPS and not NUMBER.fullmatch(cell):
                raise self._source.error(
                    f"#q2:types calls {name!r} numeric, but it holds {name_some([cell])}. "
                    "Correct the cell, or call the column categorical.",
                    number,
                )
        return numeric_column(cells.tolist())


def _is_a_lineage_row(cells: list[str]) -> bool:
    """Tell a row of Greengenes, SILVA or QIIME 1, which have no header, from a header."""
    if len(cells) < 2:
        return False
    return ";" in cells[1] or "__" in cells[1] or cells[1] in ("Unassigned", "Bacteria", "Archaea")
