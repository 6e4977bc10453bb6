"""The profiles of MetaPhlAn and HUMAnN, which list each count at several levels."""

import re
from collections.abc import Collection

from tmi_xr._errors import name_some
from tmi_xr._read.formats.delimited import Sheet, open_sheet, trimmed
from tmi_xr._read.formats.headers import keys
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.layout import TAXON_IDS, Layout
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.stream import Labels, NoSuchLevelError, Options, Stream, labelled
from tmi_xr._read.formats.tables import any_table, table
from tmi_xr._read.formats.totals import is_summary_name
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.taxonomy import RANK_OF_PREFIX, RANKS

_CLADE = re.compile(r"(?:.*[|;])?(sk|[dkpcofgstx])__[^|;]*")  # KrakenTools gives other ranks an x
_NO_FUNCTION = re.compile(r"(?:READS_)?UNMAPPED|UNINTEGRATED|UNGROUPED|Uni[A-Za-z]+[0-9]+_unknown")
_HUMANN_LEVELS = ("community", "stratified")
_STRATUM = re.compile(r"[^|]+\|g__[^|]+\.s__[^|]+")
# What HUMAnN, and then humann_renorm_table, puts after a sample's name.
_UNITS = re.compile(r"(?:_(?:Abundance|Coverage)(?:-RPKs)?)?(?:-CPM|-RELAB)?$", re.IGNORECASE)


def rank_named(level: object) -> str:
    """Return the rank that `level=` means, by its name or its letter."""
    name = "species" if level is None else str(level).lower()
    return "strain" if name == "sgb" else RANK_OF_PREFIX.get(name, name)


def check_level(source: InputFile, level: str, found: Collection[str]) -> None:
    if level not in found:
        choices = name_some([name for name in (*RANKS, *_HUMANN_LEVELS) if name in found], 20)
        fix = f"Pass level= one of {choices}." if choices else "Nothing in it is classified."
        raise NoSuchLevelError(f"{source.path}: it has no rows at the level {level!r}. {fix}")


def read_metaphlan(source: InputFile, options: Options) -> Stream:
    sheet, level = open_sheet(source), rank_named(options.level)
    found: set[str] = set()
    unranked: list[str] = []

    def at_level(label: str) -> bool:
        if not (clade := _CLADE.fullmatch(label)):
            unranked.append(label)
            return False
        found.add(rank := RANK_OF_PREFIX.get(clade[1], ""))
        # KrakenTools calls Fungi a kingdom inside the kingdom Eukaryota, which holds its reads too.
        return rank == level and f"|{clade[1]}__" not in f"|{label.rpartition('|')[0]}"

    if one := _one_profile(sheet):
        labels = yield from table(*one, "columns", at_level)
        labels = labels._replace(samples=labelled([source.sample_name]))
    else:
        labels = yield from any_table(sheet, "columns", keep=at_level)
    if not found and len(unranked) > 1:
        raise source.error(
            "no label has a rank, as 's__Escherichia_coli' has. If the table is at one rank "
            "already, pass format='tsv', samples='columns'."
        )
    check_level(source, level, found)
    if unranked:
        source.warn(f"these rows have no rank and are left out: {name_some(unranked)}.")
    return labels._replace(states=labels.states.assign(taxonomy=labels.states.index))


def _one_profile(sheet: Sheet) -> tuple[Sheet, Layout] | None:
    """Find the abundances of one sample. Kraken's reports in this style have no header."""
    if _is_a_clade_row(sheet.header) and sheet.source.dialect.header is None:
        sheet = sheet.headless()
        return sheet, Layout([1])
    if "relative_abundance" not in (names := keys(sheet.header)):
        return None
    ids = [at for at, name in enumerate(names) if name in TAXON_IDS]
    return sheet, Layout([names.index("relative_abundance")], 0, ids)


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


def read_humann(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source)
    level = one_of("level", options.level or "community", _HUMANN_LEVELS)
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

    samples, states = yield from any_table(sheet, "columns", keep=at_level)
    check_level(source, level, kinds)
    if unknown:
        source.warn(f"these rows are of no known function and are left out: {name_some(unknown)}.")
    if level == "stratified":
        functions, _, taxa = zip(*(label.partition("|") for label in states.index), strict=True)
        lineages = [re.sub(r"\.(?=[st]__)", "; ", taxon) for taxon in taxa]
        states = states.assign(function=functions, taxonomy=lineages)
    return Labels(labelled(_UNITS.sub("", name) for name in samples.index), states)


def is_humann(sheet: Sheet, options: Options) -> bool:
    """Tell a table of HUMAnN whose first cell was changed. Without strata, it is plain too."""
    labels = [cells[0] for cells in sheet.head]
    unknown = options.samples is None and any(map(_NO_FUNCTION.fullmatch, labels[:3]))
    return unknown or any(map(_STRATUM.fullmatch, labels))
