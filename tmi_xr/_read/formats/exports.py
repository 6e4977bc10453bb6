"""Tables whose tools put other columns beside the counts: featureCounts and QIIME 2's barplot."""

import re

from tmi_xr._errors import name_some
from tmi_xr._read.formats.delimited import is_number, open_sheet
from tmi_xr._read.formats.grid import Layout
from tmi_xr._read.formats.headers import table_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.layout import FirstRows
from tmi_xr._read.formats.signatures import FEATURECOUNTS, lineage_count
from tmi_xr._read.formats.stream import Options, Stream, transposed
from tmi_xr._read.formats.tables import table

_EXTRA_ATTRIBUTES = re.compile(r'--extraAttributes"*\s+"*([^\s"]+)')


def read_featurecounts(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source, table_header)
    header, first = sheet.header, FirstRows(sheet)
    start = len(FEATURECOUNTS)
    # The command in the first line names any columns that come between Length and the counts.
    extra = ",".join(_EXTRA_ATTRIBUTES.findall(" ".join(sheet.comments))).split(",")
    while start < len(header) and (
        header[start] in extra or (first.rows and not any(map(is_number, first.column(start))))
    ):
        start += 1
    stop = len(header)
    while stop > start and first.holds_text(stop - 1):
        stop -= 1
    if [name.lower() for name in header[:6]] != FEATURECOUNTS or start == stop:
        raise source.error(
            "expected Geneid, Chr, Start, End, Strand and Length, and then columns of counts, not "
            f"{name_some(header, 8)}.",
            sheet.header_line,
        )
    texts = [*range(1, start), *range(stop, len(header))]
    return transposed(table(sheet, Layout(header, range(start, stop), 0, texts)))


def read_barplot(source: InputFile, options: Options) -> Stream:
    sheet = open_sheet(source, table_header)
    header = sheet.header
    if (stop := 1 + lineage_count(header)) == 1:
        raise source.error(
            "expected the samples' ids and then lineages, such as 'd__Bacteria;p__Bacillota', not "
            f"{name_some(header, 3)}. For another table, pass format='csv' and samples=.",
            sheet.header_line,
        )
    labels = yield from table(sheet, Layout(header, range(1, stop), 0, range(stop, len(header))))
    # Whoever passes samples= may take the file for a plain table.
    if options.samples and len(numeric := labels.samples.select_dtypes("number").columns):
        source.warn(
            "as in a QIIME 2 barplot, the columns after the lineages are metadata: "
            f"{name_some(numeric)}. If they are data, pass format='csv'."
        )
    return labels._replace(states=labels.states.assign(taxonomy=labels.states.index))
