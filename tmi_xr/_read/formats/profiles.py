"""The profiles of Kraken, Bracken, MetaPhlAn and HUMAnN, which list a count at several levels."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.entries import Entries, Labels, labelled
from tmi_xr._read.formats import headers
from tmi_xr._read.formats.delimited import Sheet, open_sheet, trimmed
from tmi_xr._read.formats.dense import TAXON_IDS, is_summary_name
from tmi_xr._read.formats.layout import Layout
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.tables import any_table, table
from tmi_xr._read.input_file import TOOL_SUFFIXES, InputFile
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.taxonomy import RANK_OF_PREFIX, RANKS

_CLADE = re.compile(r"(?:.*[|;])?(sk|[dkpcofgstx])__[^|;]*")  # KrakenTools gives other ranks an x
_NO_FUNCTION = re.compile(r"(?:READS_)?UNMAPPED|UNINTEGRATED|UNGROUPED|Uni[A-Za-z]+[0-9]+_unknown")
_HUMANN_LEVELS = ("community", "stratified")
_STRATUM = re.compile(r"[^|]+\|g__[^|]+\.s__[^|]+")
# What HUMAnN, and then humann_renorm_table, puts after a sample's name.
_UNITS = re.compile(r"(?:_(?:Abundance|Coverage)(?:-RPKs)?)?(?:-CPM|-RELAB)?$", re.IGNORECASE)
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


class NoSuchLevelError(InputError):
    """A profile has no rows at the level that was asked for. Among many, it is an empty sample."""


def _rank_named(level: object) -> str:
    """Return the rank that `level=` means, by its name or its letter."""
    name = "species" if level is None else str(level).lower()
    return "strain" if name == "sgb" else RANK_OF_PREFIX.get(name, name)


def _check_level(source: InputFile, level: str, found: Collection[str]) -> None:
    if level not in found:
        choices = name_some([name for name in (*RANKS, *_HUMANN_LEVELS) if name in found], 20)
        fix = f"Pass level= one of {choices}." if choices else "Nothing in it is classified."
        raise NoSuchLevelError(f"{source.path}: it has no rows at the level {level!r}. {fix}")


def read_kraken(source: InputFile, entries: Entries) -> Labels:
    sheet, width, samples = _report(open_sheet(source))
    level = _rank_named("strain" if source.options.level == "S1" else source.options.level)
    # A row ends in the rank, the taxid and the name, but KrakenUniq puts the taxid first.
    rank_at, taxid_at = (width - 2, width - 3) if sheet.header[0] == "%" else (width - 3, width - 2)
    found, indents, taxa, reads = set(), set(), [], []
    above: list[tuple[int, str]] = []  # the indent and the lineage of each ranked ancestor
    for line, cells in sheet.rows(indents=True):
        cells = trimmed(cells)
        if len(cells) < width or not _whole(cells[taxid_at]).isdecimal():
            # KrakenTools writes only the totals for the unclassified reads.
            if headers.is_comment(cells) or cells[-1] == "unclassified":
                continue
            raise source.error(
                f"expected {width} cells that end in a taxon's rank, taxid and name, not "
                f"{name_some(cells, 6)}. If this is the last line, the file may be truncated.",
                line,
            )
        indented = sheet.delimiter.join(cells[width - 1 :])
        indents.add(indent := indented.index(name := indented.strip()))
        while above and above[-1][0] >= indent:
            above.pop()
        rank = _RANK_OF_CODE.get(cells[rank_at].strip(' "'))
        if rank is None and (above or name not in _DOMAINS):
            continue
        found.add(rank := rank or "domain")
        lineage = _prefixed(rank, name)
        above.append((indent, f"{above[-1][1]}; {lineage}" if above else lineage))
        if rank == level:
            taxa.append((name, _whole(cells[taxid_at]), above[-1][1]))
            reads.append([_count(source, line, cells[at]) for at in samples.values()])
    _check_level(source, level, found)
    if len(indents) == 1 < len(found):
        source.warn("the names have lost their indents, so the ranks above them are unknown.")
    entries.add_dense(np.array(reads, np.int64))
    return _states(taxa), labelled(samples)


def _report(sheet: Sheet) -> tuple[Sheet, int, dict[str, int]]:
    """Return the sheet of the taxa, the width of its rows, and the column of each sample."""
    header, lone = trimmed(sheet.header), {sheet.source.sample_name: 1}
    if headers.is_kraken_header(header):
        names = {n[:-4]: at for at, n in enumerate(header) if n.endswith("_all") and n != "tot_all"}
        return sheet, len(header), names or lone
    if rank_at := headers.kraken_rank_column(header):
        return sheet.headless(), rank_at + 3, lone
    if sheet.head and (below := headers.kraken_rank_column(sheet.head[0])):
        return sheet, below + 3, lone
    raise sheet.error(
        "this is Kraken's list of reads. Pass the file that its --report option writes."
        if headers.is_kraken_read(header)
        else "expected a row of a Kraken report (a percentage, two counts, a rank, a taxid and a "
        f"name), not {name_some(header, 6)}."
    )


def _prefixed(rank: str, name: str) -> str:
    return f"{_PREFIXES[rank]}__{_PREFIX.sub('', name)}"


def _whole(cell: str) -> str:
    """Return a whole number's digits, from a cell that a spreadsheet or pandas may have saved."""
    return cell.strip(' "').removesuffix(".0")


