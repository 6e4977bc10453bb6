"""Kraken's reports, and Bracken's estimates from them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._read.formats.delimited import Sheet, open_sheet, trimmed
from tmi_xr._read.formats.headers import (
    BRACKEN,
    Row,
    is_comment,
    is_kraken_header,
    is_kraken_read,
    keys,
    kraken_rank_column,
)
from tmi_xr._read.formats.input_file import TOOL_SUFFIXES, InputFile
from tmi_xr._read.formats.layout import Layout
from tmi_xr._read.formats.profiles import check_level, rank_named
from tmi_xr._read.formats.stream import Labels, Options, Stream, dense_piece, labelled
from tmi_xr._read.formats.tables import table
from tmi_xr._schema.taxonomy import RANKS

_PREFIXES = dict(zip(RANKS, "dkpcofgst", strict=True))
# KrakenUniq spells ranks out. S1 is whatever lies just below a species.
_RANK_OF_CODE = (
    dict(zip([*"DKPCOFGS", "S1"], RANKS, strict=True))
    | {rank: rank for rank in RANKS}
    | {"superkingdom": "domain"}
)
# Kraken 2 gives these no rank since NCBI stopped calling them superkingdoms.
_DOMAINS = ("Bacteria", "Archaea", "Eukaryota", "Viruses")
_PREFIX = re.compile(r"^[dkpcofgs]__")  # as in GTDB's names


class _Columns(NamedTuple):
    """Positions in a report's rows, which end in the name. `reads` has one for each sample."""

    width: int
    rank: int
    taxid: int
    reads: dict[str, int]


def read_kraken(source: InputFile, options: Options) -> Stream:
    sheet, columns = _report(open_sheet(source))
    level = rank_named("strain" if options.level == "S1" else options.level)
    found, indents, taxa, reads = set(), set(), [], []
    above: list[tuple[int, str]] = []  # the indent and the lineage of each ranked ancestor
    for number, cells in _rows(sheet, columns):
        indents.add(indent := cells[-1].index(name := cells[-1].strip()))
        while above and above[-1][0] >= indent:
            above.pop()
        rank = _RANK_OF_CODE.get(cells[columns.rank].strip(' "'))
        if rank is None and (above or name not in _DOMAINS):
            continue
        found.add(rank := rank or "domain")
        lineage = _prefixed(rank, name)
        above.append((indent, f"{above[-1][1]}; {lineage}" if above else lineage))
        if rank == level:
            taxa.append((name, _whole(cells[columns.taxid]), above[-1][1]))
            reads.append([_count(source, number, cells[at]) for at in columns.reads.values()])
    check_level(source, level, found)
    if len(indents) == 1 < len(found):
        source.warn("the names have lost their indents, so the ranks above them are unknown.")
    yield dense_piece(np.array(reads, np.int64).T, 0, 1.0)
    return Labels(labelled(columns.reads), _states(taxa))


def _report(sheet: Sheet) -> tuple[Sheet, _Columns]:
    header, sample = trimmed(sheet.header), sheet.source.sample_name
    if is_kraken_header(header):
        width = len(header)
        if header[0] == "%":
            return sheet, _Columns(width, width - 2, width - 3, {sample: 1})
        names = {n[:-4]: at for at, n in enumerate(header) if n.endswith("_all") and n != "tot_all"}
        return sheet, _Columns(width, width - 3, width - 2, names or {sample: 1})
    if not kraken_rank_column(header) and sheet.head and kraken_rank_column(sheet.head[0]):
        header = sheet.head[0]
    else:
        sheet = sheet.headless()
    if rank := kraken_rank_column(header):
        return sheet, _Columns(rank + 3, rank, rank + 1, {sample: 1})
    raise sheet.source.error(
        "this is Kraken's list of reads. Pass the file that its --report option writes."
        if is_kraken_read(header)
        else "expected a row of a Kraken report (a percentage, two counts, a rank, a taxid and a "
        f"name), not {name_some(header, 6)}.",
        sheet.header_line,
    )


def _rows(sheet: Sheet, columns: _Columns) -> Iterator[Row]:
    """Yield rows that end in a taxon's name, with the indent that gives its depth."""
    last = columns.width - 1
    for number, cells in sheet.rows(indents=True):
        cells = trimmed(cells)
        if len(cells) > last and _whole(cells[columns.taxid]).isdecimal():
            yield number, [*cells[:last], sheet.delimiter.join(cells[last:])]
        # KrakenTools writes only the totals for the unclassified reads.
        elif not is_comment(cells) and cells[-1] != "unclassified":
            raise sheet.source.error(
                f"expected {columns.width} cells that end in a taxon's rank, taxid and name, not "
                f"{name_some(cells, 6)}. If this is the last line, the file may be truncated.",
                number,
            )


def _prefixed(rank: str, name: str) -> str:
    return f"{_PREFIXES[rank]}__{_PREFIX.sub('', name)}"


def _whole(cell: str) -> str:
    """Return a whole number's digits, from a cell that a spreadsheet or pandas may have saved."""
    return cell.strip(' "').removesuffix(".0")


def _count(source: InputFile, number: int, cell: str) -> int:
    cell = _whole(cell)
    if not cell.isdecimal() or len(cell) > 18:
        raise source.error(f"expected a whole number of reads, not {name_some([cell])}.", number)
    return int(cell)


def read_bracken(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source)
    header, names = sheet.header, keys(sheet.header)
    if "new_est_reads" in names:
        samples = {names.index("new_est_reads"): source.sample_name}
    else:
        samples = {at: header[at][:-4] for at, name in enumerate(names) if name.endswith("_num")}
        # They are the names of files, unless the user gave others.
        short = {at: TOOL_SUFFIXES.sub("", name) for at, name in samples.items()}
        samples = short if len(set(short.values())) == len(short) else samples
    if not samples or not set(BRACKEN) <= set(names):
        raise source.error(
            "expected Bracken's name, taxonomy_id and taxonomy_lvl, with new_est_reads or columns "
            f"that end in _num, not {name_some(header, 7)}.",
            sheet.header_line,
        )
    label, *texts = map(names.index, BRACKEN)
    layout = Layout(list(samples), label, texts)
    labels = yield from table(sheet._replace(header=names), layout, "columns")
    found = labels.states.reindex(columns=BRACKEN[1:]).astype(object)
    taxa = [
        (name, _whole(str(taxid)), _prefixed(r, name) if (r := _RANK_OF_CODE.get(code)) else "")
        for name, taxid, code in found.itertuples()
    ]
    return Labels(labelled(samples.values()), _states(taxa))


def _states(taxa: list[tuple[str, str, str]]) -> pd.DataFrame:
    """Label taxa by name and id. Names repeat in a database, and ids between databases."""
    labels = pd.Index([f"{name} ({taxid})" for name, taxid, _ in taxa], object)
    return pd.DataFrame([taxon[1:] for taxon in taxa], labels, ["taxonomy_id", "taxonomy"])


def without_taxids(states: pd.DataFrame) -> pd.DataFrame:
    """Take the ids off the labels again, but for the names that several taxa have."""
    names = pd.Index([label.rpartition(" (")[0] for label in states.index], dtype=object)
    return states.set_axis(names.where(~names.duplicated(keep=False), states.index))
