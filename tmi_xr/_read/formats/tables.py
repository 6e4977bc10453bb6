"""Dense tables in text: CSV, TSV, BIOM's TSV and merged MetaPhlAn profiles."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from tmi_xr._errors import name_some, warn
from tmi_xr._read.formats.columns import GAPS, typed_column
from tmi_xr._read.formats.delimited import (
    Sheet,
    is_blank,
    is_comment,
    is_id_name,
    is_number,
    is_remark,
    open_sheet,
)
from tmi_xr._read.formats.grid import Grid, Row, Totals
from tmi_xr._read.formats.headers import table_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import (
    Labels,
    Options,
    Stream,
    check_shape,
    dense_piece,
    labelled,
    transposed,
)
from tmi_xr._read.taxonomy import RANK_OF_PREFIX, RANKS, is_lineage_name

_TAXON_IDS = ("ncbi_tax_id", "clade_taxid")
_DESCRIPTIONS = (*RANKS, "sequence", "seq", "description", "name", "symbol", "gene_name")
_CLADE = re.compile(r"(?:.*[|;])?(sk|[dkpcofgst])__[^|;]*")
_NAMES_LABELS = re.compile(r"id$|sample|otu|gene|tax|word|term|label|name", re.IGNORECASE)
_DIGITS = re.compile(r"[0-9]+")


def read_csv(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source, table_header)
    if options.samples is None:
        raise source.error(
            "a CSV or TSV file does not say which side holds the samples. Pass samples='rows' if "
            f"they are {name_some([cells[0] for cells in sheet.head[:3]])}..., or "
            f"samples='columns' if they are {name_some(sheet.header[1:4])}..."
        )
    if options.samples == "rows":
        return _table(source, sheet, describes=lambda name, at: False)
    return transposed(_table(source, sheet, describes=_describes_a_state))


def read_biom_tsv(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source, table_header)

    # `biom convert --header-key` puts any one kind of metadata last.
    def describes(name: str, at: int) -> bool:
        last = at == len(sheet.header) - 1 > 1 and len(sheet.head) > 1 and not is_id_name(name)
        cells = _cells_at(sheet, at)
        return _describes_a_state(name, at) or (
            last and bool(cells) and not any(map(is_number, cells))
        )

    return transposed(_table(source, sheet, describes))


def read_metaphlan(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source, table_header)
    if "relative_abundance" in sheet.header:
        raise source.error(
            "this is the profile of one sample. Join the profiles with merge_metaphlan_tables.py."
        )
    level = "species" if options.level is None else str(options.level).lower()
    level = "strain" if level == "sgb" else RANK_OF_PREFIX.get(level, level)
    found: set[str] = set()
    unranked: list[str] = []

    def at_level(row: Row) -> bool:
        if not (clade := _CLADE.fullmatch(row.before[0])):
            unranked.append(row.before[0])
            return False
        found.add(rank := RANK_OF_PREFIX[clade[1]])
        return rank == level

    labels = yield from transposed(_table(source, sheet, _describes_a_state, at_level))
    if not found:
        raise source.error(
            "no label has a rank, as 's__Escherichia_coli' has. If the table is at one rank "
            "already, pass format='tsv', samples='columns'."
        )
    if level not in found:
        choices = name_some([rank for rank in RANKS if rank in found], len(RANKS))
        raise source.error(f"it has no rows at the level {level!r}. Pass level= one of {choices}.")
    if unranked:
        warn(f"{source.path}: these rows have no rank and are left out: {name_some(unranked)}.")
    return labels._replace(states=labels.states.assign(taxonomy=labels.states.index))


def has_nested_clades(sheet: Sheet) -> bool:
    labels = {cells[0] for cells in sheet.head}
    return any(_CLADE.fullmatch(label) and label.rpartition("|")[0] in labels for label in labels)


def _describes_a_state(name: str, at: int) -> bool:
    return is_lineage_name(name) or name.lower() in (*_DESCRIPTIONS, *_TAXON_IDS)


def _cells_at(sheet: Sheet, at: int) -> list[str]:
    rows = (cells for cells in sheet.head if at < len(cells) and not is_comment(cells[0]))
    return [cells[at] for cells in rows if cells[at] not in GAPS]


def _full_header(source: InputFile, sheet: Sheet) -> list[str]:
    header = sheet.header
    widths = Counter(len(cells) for cells in sheet.head if not is_comment(cells[0]))
    wider = widths[len(header) + 1] > widths[len(header)]
    if wider and header[0] and not is_id_name(header[0]):
        # R leaves out the first cell.
        return ["", *header]
    if not all(header[1:]):
        raise source.error(
            f"column {header.index('', 1) + 1} has no label. Name it, or take it out.",
            sheet.header_line,
        )
    _check_both_sides_labelled(source, sheet)
    return header


def _check_both_sides_labelled(source: InputFile, sheet: Sheet) -> None:
    """Refuse a table whose first row or column would be lost to labels that are really data."""
    corner, *names = sheet.header
    labels = [cells[0] for cells in sheet.head]
    if not corner or is_id_name(corner) or not labels or not names:
        return

    def alike(others: list[str]) -> bool:
        if is_number(corner):
            return all(map(is_number, others[:10]))
        return {_DIGITS.sub("0", other) for other in others[:10]} == {_DIGITS.sub("0", corner)}

    numeric_header = all(map(is_number, names))
    if numeric_header and (alike(labels) or len(set(names)) < len(names)):
        raise source.error(
            f"this line, {name_some(sheet.header, 4)}, looks like data and not like a header. "
            "Add a line of labels above it, with 'id' in its first cell.",
            sheet.header_line,
        )
    numeric_labels = all(map(is_number, labels))
    if numeric_labels and (alike(names) or len(set(labels)) < len(labels)):
        raise source.error(
            f"the first column, {name_some([corner])}, looks like data or holds repeated labels "
            f"({name_some(labels)}). Put a label of its own before each row, under 'id'.",
            sheet.header_line,
        )
    if _NAMES_LABELS.search(corner):
        return
    if numeric_header and not _ascending(names):
        side = "line"
    elif numeric_labels and not _ascending(labels):
        side = "column"
    else:
        return
    warn(
        f"{source.path}: the first {side}, {name_some([corner])}, holds numbers and is taken for "
        "labels. If it is data, put labels before it; if not, write 'id' in its first cell."
    )


def _ascending(numbers: list[str]) -> bool:
    values = [float(number.replace(",", ".")) for number in numbers]
    return values == sorted(values)


def _table(
    source: InputFile,
    sheet: Sheet,
    describes: Callable[[str, int], bool],
    keep: Callable[[Row], bool] | None = None,
) -> Stream:
    """Stream a table, taking its rows for samples. Columns that describe a row lie at its ends."""
    header = _full_header(source, sheet)

    def is_text(at: int) -> bool:
        name, cells = header[at], _cells_at(sheet, at)
        counts = cells and all(map(is_number, cells)) and name.lower() not in _TAXON_IDS
        follows_lineage = name.lower() == "confidence" and is_lineage_name(header[at - 1])
        return follows_lineage or (describes(name, at) and not counts)

    start, stop = 1, len(header)
    while stop > start and is_text(stop - 1):
        stop -= 1
    while start < stop and is_text(start):
        start += 1
    if start == stop:
        raise source.error(
            f"there are no columns of numbers, only {name_some(header)}. If this is a taxonomy, "
            "pass it as taxonomy= along with a table.",
            sheet.header_line,
        )
    names, described = header[start:stop], header[1:start] + header[stop:]
    grid, totals = Grid(source, sheet.delimiter, names), Totals(source, names)
    labels: list[str] = []
    texts: list[list[str]] = [[] for _ in described]

    def rows() -> Iterator[Row]:
        for number, line in sheet.rest:
            if is_blank(line) or is_remark(line, sheet.delimiter):
                continue
            row = grid.split(number, line, start, len(header) - stop)
            if not row.before[0]:
                raise source.error("this row has no label. Give it one, or take it out.", number)
            if keep is None or keep(row):
                labels.append(row.before[0])
                if described:
                    _add_texts(source, row, described, texts)
                yield row

    seen = 0
    for block in grid.blocks(rows()):
        check_shape(source, len(labels), len(names))
        totals.add(block)
        yield dense_piece(block, seen, source.done)
        seen += len(block)
    totals.check(labels)
    columns = {
        n: typed_column(cells) for n, cells in zip(described, texts, strict=True) if any(cells)
    }
    return Labels(labelled(labels, columns), labelled(names))


def _add_texts(source: InputFile, row: Row, names: list[str], texts: list[list[str]]) -> None:
    cells = row.before[1:] + row.after
    cells += [""] * (len(names) - len(cells))
    for name, cell, column in zip(names, cells, texts, strict=True):
        if is_number(cell) and is_lineage_name(name):
            raise source.error(
                f"{name_some(row.before[:1])} has the number {cell} under {name!r}, so it has a "
                "cell too many.",
                row.line,
            )
        column.append(cell)
