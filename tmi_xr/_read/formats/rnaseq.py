"""Reads for each gene, as featureCounts, HTSeq and STAR count them."""

import re
from collections.abc import Sequence

from tmi_xr._errors import name_some
from tmi_xr._read.entries import Entries, Labels, labelled
from tmi_xr._read.formats.delimited import Sheet, open_sheet, trimmed
from tmi_xr._read.formats.dense import is_summary_name
from tmi_xr._read.formats.headers import FEATURECOUNTS, GDC_STRANDS, keys
from tmi_xr._read.formats.layout import Layout, suggests_labels
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.tables import any_table, table
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.arguments import one_of

STRANDS = ("unstranded", "forward", "reverse")  # in the order of STAR's columns

_EXTRA_ATTRIBUTES = re.compile(r'--extraAttributes"*\s+"*([^\s"]+)')
# HTSeq ends a file with these. Before its version 0.5.4 they had no underscores.
_COUNTERS = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
_SEARCHED_CHARACTERS = 2**26  # for those rows: 60,000 genes by some hundreds of samples


def read_featurecounts(source: InputFile, entries: Entries) -> Labels:
    sheet = open_sheet(source)
    if keys(sheet.header[:6]) != FEATURECOUNTS:
        raise sheet.error(
            "expected Geneid, Chr, Start, End, Strand and Length, and then columns of counts, not "
            f"{name_some(sheet.header, 8)}."
        )
    # The command in the first line names any columns that come between Length and the counts.
    extra = ",".join(_EXTRA_ATTRIBUTES.findall(" ".join(sheet.comments))).split(",")
    return any_table(sheet, entries, {*sheet.header[1:6], *extra} - {""})


def read_star(source: InputFile, entries: Entries) -> Labels:
    if source.options.strand is None:
        raise source.error(
            "STAR counts each gene three ways. Pass strand='unstranded', strand='forward' or "
            "strand='reverse', as the library was prepared; kits that use dUTP are 'reverse'."
        )
    strand = STRANDS.index(one_of("strand", source.options.strand, STRANDS))
    sheet = open_sheet(source)
    if set(GDC_STRANDS) <= set(sheet.header):
        first, chosen = (sheet.header.index(GDC_STRANDS[at]) for at in (0, strand))
        return _genes(sheet, [chosen], range(1, first), entries)
    if len((sheet := sheet.headless()).header) != 4:
        raise sheet.error("expected a gene and its three counts.")
    return _genes(sheet, [1 + strand], (), entries)


def is_htseq(source: InputFile) -> bool:
    for at, (_, chunk) in enumerate(source.chunks(), 1):
        if "no_feature" in chunk and re.search(r'^[ "]*(?:__)?no_feature\b', chunk, re.MULTILINE):
            return True
        if at * len(chunk) > _SEARCHED_CHARACTERS:
            break
    return False


def read_htseq(source: InputFile, entries: Entries) -> Labels:
    sheet = open_sheet(source)
    if source.options.header or (source.options.header is None and _has_header(sheet)):
        names = trimmed(sheet.header)
    else:
        sheet, own = sheet.headless(), source.sample_name
        names = [f"{own}_{at}" for at in range(len(sheet.header))]
    # The counters have no attributes, such as the gene's name, so their rows show the counts.
    counters = (cells for _, cells in sheet.rows() if cells[0].strip(" _") in _COUNTERS)
    cells = next(counters, names)[: len(names)]
    if not (numbers := [at for at, cell in enumerate(cells) if at and cell.strip()]):
        raise sheet.error("expected a gene and then its counts.")
    texts = range(1, numbers[0])
    names[1 : numbers[0]] = [f"attribute_{at}" for at in texts]
    return _genes(sheet._replace(header=names), numbers, texts, entries)


def _genes(sheet: Sheet, numbers: list[int], texts: Sequence[int], entries: Entries) -> Labels:
    left_out = []

    def is_gene(label: str) -> bool:
        if other := label.startswith("__") or label in _COUNTERS or is_summary_name(label):
            left_out.append(label)
        return not other

    genes, samples = table(sheet, Layout(numbers, 0, texts, whole=True), entries, is_gene)
    if left_out:
        sheet.source.warn(f"these rows are of no gene and are left out: {name_some(left_out)}.")
    return genes, samples if len(numbers) > 1 else labelled([sheet.source.sample_name])


def _has_header(sheet: Sheet) -> bool:
    """HTSeq writes none, unless it is asked for one, which has no first cell."""
    corner, *names = trimmed(sheet.header)
    titled = not all(map(is_number, names[-1:])) or (suggests_labels(corner) and len(names) > 1)
    return not corner or (titled and not re.search(r"\d", corner))
