"""Reads for each gene, as featureCounts, HTSeq and STAR count them."""

import re
from collections.abc import Sequence

from tmi_xr._errors import name_some
from tmi_xr._read.formats.delimited import Sheet, open_sheet, trimmed
from tmi_xr._read.formats.headers import FEATURECOUNTS, GDC_STRANDS, keys
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.layout import Layout, suggests_labels
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.stream import Labels, Options, Stream, labelled
from tmi_xr._read.formats.tables import any_table, table
from tmi_xr._read.formats.totals import is_summary_name
from tmi_xr._schema.arguments import one_of

STRANDS = ("unstranded", "forward", "reverse")  # in the order of STAR's columns

_EXTRA_ATTRIBUTES = re.compile(r'--extraAttributes"*\s+"*([^\s"]+)')
# HTSeq ends a file with these. Before its version 0.5.4 they had no underscores.
_COUNTERS = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
_SEARCHED_CHARACTERS = 2**26  # for those rows: 60,000 genes by some hundreds of samples


def read_featurecounts(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source)
    if keys(sheet.header[:6]) != FEATURECOUNTS:
        raise source.error(
            "expected Geneid, Chr, Start, End, Strand and Length, and then columns of counts, not "
            f"{name_some(sheet.header, 8)}.",
            sheet.header_line,
        )
    # The command in the first line names any columns that come between Length and the counts.
    extra = ",".join(_EXTRA_ATTRIBUTES.findall(" ".join(sheet.comments))).split(",")
    return any_table(sheet, "columns", {*sheet.header[1:6], *extra} - {""})


def read_star(source: InputFile, options: Options) -> Stream:
    if options.strand is None:
        raise source.error(
            "STAR counts each gene three ways. Pass strand='unstranded', strand='forward' or "
            "strand='reverse', as the library was prepared; kits that use dUTP are 'reverse'."
        )
    strand, sheet = STRANDS.index(one_of("strand", options.strand, STRANDS)), open_sheet(source)
    if set(GDC_STRANDS) <= set(sheet.header):
        first, chosen = (sheet.header.index(GDC_STRANDS[at]) for at in (0, strand))
        return _genes(sheet, [chosen], range(1, first))
    if len((sheet := sheet.headless()).header) != 4:
        raise source.error("expected a gene and its three counts.", sheet.header_line)
    return _genes(sheet, [1 + strand], ())


def is_htseq(source: InputFile) -> bool:
    for at, (_, chunk) in enumerate(source.chunks(), 1):
        if "no_feature" in chunk and re.search(r'^[ "]*(?:__)?no_feature\b', chunk, re.MULTILINE):
            return True
        if at * len(chunk) > _SEARCHED_CHARACTERS:
            break
    return False


def read_htseq(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source)
    if source.dialect.header is not False and _has_header(sheet):
        names = trimmed(sheet.header)
    else:
        sheet, own = sheet.headless(), source.sample_name
        names = [f"{own}_{at}" for at in range(len(sheet.header))]
    # The counters have no attributes, such as the gene's name, so their rows show the counts.
    counters = (cells for _, cells in sheet.rows() if cells[0].strip(" _") in _COUNTERS)
    cells = next(counters, names)[: len(names)]
    if not (numbers := [at for at, cell in enumerate(cells) if at and cell.strip()]):
        raise source.error("expected a gene and then its counts.", sheet.header_line)
    texts = range(1, numbers[0])
    names[1 : numbers[0]] = [f"attribute_{at}" for at in texts]
    return _genes(sheet._replace(header=names), numbers, texts)


def _genes(sheet: Sheet, numbers: list[int], texts: Sequence[int]) -> Stream:
    left_out = []

    def is_gene(label: str) -> bool:
        if other := label.startswith("__") or label in _COUNTERS or is_summary_name(label):
            left_out.append(label)
        return not other

    samples, genes = yield from table(
        sheet, Layout(numbers, 0, texts, whole=True), "columns", is_gene
    )
    if left_out:
        sheet.source.warn(f"these rows are of no gene and are left out: {name_some(left_out)}.")
    return Labels(samples if len(numbers) > 1 else labelled([sheet.source.sample_name]), genes)


def _has_header(sheet: Sheet) -> bool:
    """HTSeq writes none, unless it is asked for one, which has no first cell."""
    corner, *names = trimmed(sheet.header)
    titled = not all(map(is_number, names[-1:])) or (suggests_labels(corner) and len(names) > 1)
    return bool(
        sheet.source.dialect.header or not corner or (titled and not re.search(r"\d", corner))
    )
