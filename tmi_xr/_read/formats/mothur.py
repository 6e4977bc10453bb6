"""mothur's shared files: a block of rows for each `label`, and each block with its own width."""

from collections.abc import Iterator
from itertools import chain

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.delimited import is_remark, open_sheet, trimmed
from tmi_xr._read.formats.headers import Row
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.layout import Layout
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.signatures import is_mothur_header
from tmi_xr._read.formats.stream import Options, Stream
from tmi_xr._read.formats.tables import table


def read_mothur(source: InputFile, options: Options) -> Stream:
    sheet, level = open_sheet(source, _first_row).headless(), options.level
    labels: dict[str, bool] = {}  # each block's label, and whether it is the chosen one
    header: list[str] = []

    def chosen_rows() -> Iterator[Row]:
        for line, cells in sheet.rows():
            label = cells[0].strip()
            if label.lower() == "label":
                # A header that comes after the chosen rows belongs to a later block.
                if not any(labels.values()):
                    header[:] = map(str.strip, trimmed(cells)[3:])
            elif not is_remark(cells) and labels.setdefault(
                label, not labels if level is None else _is_level(label, level)
            ):
                if not _is_row(cells):
                    raise source.error(
                        f"{name_some(cells[:3])} should be a label, a group and the number of "
                        f"counts that follow, which is {len(trimmed(cells)[3:]):,}.",
                        line,
                    )
                yield line, cells

    rows = chosen_rows()
    if (first := next(rows, None)) is None:
        raise _no_choice(source, level, labels)
    width = len(trimmed(first[1])) - 3
    names = header[:width]
    if len(names) < width:
        names = [f"Otu{at:0{len(str(width))}}" for at in range(1, width + 1)]
    sheet = sheet._replace(header=["label", "Group", "numOtus", *names])
    layout = Layout(range(3, 3 + width), label=1, whole=True)
    found = yield from table(sheet, layout, "rows", rows=chain([first], rows))
    if level is None and len(labels) > 1:
        raise _no_choice(source, level, labels)
    if len(labels) == 1 and len(header) not in (0, width):
        raise source.error(f"the header names {len(header):,} OTUs, but the rows have {width:,}.")
    return found


def _is_row(cells: list[str]) -> bool:
    return len(cells) > 3 and cells[2].strip() == str(len(trimmed(cells)) - 3)


def _first_row(source: InputFile, rows: list[Row]) -> int:
    """Find the header or, in an old file that has none, the first row."""
    for at, (_, cells) in enumerate(rows):
        if is_mothur_header(cells) or _is_row(cells):
            return at
        if len(cells) > 3 and is_number(cells[3]):
            break
    line, cells = rows[0]
    raise source.error(f"expected 'label', 'Group' and 'numOtus', not {name_some(cells, 3)}.", line)


def _is_level(label: str, level: str | float) -> bool:
    if isinstance(level, str):
        return label == level
    return is_number(label) and float(label.replace(",", ".")) == level


def _no_choice(source: InputFile, level: str | float | None, labels: dict[str, bool]) -> InputError:
    if not labels:
        return source.error("the table has no samples. Check that it is complete.")
    found = "several labels" if level is None else f"no label {str(level)!r}"
    return source.error(f"it has {found}. Pass level= one of {name_some(labels, 50)}.")
