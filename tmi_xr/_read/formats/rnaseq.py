"""Reads for each gene, as HTSeq and STAR count them."""

from tmi_xr._read.formats.delimited import open_sheet
from tmi_xr._read.formats.grid import Layout
from tmi_xr._read.formats.headers import table_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.names import sample_name
from tmi_xr._read.formats.stream import Options, Stream, labelled, transposed
from tmi_xr._read.formats.tables import table
from tmi_xr._schema.arguments import one_of

STRANDS = ("unstranded", "forward", "reverse")


def read_star(source: InputFile, options: Options) -> Stream:
    if options.strand is None:
        raise source.error(
            "STAR counts each gene three ways. Pass strand='unstranded', 'forward' or 'reverse', "
            "as the library was prepared."
        )
    return _one_column(source, 1 + STRANDS.index(one_of("strand", options.strand, STRANDS)))


def read_htseq(source: InputFile, options: Options) -> Stream:
    return _one_column(source, 1)


def _one_column(source: InputFile, at: int) -> Stream:
    sheet = open_sheet(source, table_header).headless()
    labels = yield from transposed(table(sheet, Layout(sheet.header, [at])))
    return labels._replace(samples=labelled([sample_name(source.name)]))
