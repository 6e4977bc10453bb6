"""A file of metadata or taxonomy, as QIIME 2, R, pandas and spreadsheets write it."""

import re

import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.columns import numeric_column, text_column, typed_column
from tmi_xr._read.formats.delimited import open_sheet, trimmed
from tmi_xr._read.formats.headers import is_comment, metadata_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import NUMBER
from tmi_xr._read.formats.records import text_frames
from tmi_xr._schema.gaps import is_gap

_DIRECTIVE = re.compile(r"#(?:q2|sk):(types|missing)\b")  # of QIIME 2 and of scikit-bio
_CHOICES = {
    "types": ("categorical", "numeric"),
    "missing": ("blank", "no-missing", "INSDC:missing"),
}
# The second cell of a row of Greengenes, SILVA or QIIME 1, whose files have no header.
_LINEAGE = re.compile(r".*(?:;|__).*|Unassigned|Bacteria|Archaea")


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
        if (
            typed := typed_column(cells, dialect.decimal, self._sheet.delimiter)
        ).dtype.kind in "if":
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
