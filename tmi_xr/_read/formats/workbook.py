"""An Excel workbook's sheet, as the lines of a TSV file, so that it reads as one does."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, time
from functools import partial
from itertools import islice

import python_calamine as calamine
from python_calamine import CalamineSheet, SheetTypeEnum, SheetVisibleEnum

from tmi_xr._errors import name_some
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.input_file import InputFile

MAX_BYTES = 2**31  # of XML, which is about what calamine's limit of 10⁸ cells takes
# zipfile raises the later ones for bad offsets, names, methods and encryption.
ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ROWS_JUDGED = 200  # a table starts within these, below any titles
_USE_CSV = "Save the sheet as CSV, which has no limit."
_BREAKS = re.compile(r"[\t\r\n\0]+")
_SHEET_NAMES = {"table": "^$", "metadata": "meta|sample", "taxonomy": "tax"}


def is_zip(source: InputFile) -> bool:
    return source.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_workbook(source: InputFile) -> bool:
    if not is_zip(source):
        return source.head.startswith(_OLD_EXCEL)
    with source.seekable() as raw:
        try:
            return "xl/workbook.xml" in zipfile.ZipFile(raw).namelist()
        except ZIP_ERRORS:
            return source.name.lower().endswith((".xlsx", ".xlsm"))


class Worksheet(InputFile):
    """The sheet that the options name, or the only one with a table that is not `taken`."""

    def __init__(self, book: InputFile, taken: str | None = None) -> None:
        vars(self).update(vars(book))
        with _opened(book) as workbook:
            self._sheet = _chosen(book, workbook, taken)
        self.path = f"{book.path} (sheet {self._sheet.name!r})"
        self.options = replace(book.options, delimiter="\t", sheet=self._sheet.name)

    def chunks(self) -> Iterator[tuple[int, str]]:
        mark = self.options.decimal or "."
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
def _opened(book: InputFile) -> Iterator[calamine.CalamineWorkbook]:
    errors = calamine.CalamineError, *ZIP_ERRORS
    with book.seekable() as raw, book.reporting_damage("workbook", *errors):
        if is_zip(book):  # an .xls ends at 65,536 × 256 cells
            size = sum(entry.file_size for entry in zipfile.ZipFile(raw).infolist())
            book.check_limit(size, MAX_BYTES, "bytes unpacked", _USE_CSV)
        raw.seek(0)
        try:
            yield calamine.CalamineWorkbook.from_filelike(raw)
        except calamine.PasswordError as error:
            raise book.error("the workbook has a password. Save it without one.") from error
        except BaseException as error:
            if "Cell limit" in str(error):
                raise book.error(f"{error}. Look for a stray cell. {_USE_CSV}") from error
            # Some damage makes calamine panic, with a class that cannot be imported.
            if type(error).__name__ == "PanicException":
                raise calamine.CalamineError(error) from error
            raise


def _chosen(
    book: InputFile, workbook: calamine.CalamineWorkbook, taken: str | None
) -> CalamineSheet:
    load, options = partial(workbook.get_sheet_by_name, load_merged_cells=False), book.options
    sheets = [s for s in workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    found = [e.name for e in sheets if e.visible == SheetVisibleEnum.Visible and e.name != taken]
    listed = name_some(names, 20)
    if options.sheet is not None:
        if (name := str(options.sheet)) not in names:
            raise book.error(f"it has no sheet {name!r}. Pass sheet= one of {listed}.")
        found = [name]
    elif len(found) > 1:
        found = [name for name in found if _holds_a_table(load(name), options.role == "table")]
        usual = [name for name in found if re.search(_SHEET_NAMES[options.role], name, re.I)]
        found = usual if len(usual) == 1 else found
    if len(found) != 1:
        choices = found or names
        raise book.error(
            f"{'several sheets hold tables' if found else 'no sheet holds a table'}. Choose among "
            f"{name_some(choices, 20)}, as in {options.advice('sheet', next(iter(choices), ''))}."
        )
    if not (sheet := load(found[0])).height:
        raise book.error(f"the sheet {found[0]!r} is empty. It has {listed}.")
    return sheet


def _holds_a_table(sheet: CalamineSheet, of_numbers: bool) -> bool:
    if sheet.start is None:
        return False
    rows = islice(sheet.iter_rows(), sheet.start[0], sheet.start[0] + _ROWS_JUDGED)
    wide = [row for row in rows if len(row) - row.count("") > 1]
    cells = (str(cell) for row in wide[1:] for cell in row)
    return len(wide) > 1 and (not of_numbers or any(map(is_number, cells)))
