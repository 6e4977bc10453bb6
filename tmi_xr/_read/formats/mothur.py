"""mothur's shared files: a block of rows for each `label`, and each block with its own width."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from tmi_xr._errors import name_some
from tmi_xr._read.formats.delimited import is_number, open_sheet, split_cells
from tmi_xr._read.formats.grid import Grid, Layout, Row
from tmi_xr._read.formats.headers import mothur_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.signatures import is_mothur_row
from tmi_xr._read.formats.stream import Labels, Options, Stream, dense_piece, labelled


def read_mothur(source: InputFile, options: Options) -> Stream:
    blocks = _Blocks(source, options.level)
    lines = blocks.chosen_lines()
    if (first := next(lines, None)) is None:
        raise blocks.no_choice()
    names = blocks.otu_names(*first)
    header = ["label", "Group", "numOtus", *names]
    grid = Grid(blocks.sheet, Layout(header, range(3, len(header)), label=1), counts=True)
    groups: list[str] = []

    def rows() -> Iterator[Row]:
        for number, line in chain([first], lines):
            row = grid.split(number, line)
            _, group, declared = row.others
            if declared != str(len(names)) or not group:
                raise source.error(
                    f"expected a group and its {len(names):,} OTUs, as in the rest of the block, "
                    f"not {name_some(row.others[1:])}.",
                    number,
                )
            groups.append(group)
            yield row

    seen = 0
    for block in grid.blocks(rows()):
        yield dense_piece(block, seen, source.done)
        seen += len(block)
    if options.level is None and len(blocks.labels) > 1:
        raise blocks.no_choice()
    if len(blocks.labels) == 1 and len(blocks.header) not in (0, len(names)):
        raise source.error(
            f"the header names {len(blocks.header):,} OTUs, but the rows have {len(names):,}."
        )
    return Labels(labelled(groups), labelled(names))


class _Blocks:
    """Walks the file, and notes the labels and headers that pass."""

    def __init__(self, source: InputFile, level: Any) -> None:
        self._source, self._level = source, level
        self.sheet = open_sheet(source, mothur_header)
        self.delimiter = self.sheet.delimiter
        self.labels: dict[str, None] = {}
        self.header: list[str] = []

    def chosen_lines(self) -> Iterator[tuple[int, str]]:
        chosen = None
        for number, line in self.sheet.headless().rows():
            label = line.lstrip(" ").partition(self.delimiter)[0].strip().strip('"')
            if label.lower() == "label":
                # A header that comes after the chosen rows belongs to a later block.
                if chosen is None:
                    self.header = split_cells(self._source, number, line, self.delimiter)[3:]
                continue
            self.labels.setdefault(label)
            if chosen is None and self._matches(label):
                chosen = label
            if label == chosen:
                yield number, line

    def _matches(self, label: str) -> bool:
        if self._level is None or label == str(self._level):
            return True
        numeric = isinstance(self._level, int | float) and is_number(label)
        return numeric and float(label.replace(",", ".")) == self._level

    def otu_names(self, number: int, line: str) -> list[str]:
        cells = split_cells(self._source, number, line, self.delimiter)
        if not is_mothur_row(cells):
            raise self._source.error(
                f"{name_some(cells[:3])} should be a label, a group and the number of counts that "
                f"follow, which is {max(0, len(cells) - 3):,}.",
                number,
            )
        width = len(cells) - 3
        if len(self.header) >= width:
            return self.header[:width]
        return [f"Otu{at:0{len(str(width))}}" for at in range(1, width + 1)]

    def no_choice(self) -> Exception:
        if not self.labels:
            return self._source.error("the table has no samples. Check that it is complete.")
        found = "several labels" if self._level is None else f"no label {str(self._level)!r}"
        return self._source.error(
            f"it has {found}. Pass level= one of {name_some(self.labels, 50)}."
        )