def _count(source: InputFile, line: int, cell: str) -> int:
    cell = _whole(cell)
    if not cell.isdecimal() or len(cell) > 18:
        raise source.error(f"expected a whole number of reads, not {name_some([cell])}.", line)
    return int(cell)


def read_bracken(source: InputFile, entries: Entries) -> Labels:
    sheet = open_sheet(source)
    header, names = sheet.header, headers.keys(sheet.header)
    if "new_est_reads" in names:
        samples = {names.index("new_est_reads"): source.sample_name}
    else:
        samples = {at: header[at][:-4] for at, name in enumerate(names) if name.endswith("_num")}
        # They are the names of files, unless the user gave others.
        short = {at: TOOL_SUFFIXES.sub("", name) for at, name in samples.items()}
        samples = short if len(set(short.values())) == len(short) else samples
    if not samples or not set(headers.BRACKEN) <= set(names):
        raise sheet.error(
            "expected Bracken's name, taxonomy_id and taxonomy_lvl, with new_est_reads or columns "
            f"that end in _num, not {name_some(header, 7)}."
        )
    label, *texts = map(names.index, headers.BRACKEN)
    states, _ = table(sheet._replace(header=names), Layout(list(samples), label, texts), entries)
    found = states.reindex(columns=headers.BRACKEN[1:]).astype(object)
    taxa = [
        (name, _whole(str(taxid)), _prefixed(r, name) if (r := _RANK_OF_CODE.get(code)) else "")
        for name, taxid, code in found.itertuples()
    ]
    return _states(taxa), labelled(samples.values())


def _states(taxa: list[tuple[str, str, str]]) -> pd.DataFrame:
    """Label taxa by name and id. Names repeat in a database, and ids between databases."""
    labels = pd.Index([f"{name} ({taxid})" for name, taxid, _ in taxa], object)
    return pd.DataFrame([taxon[1:] for taxon in taxa], labels, ["taxonomy_id", "taxonomy"])


def without_taxids(states: pd.DataFrame) -> pd.DataFrame:
    """Take the ids off the labels again, but for the names that several taxa have."""
    names = pd.Index([label.rpartition(" (")[0] for label in states.index], dtype=object)
    return states.set_axis(names.where(~names.duplicated(keep=False), states.index))


