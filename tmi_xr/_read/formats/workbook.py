"""An Excel workbook's sheet, as the lines of a TSV file, so that it reads as one does."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, time
from itertools import islice
from typing import IO, TYPE_CHECKING

from tmi_xr._errors import name_some
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.qza import ZIP_ERRORS, is_zip

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

MAX_BYTES = 2**31  # of XML, which is about what the most cells take
MAX_CELLS = 5 * 10**7  # calamine holds 32 bytes for each, filled or not

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ROWS_JUDGED = 200  # a table starts within these, below any titles
# The column and the row of a cell that is not empty.
_CELL = re.compile(rb"""r=["']([A-Za-z]+)([0-9]+)["'][^<>/]*+>""")
_BREAKS = re.compile(r"[\t\r\n\0]+")
_SHEET_NAMES = {"table": "^$", "metadata": "meta|sample", "taxonomy": "tax"}


def is_workbook(source: InputFile) -> bool:
    if not is_zip(source):
        return source.head.startswith(_OLD_EXCEL)
    with source.seekable() as raw:
        try:
            return "xl/workbook.xml" in zipfile.ZipFile(raw).namelist()
        except ZIP_ERRORS:
            return source.name.lower().endswith((".xlsx", ".xlsm"))


class Worksheet(InputFile):
    """The sheet that the dialect names, or the only one with a table that is not `taken`."""

    def __init__(self, book: InputFile, taken: str | None = None) -> None:
        with _opened(book) as workbook:
            self.sheet_name, self._sheet = _chosen(book, workbook, taken)
        self.name, self.folder_name, self.head = book.name, book.folder_name, book.head
        self.path = f"{book.path} (sheet {self.sheet_name!r})"
        self.dialect, self.notes, self.done = replace(book.dialect, delimiter="\t"), book.notes, 0.0

    def chunks(self) -> Iterator[tuple[int, str]]:
        mark = self.dialect.decimal or "."
        for number, row in enumerate(self._sheet.iter_rows(), 1):
            self.done = number / (self._sheet.total_height + 1)
            yield number, "\t".join([_text(cell, mark) for cell in row])


def _text(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 2**63
        return str(int(cell)) if whole else repr(cell).replace(".", mark)
    if isinstance(cell, date | time):
        return cell.isoformat()
    text = _BREAKS.sub(" ", str(cell))
    return '"{}"'.format(text.replace('"', '""')) if '"' in text else text


@contextmanager
def _opened(book: InputFile) -> Iterator["CalamineWorkbook"]:
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError

    with book.seekable() as raw, book.reporting_damage("workbook", CalamineError, *ZIP_ERRORS):
        if is_zip(book):  # an .xls ends at 65,536 × 256 cells
            _check_size(book, zipfile.ZipFile(raw))
        raw.seek(0)
        try:
            yield CalamineWorkbook.from_filelike(raw)
        except PasswordError as error:
            raise book.error("the workbook has a password. Save it without one.") from error
        except BaseException as error:
            # Some damage makes calamine panic, with a class that cannot be imported.
            if type(error).__name__ == "PanicException":
                raise CalamineError(error) from error
            raise


def _check_size(book: InputFile, archive: zipfile.ZipFile) -> None:
    fix = "Save the sheet as CSV, which has no limit."
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise book.error(f"it unpacks to more than the limit of {MAX_BYTES // 2**30} GiB. {fix}")
    for name in (name for name in archive.namelist() if name.lower().endswith(".xml")):
        rows, columns = _extent(archive.open(name))
        if rows * columns > MAX_CELLS:
            raise book.error(
                f"a sheet reaches to row {rows:,} and column {columns:,}, past the limit of "
                f"{MAX_CELLS:,} cells. Look for a stray cell. {fix}"
            )


def _extent(part: IO[bytes]) -> tuple[int, int]:
    """Return the last row and column of a sheet's XML, or the first that are past the limit."""
    rows, columns, tail = 0, 0, b""
    while rows * columns <= MAX_CELLS and (block := part.read(2**16)):
        if cells := _CELL.findall(tail + block):
            letters, numbers = map(set, zip(*cells, strict=True))
            last = max(letters, key=lambda name: (len(name), name)).upper()[::-1][:9]
            columns = max(columns, sum((code - 64) * 26**place for place, code in enumerate(last)))
            rows = max(rows, *map(int, numbers))
        tail = block[-(2**10) :]
    return rows, columns


def _chosen(
    book: InputFile, workbook: "CalamineWorkbook", taken: str | None
) -> tuple[str, "CalamineSheet"]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    def load(name: str) -> "CalamineSheet":
        return workbook.get_sheet_by_name(name, load_merged_cells=False)

    dialect = book.dialect
    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    found = [e.name for e in sheets if e.visible == SheetVisibleEnum.Visible and e.name != taken]
    if dialect.sheet is not None:
        if (name := str(dialect.sheet)) not in names:
            raise book.error(
                f"it has no sheet {name!r}. Pass sheet= one of {name_some(names, 20)}."
            )
        found = [name]
    elif len(found) > 1:
        found = [name for name in found if _holds_a_table(load(name), dialect.role == "table")]
        usual = [name for name in found if re.search(_SHEET_NAMES[dialect.role], name, re.I)]
        found = usual if len(usual) == 1 else found
    if len(found) != 1:
        choices = found or names
        raise book.error(
            f"{'several sheets hold tables' if found else 'no sheet holds a table'}. Choose among "
            f"{name_some(choices, 20)}, as in {dialect.advice('sheet', next(iter(choices), ''))}."
        )
    if not (sheet := load(found[0])).height:
        raise book.error(f"the sheet {found[0]!r} is empty. It has {name_some(names, 20)}.")
    return found[0], sheet


def _holds_a_table(sheet: "CalamineSheet", of_numbers: bool) -> bool:
    if sheet.start is None:
        return False
    rows = islice(sheet.iter_rows(), sheet.start[0], sheet.start[0] + _ROWS_JUDGED)
    wide = [row for row in rows if len(row) - row.count("") > 1]
    cells = (str(cell) for row in wide[1:] for cell in row)
    return len(wide) > 1 and (not of_numbers or any(map(is_number, cells)))
