"""Which of a file's first rows is its header, and which tool that shows to have written it."""

import re
from collections import Counter

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.coords import is_gap

Row = tuple[int, list[str]]  # the number of its first line, and its cells

ID_NAME = re.compile(
    r"#?\s*(?:(?:sample|otu|asv|feature|gene|cell|doc|document|observation)[ _.-]?(?:id|name)?s?"
    r"|id|name|index|_index|row[._ ]?names?)",
    re.IGNORECASE,
)
BRACKEN = ["name", "taxonomy_id", "taxonomy_lvl"]
FEATURECOUNTS = ["geneid", "chr", "start", "end", "strand", "length"]
GDC_STRANDS = ("unstranded", "stranded_first", "stranded_second")  # STAR's, as TCGA has them

_HUMANN = re.compile(r"# (?:Pathway|Gene ?Family|Reaction)s?(?: HUMAnN.*)?", re.IGNORECASE)
_KRAKEN_RANK = re.compile(r"[URDKPCOFGS][0-9]*|-")


def is_id_name(cell: str) -> bool:
    return bool(ID_NAME.fullmatch(cell))


def is_comment(cells: list[str]) -> bool:
    return cells[0].lstrip(' "').startswith("#")


def usual_width(rows: list[list[str]]) -> int:
    """Return the commonest width, preferring the later rows, which are no titles."""
    plain = [cells for cells in rows if not is_comment(cells)] or rows
    widths = Counter(len(cells) for cells in reversed(plain) if len(cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def table_header(source: InputFile, rows: list[Row]) -> int:
    for at, (_, cells) in enumerate(rows):
        if tool_of(cells):
            return at
        if len(cells) > 2 and is_number(cells[1]) and is_number(cells[2]):
            break
    width = usual_width([cells for _, cells in rows])
    if width < 2:
        raise source.error(
            f"found no table: {name_some(rows[0][1][:1])} is not followed by columns that tabs, "
            "commas or semicolons separate. Pass delimiter= if something else does, or format= if "
            "it is in another format, such as format='texts' for one document a line.",
            rows[0][0],
        )
    least = max(2, width - 1)  # R leaves out the header's first cell
    wide = [
        at for at, (_, cells) in enumerate(rows) if len(cells) >= least and not is_comment(cells)
    ]
    if not wide:
        return next(at for at, (_, cells) in enumerate(rows) if len(cells) == width)
    at = wide[0]
    # A title can be nearly as wide as the header of a narrow table.
    while at + 2 in wide and at + 1 in wide and _is_title(*(c for _, c in rows[at : at + 3])):
        at += 1
    cells = rows[at][1]
    if len(cells) < width and at + 1 in wide and is_id_name(rows[at + 1][1][0]):
        raise _doubt(source, *rows[at], rows[at + 1][0])
    if at and len(cells) >= width and any(map(is_number, cells[1:3])):
        return _header_or_row(source, rows, at, width)
    return at


def _opens_a_header(cells: list[str]) -> bool:
    return not cells[0] or is_id_name(cells[0])


def _is_header_below(cells: list[str], above: list[str]) -> bool:
    """Tell whether a line is plainly a header, so that the line above it is a title."""
    if not _opens_a_header(cells) or _opens_a_header(above) or len(cells) < len(above):
        return False
    if cells[0]:
        return not any(map(is_number, cells[1:]))
    # As wide as the line above, it could be a row of units or a row that lacks its label.
    return len(cells) > len(above) and all(cells[1:])


def _is_title(cells: list[str], second: list[str], third: list[str]) -> bool:
    """Tell a title from the header of a table of numbers by the two lines below it."""
    words = len(second) > 2 and not any(is_number(cell) or is_gap(cell) for cell in second[1:])
    narrower = len(cells) < len(second) and not _opens_a_header(cells)
    return _is_header_below(second, cells) or (
        narrower and words and any(map(is_number, third[1:]))
    )


def _header_or_row(source: InputFile, rows: list[Row], at: int, width: int) -> int:
    """Decide whether a line of numbers is the header, or the first row under a line above."""
    if _opens_a_header(rows[at][1]):
        return at
    # MetaPhlAn 2 and QIIME put a commented line of notes under the header.
    for before, (_, cells) in enumerate(rows[:at]):
        if len(cells) >= width and is_id_name(cells[0]):
            return before
    number, above = rows[at - 1]
    if is_comment(above):
        if len(above) < width:
            return at
        if not above[0].startswith("# "):
            return at - 1
    elif len(above) == 1:
        return at - 1 if width == 2 else at
    raise _doubt(source, number, above, rows[at][0])


def _doubt(source: InputFile, number: int, cells: list[str], following: int) -> InputError:
    advice = source.options.advice
    return source.error(
        f"cannot tell whether this line, {name_some(cells, 3)}, is the header or a remark. Pass "
        f"{advice('header', number)} if it is the header, or {advice('header', following)} if the "
        "next one is.",
        number,
    )


def metadata_header(source: InputFile, rows: list[Row]) -> int:
    """Find the header of metadata, whose rows may stop short."""
    width = usual_width([cells for _, cells in rows])
    for at, (_, cells) in enumerate(rows):
        if is_id_name(cells[0]) and (len(cells) > 1 or width == 1):
            return at
        if is_comment(cells) or len(cells) < max(min(2, width), width - 1):
            continue
        if at + 1 < len(rows) and _is_header_below(rows[at + 1][1], cells):
            continue
        above = rows[at - 1][1] if at and cells[0] else [""]
        commented = is_comment(above) and not above[0].startswith("# ")
        return at - 1 if commented and len(above) >= len(cells) else at
    return 0


def keys(names: list[str]) -> list[str]:
    """Return names as the tools write them, from `Taxonomy ID` and the like."""
    return [name.lower().replace(" ", "_") for name in names]


def tool_of(cells: list[str]) -> str | None:
    """Return the format that a header, or the first row of a file without one, belongs to."""
    if len(cells) < 2:
        return None
    start = keys(cells[:8])
    if start[:2] == ["label", "group"] and "".join(start[2:]).startswith("num"):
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


def kraken_rank_column(cells: list[str]) -> int | None:
    """Find the rank in a row of a report: after three numbers, or five with minimizers."""
    for at in (3, 5):
        if len(cells) > at + 2 and _KRAKEN_RANK.fullmatch(cells[at]):
            # The percentage is nan where a sample has no reads.
            numbers = [cells[0].replace("nan", "0"), *cells[1:at], cells[at + 1]]
            return at if all(map(is_number, numbers)) and not is_number(cells[at + 2]) else None
    return None


def is_kraken_header(cells: list[str]) -> bool:
    """Tell the header of KrakenUniq, or of KrakenTools' combined reports."""
    return cells[:3] == ["%", "reads", "taxReads"] or cells[-3:] == ["lvl_type", "taxid", "name"]


def is_kraken_read(cells: list[str]) -> bool:
    """Tell a line of Kraken's main output, which lists the reads."""
    return len(cells) == 5 and cells[0] in ("C", "U") and bool(re.match(r"\w+:[0-9]", cells[4]))