def read_metaphlan(source: InputFile, entries: Entries) -> Labels:
    sheet, level = open_sheet(source), _rank_named(source.options.level)
    found: set[str] = set()
    unranked: list[str] = []

    def at_level(label: str) -> bool:
        if not (clade := _CLADE.fullmatch(label)):
            unranked.append(label)
            return False
        found.add(rank := RANK_OF_PREFIX.get(clade[1], ""))
        # KrakenTools calls Fungi a kingdom inside the kingdom Eukaryota, which holds its reads too.
        return rank == level and f"|{clade[1]}__" not in f"|{label.rpartition('|')[0]}"

    names = headers.keys(sheet.header)
    samples = labelled([source.sample_name])
    if _is_a_clade_row(sheet.header) and source.options.header is None:  # as Kraken writes them
        states, _ = table(sheet.headless(), Layout([1]), entries, at_level)
    elif "relative_abundance" in names:
        ids = [at for at, name in enumerate(names) if name in TAXON_IDS]
        layout = Layout([names.index("relative_abundance")], 0, ids)
        states, _ = table(sheet, layout, entries, at_level)
    else:
        states, samples = any_table(sheet, entries, keep=at_level)
    if not found and len(unranked) > 1:
        raise source.error(
            "no label has a rank, as 's__Escherichia_coli' has. If the table is at one rank "
            "already, pass format='tsv', samples='columns'."
        )
    _check_level(source, level, found)
    if unranked:
        source.warn(f"these rows have no rank and are left out: {name_some(unranked)}.")
    return states.assign(taxonomy=states.index), samples


def _is_a_clade_row(cells: list[str]) -> bool:
    named = _CLADE.fullmatch(cells[0]) or cells[0].lower() in ("unclassified", "unknown", "root")
    return bool(named) and len(trimmed(cells)) == 2 and is_number(cells[1])


def is_metaphlan(sheet: Sheet) -> bool:
    """Tell a table of MetaPhlAn that does not start with `clade_name`."""
    if any("#mpa_" in line.lower() for line in sheet.comments):
        return True
    names = trimmed(sheet.header)[1:]
    if names in (["Metaphlan2_Analysis"], ["Metaphlan_Analysis"]) and sheet.head:
        return sheet.head[0][0] == "unclassified" or sheet.head[0][0].startswith("k__")
    labels = {cells[0] for cells in [sheet.header, *sheet.head]} - {""}
    return any(_CLADE.fullmatch(label) and label.rpartition("|")[0] in labels for label in labels)


def read_humann(source: InputFile, entries: Entries) -> Labels:
    sheet = open_sheet(source)
    level = one_of("level", source.options.level or "community", _HUMANN_LEVELS)
    unknown: dict[str, None] = {}
    kinds: set[str] = set()

    def at_level(label: str) -> bool:
        function, bar, _ = label.partition("|")
        # humann_rename_table adds ": NO_NAME".
        if _NO_FUNCTION.fullmatch(code := function.partition(":")[0]) or is_summary_name(code):
            unknown[code] = None
            return False
        kinds.add(kind := "stratified" if bar else "community")
        return kind == level

    states, samples = any_table(sheet, entries, keep=at_level)
    _check_level(source, level, kinds)
    if unknown:
        source.warn(f"these rows are of no known function and are left out: {name_some(unknown)}.")
    if level == "stratified":
        functions, _, taxa = zip(*(label.partition("|") for label in states.index), strict=True)
        lineages = [re.sub(r"\.(?=[st]__)", "; ", taxon) for taxon in taxa]
        states = states.assign(function=functions, taxonomy=lineages)
    return states, labelled(_UNITS.sub("", name) for name in samples.index)


def is_humann(sheet: Sheet) -> bool:
    """Tell a table of HUMAnN whose first cell was changed. Without strata, it is plain too."""
    labels = [cells[0] for cells in sheet.head]
    unknown = sheet.source.options.samples is None and any(map(_NO_FUNCTION.fullmatch, labels[:3]))
    return unknown or any(map(_STRATUM.fullmatch, labels))
