"""An Excel workbook's sheet, as the lines of a TSV file, so that it reads as one does."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, time
from itertools import islice
from typing import IO, Any

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.delimited import is_number
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.qza import is_zip

MAX_BYTES = 2**31
MAX_CELLS = 5 * 10**7

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ROWS_JUDGED = 200
# The column and the row of a cell that is not empty.
_CELL = re.compile(rb"""r=["']([A-Za-z]+)([0-9]+)["'][^<>/]*+>""")
_BREAKS = re.compile(r"[\t\r\n\0]+")
_SHEET_NAMES = {"metadata": re.compile("meta|sample", re.I), "taxonomy": re.compile("tax", re.I)}


def is_workbook(source: InputFile) -> bool:
    if not is_zip(source):
        return source.head(4) == _OLD_EXCEL
    with source.seekable() as raw:
        try:
            return "xl/workbook.xml" in zipfile.ZipFile(raw).namelist()
        except (zipfile.BadZipFile, OSError, ValueError, RuntimeError):
            return source.name.lower().endswith((".xlsx", ".xlsm"))


class Worksheet(InputFile):
    """The sheet that the dialect names, or the only one with a table that is not `taken`."""

    def __init__(self, book: InputFile, taken: str | None = None) -> None:
        with _opened(book) as workbook:
            self.sheet_name, self._sheet = _chosen(book, workbook, taken)
        self.name, self.folder_name = book.name, book.folder_name
        self.path = f"{book.path} (sheet {self.sheet_name!r})"
        self.dialect, self.notes, self.done = replace(book.dialect, delimiter="\t"), book.notes, 0.0

    def chunks(self) -> Iterator[tuple[int, str]]:
        mark = self.dialect.decimal or "."
        for number, row in enumerate(self._sheet.iter_rows(), 1):
            self.done = number / (self._sheet.end[0] + 1)
            yield number, "\t".join([_text(cell, mark) for cell in row])


def _text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 2**63
        return str(int(cell)) if whole else repr(cell).replace(".", mark)
    if isinstance(cell, date | time):
        return cell.isoformat()
    text = _BREAKS.sub(" ", str(cell))
    return '"{}"'.format(text.replace('"', '""')) if '"' in text else text


@contextmanager
def _opened(book: InputFile) -> Iterator[Any]:
    from python_calamine import CalamineWorkbook

    with book.seekable() as raw:
        try:
            _check_size(book, raw)
            raw.seek(0)
            yield CalamineWorkbook.from_filelike(raw)
        except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
            raise
        except BaseException as error:  # calamine's panics are no Exception
            raise book.error(
                f"the workbook is damaged, cut short or has a password ({error!s:.200}). "
                "Save it again as .xlsx, without a password."
            ) from error


def _check_size(book: InputFile, raw: IO[bytes]) -> None:
    """Calamine holds every cell of a sheet's rectangle, however few are filled."""
    if raw.read(4) == _OLD_EXCEL:
        return  # which ends at 65,536 × 256 cells
    archive = zipfile.ZipFile(raw)
    fix = "Save the sheet as CSV, which has no limit."
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise book.error(f"it unpacks to more than the limit of {MAX_BYTES // 2**30} GiB. {fix}")
    for name in archive.namelist():
        if name.lower().endswith(".xml"):
            with archive.open(name) as part:
                for rows, columns in _extents(part):
                    if rows * columns > MAX_CELLS:
                        raise book.error(
                            f"a sheet reaches to row {rows:,} and column {columns:,}, past the "
                            f"limit of {MAX_CELLS:,} cells. Look for a stray cell. {fix}"
                        )


def _extents(part: IO[bytes]) -> Iterator[tuple[int, int]]:
    """Yield the last row and the last column so far, as a sheet's XML streams past."""
    rows = columns = 0
    tail = b""
    while block := part.read(2**16):
        if cells := _CELL.findall(tail + block):
            letters, numbers = {cell[0] for cell in cells}, {cell[1] for cell in cells}
            rows = max(rows, *map(int, numbers))
            columns = max(columns, _column_number(max(letters, key=lambda a: (len(a), a))))
            yield rows, columns
        tail = block[-(2**10) :]


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(letters.upper()[::-1][:9]))


def _chosen(book: InputFile, workbook: Any, taken: str | None) -> tuple[str, Any]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    dialect = book.dialect
    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    if dialect.sheet is not None:
        if (name := str(dialect.sheet)) not in names:
            raise book.error(
                f"it has no sheet {name!r}. Pass sheet= one of {name_some(names, 20)}."
            )
        if not (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).height:
            raise book.error(f"the sheet {name!r} is empty. It has {name_some(names, 20)}.")
        return name, sheet
    shown = [e.name for e in sheets if e.visible == SheetVisibleEnum.Visible and e.name != taken]
    tables, chosen = [], None
    for name in shown:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height and (len(shown) == 1 or _holds_a_table(sheet, dialect.role == "table")):
            tables.append(name)
            chosen = sheet
    usual = _SHEET_NAMES.get(dialect.role)
    if len(tables) > 1 and usual and len(named := list(filter(usual.search, tables))) == 1:
        return named[0], workbook.get_sheet_by_name(named[0], load_merged_cells=False)
    if len(tables) != 1:
        found = "several sheets hold tables" if tables else "no sheet holds a table"
        raise book.error(
            f"{found}. Choose among {name_some(tables or names, 20)}, as in "
            f"{dialect.advice('sheet', next(iter(tables or names), ''))}."
        )
    return tables[0], chosen


def _holds_a_table(sheet: Any, of_numbers: bool) -> bool:
    rows = islice(sheet.iter_rows(), sheet.start[0], sheet.start[0] + _ROWS_JUDGED)
    wide = [row for row in rows if len(row) - row.count("") > 1]
    cells = (str(cell) for row in wide[1:] for cell in row)
    return len(wide) > 1 and (not of_numbers or any(map(is_number, cells)))
