"""The first line by which each tool's table is known."""

import re

from tmi_xr._read.formats.numbers import is_number

CLADE = re.compile(r"(?:.*[|;])?(sk|[dkpcofgstx])__[^|;]*")  # KrakenTools gives other ranks an x
BRACKEN = ["name", "taxonomy_id", "taxonomy_lvl"]
FEATURECOUNTS = ["geneid", "chr", "start", "end", "strand", "length"]
GDC_STRANDS = ("unstranded", "stranded_first", "stranded_second")  # STAR's, as TCGA has them

_HUMANN = re.compile(r"# (?:Pathway|Gene ?Family|Reaction)s?(?: HUMAnN.*)?", re.IGNORECASE)
_KRAKEN_RANK = re.compile(r"[URDKPCOFGS][0-9]*|-")
_LINEAGE = re.compile(r".*;.*|(?:sk|[dkpcofgst]|D_0)?__.*")
# What the reference databases put at the top of a lineage without a prefix.
_KINGDOM = re.compile(
    r"bacteria|archaea|eukaryota|eukarya|virus(?:es)?|viroids|fungi|metazoa|animalia|plantae"
    r"|viridiplantae|protista|protozoa|chromista|alveolata|rhizaria|stramenopila|unassigned"
    r"|unclassified|unidentified|no blast hit|root",
    re.IGNORECASE,
)


def keys(names: list[str]) -> list[str]:
    """Return names as the tools write them, from `Taxonomy ID` and the like."""
    return [name.lower().replace(" ", "_") for name in names]


def tool_of(cells: list[str]) -> str | None:
    """Return the format that a header, or the first row of a file without one, belongs to."""
    if len(cells) < 2:
        return None
    start = keys(cells[:8])
    if is_mothur_header(cells):
        return "mothur"
    if cells[0].lower() in ("#otu id", "#otuid"):
        return "biom_tsv"
    if start[0].lstrip("#") == "clade_name":
        return "metaphlan"
    if set(BRACKEN) <= {*start, *keys(cells[-3:])}:
        return "bracken"
    if start[:6] == FEATURECOUNTS:
        return "featurecounts"
    # Unmapped reads have no strand, which tells STAR's own file from a table of three samples.
    is_star = cells[0] == "N_unmapped" and len(cells) == 4 and len(set(cells[1:])) == 1
    if is_star or set(GDC_STRANDS) <= set(start):
        return "star"
    if _HUMANN.fullmatch(cells[0]):
        return "humann"
    if kraken_rank_column(cells) or is_kraken_header(cells) or is_kraken_read(cells):
        return "kraken"
    return None


def is_mothur_header(cells: list[str]) -> bool:
    start = [cell.lower() for cell in cells[:3]]
    return len(start) == 3 and start[:2] == ["label", "group"] and start[2].startswith("num")


def kraken_rank_column(cells: list[str]) -> int | None:
    """Find the rank in a row of a report: after three numbers, or five with minimizers."""
    for at in (3, 5):
        if len(cells) > at + 2 and _KRAKEN_RANK.fullmatch(cells[at]):
            # The percentage is nan where a sample has no reads.
            counts = all(
                map(is_number, [cells[0].replace("nan", "0"), *cells[1:at], cells[at + 1]])
            )
            return at if counts and not is_number(cells[at + 2]) else None
    return None


def is_kraken_header(cells: list[str]) -> bool:
    """Tell the header of KrakenUniq, or of KrakenTools' combined reports."""
    return cells[:3] == ["%", "reads", "taxReads"] or cells[-3:] == ["lvl_type", "taxid", "name"]


def is_kraken_read(cells: list[str]) -> bool:
    """Tell a line of Kraken's main output, which lists the reads."""
    return len(cells) == 5 and cells[0] in ("C", "U") and bool(re.match(r"\w+:[0-9]", cells[4]))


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
