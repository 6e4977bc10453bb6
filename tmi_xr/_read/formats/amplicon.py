"""The text tables of amplicon pipelines: BIOM's, QIIME 2's barplot, and mothur's shared file."""

import re

from tmi_xr._errors import name_some
from tmi_xr._read.entries import Entries, Labels
from tmi_xr._read.formats.delimited import is_remark, open_sheet, trimmed
from tmi_xr._read.formats.headers import Row, is_id_name, tool_of
from tmi_xr._read.formats.layout import Layout, first_columns
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.tables import any_table, table
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.coords import is_gap

_LINEAGE = re.compile(r".*;.*|(?:sk|[dkpcofgst]|D_0)?__.*")
# What the reference databases put at the top of a lineage without a prefix.
_KINGDOM = re.compile(
    r"bacteria|archaea|eukaryota|eukarya|virus(?:es)?|viroids|fungi|metazoa|animalia|plantae"
    r"|viridiplantae|protista|protozoa|chromista|alveolata|rhizaria|stramenopila|unassigned"
    r"|unclassified|unidentified|no blast hit|root",
    re.IGNORECASE,
)


def read_biom_tsv(source: InputFile, entries: Entries) -> Labels:
    sheet = open_sheet(source)
    # `biom convert --header-key` puts any one kind of metadata last.
    header = trimmed(sheet.header)
    cells = [cell for cell in first_columns(sheet)[len(header) - 1] if not is_gap(cell)]
    is_text = len(header) > 2 and len(sheet.head) > 1 and cells and not any(map(is_number, cells))
    return any_table(sheet, entries, header[-1:] if is_text and not is_id_name(header[-1]) else ())


def read_barplot(source: InputFile, entries: Entries) -> Labels:
    sheet = open_sheet(source)
    header, stop = sheet.header, 1 + lineage_count(sheet.header)
    if stop == 1:
        raise sheet.error(
            "expected the samples' ids and then lineages, such as 'd__Bacteria;p__Bacillota', not "
            f"{name_some(header, 3)}. For another table, pass format='csv' and samples=."
        )
    samples, states = table(sheet, Layout(range(1, stop), 0, range(stop, len(header))), entries)
    # With samples=, the file may be a plain table. A bare name may be that of a kingdom.
    in_doubt = source.options.samples or not any(mark in header[1] for mark in (";", "__"))
    if in_doubt and (numeric := name_some(samples.select_dtypes("number").columns)):
        source.warn(
            f"as in a QIIME 2 barplot, the columns after the lineages are metadata: {numeric}. If "
            "they are data, pass format='csv'."
        )
    return samples, states.assign(taxonomy=states.index)


def lineage_count(header: list[str]) -> int:
    """Count the lineages of one depth with which a QIIME 2 barplot's columns start."""
    names = header[1:]
    if not any(map(_LINEAGE.fullmatch, names)):
        # Metadata comes last, so whatever stands before a known kingdom is one too.
        return max((at for at, name in enumerate(names, 1) if _KINGDOM.fullmatch(name)), default=0)
    depth = names[0].count(";")
    alike = [
        (_LINEAGE.fullmatch(n) or _KINGDOM.fullmatch(n)) and n.count(";") == depth for n in names
    ]
    return next((at for at, found in enumerate(alike) if not found), len(names))


def read_mothur(source: InputFile, entries: Entries) -> Labels:
    """The file has a block of rows for each `label`, and each block has its own width."""
    sheet, level = open_sheet(source, _first_row).headless(), source.options.level
    blocks: dict[str, tuple[list[str], int]] = {}  # by label: the header above it, and its width
    header: list[str] = []
    for line, cells in sheet.rows():
        if (label := cells[0].strip()).lower() == "label":
            header = [cell.strip() for cell in trimmed(cells)[3:]]
        elif not is_remark(cells):
            width = len(trimmed(cells)[3:])
            blocks.setdefault(label, (header, width))
            if _is_level(label, level) and not _is_row(cells):
                raise source.error(
                    f"{name_some(cells[:3])} should be a label, a group and the number of counts "
                    f"that follow, which is {width:,}.",
                    line,
                )
    if not blocks:
        raise source.error("the table has no samples. Check that it is complete.")
    if len(chosen := [label for label in blocks if _is_level(label, level)]) != 1:
        found = "several labels" if chosen else f"no label {str(level)!r}"
        raise source.error(f"it has {found}. Pass level= one of {name_some(blocks, 50)}.")
    header, width = blocks[chosen[0]]
    numbers = [f"Otu{at:0{len(str(width))}}" for at in range(1, width + 1)]
    names = ["label", "Group", "numOtus", *(header[:width] if len(header) >= width else numbers)]
    rows = (row for row in sheet.rows() if row[1][0].strip() in chosen)
    layout = Layout(range(3, 3 + width), label=1, whole=True)
    labels = table(sheet._replace(header=names), layout, entries, rows=rows)
    if len(blocks) == 1 and len(header) not in (0, width):
        raise source.error(f"the header names {len(header):,} OTUs, but the rows have {width:,}.")
    return labels


def _is_row(cells: list[str]) -> bool:
    return len(cells) > 3 and cells[2].strip() == str(len(trimmed(cells)) - 3)


def _first_row(source: InputFile, rows: list[Row]) -> int:
    """Find the header or, in an old file that has none, the first row."""
    for at, (_, cells) in enumerate(rows):
        if tool_of(cells) == "mothur" or _is_row(cells):
            return at
        if len(cells) > 3 and is_number(cells[3]):
            break
    line, cells = rows[0]
    raise source.error(f"expected 'label', 'Group' and 'numOtus', not {name_some(cells, 3)}.", line)


def _is_level(label: str, level: str | float | None) -> bool:
    """None is any level. A spreadsheet saves the label 0.10 as 0.1, or as 0,1."""
    own, wanted = (text.replace(",", ".") for text in (label, str(level)))
    same_number = is_number(own) and is_number(wanted) and float(own) == float(wanted)
    return level is None or own == wanted or same_number
