"""The formats: how each is told by its content, what reads it, and which options it takes."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.entries import Entries, Labels
from tmi_xr._read.formats import amplicon, hdf5, profiles, rnaseq, single_cell, sparse_text
from tmi_xr._read.formats.biom import read_biom, read_qza
from tmi_xr._read.formats.delimited import open_sheet, trimmed
from tmi_xr._read.formats.headers import is_id_name, tool_of
from tmi_xr._read.formats.parquet import is_parquet, read_parquet
from tmi_xr._read.formats.rds import is_rds, read_rds
from tmi_xr._read.formats.tables import read_csv
from tmi_xr._read.formats.texts import read_texts
from tmi_xr._read.formats.workbook import Worksheet, is_workbook, is_zip
from tmi_xr._read.input_file import InputFile
from tmi_xr._read.options import WORD_OPTIONS

DELIMITED = ("encoding", "decimal", "delimiter", "header")
_CORPUS = ("encoding", "vocabulary")


class Format(NamedTuple):
    """`samples` is the side on which the format puts them, if it has one."""

    read: Callable[[InputFile, Entries], Labels]
    samples: str | None
    options: tuple[str, ...] = ()

    def read_oriented(self, source: InputFile, entries: Entries) -> Labels:
        """Fill the entries, and return the labels of the samples and of the states."""
        entries.samples_in = self.samples or source.options.samples or "rows"
        rows, columns = self.read(source, entries)
        return (rows, columns) if entries.samples_in == "rows" else (columns, rows)


# A workbook holds any of the delimited formats, and a store is not parsed.
FORMATS = {
    "csv": Format(read_csv, None, (*DELIMITED, "columns")),
    "tsv": Format(read_csv, None, (*DELIMITED, "columns")),
    "parquet": Format(read_parquet, None, ("columns",)),
    "rds": Format(read_rds, None, ("columns", "encoding")),
    "biom": Format(read_biom, "columns", ("encoding",)),
    "biom_tsv": Format(amplicon.read_biom_tsv, "columns", DELIMITED),
    "qza": Format(read_qza, "columns"),
    "qiime2_barplot": Format(amplicon.read_barplot, "rows", DELIMITED),
    "mothur": Format(amplicon.read_mothur, "rows", (*DELIMITED, "level")),
    "metaphlan": Format(profiles.read_metaphlan, "columns", (*DELIMITED, "level")),
    "humann": Format(profiles.read_humann, "columns", (*DELIMITED, "level")),
    "kraken": Format(profiles.read_kraken, "columns", (*DELIMITED, "level")),
    "bracken": Format(profiles.read_bracken, "columns", DELIMITED),
    "featurecounts": Format(rnaseq.read_featurecounts, "columns", DELIMITED),
    "htseq": Format(rnaseq.read_htseq, "columns", DELIMITED),
    "star": Format(rnaseq.read_star, "columns", (*DELIMITED, "strand")),
    "10x": Format(single_cell.read_10x, "columns", ("encoding",)),
    "h5ad": Format(single_cell.read_h5ad, "rows", ("layer",)),
    "loom": Format(single_cell.read_loom, "columns", ("layer",)),
    "uci": Format(sparse_text.read_uci, "rows", _CORPUS),
    "ldac": Format(sparse_text.read_ldac, "rows", _CORPUS),
    "svmlight": Format(sparse_text.read_svmlight, "rows", (*_CORPUS, "first_feature")),
    "mtx": Format(sparse_text.read_matrix_market, None, _CORPUS),
    "texts": Format(read_texts, "rows", (*_CORPUS, "text", *WORD_OPTIONS)),
}
# The tools that write a file for each sample.
ONE_SAMPLE = ("kraken", "bracken", "metaphlan", "humann", "featurecounts", "htseq", "star")

# bzip2, xz, 7z, Zstandard, RAR and tar
_OTHER_ARCHIVES = re.compile(
    rb"BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!|.{257}ustar(?:\0|  \0)", re.DOTALL
)
# A count or a target, and then terms.
_TERMS = re.compile(r"(?:[0-9.,eE+-]+\s+)?(?:qid:\S+\s+)?[0-9]+:[0-9.eE+-]+(?:\s|$)")
_BARE = re.compile(r"[+-]?[0-9.]+")
_SENTENCE = re.compile(r"(?:[^\W\d_]+[,.'’]? ){3,}[^\W\d_]+")  # four words or more


def opened(source: InputFile, format: str | None) -> tuple[InputFile, str]:
    """Return the file or its sheet, and the format, which is detected unless it is given."""
    has_columns = format in (None, "csv", "tsv", "xlsx", "parquet", "texts")
    if source.options.text is not None and has_columns:
        return Worksheet(source) if is_workbook(source) else source, "texts"
    with noting_prose(source):
        name = format or detect(source)
    if name == "xlsx" or (format and "header" in FORMATS[name].options and is_workbook(source)):
        source = Worksheet(source)
    return source, _detect_table(source) if name == "xlsx" else name


@contextmanager
def noting_prose(source: InputFile) -> Iterator[None]:
    """If a file fails as a table and holds sentences, say how to read those."""
    try:
        yield
    except InputError as error:
        head = ""
        with suppress(InputError):  # the first error is the one to report
            head = source.head.decode(errors="ignore")
        if 3 * sum(map(len, _SENTENCE.findall(head))) <= len(head) or "'texts'" in str(error):
            raise
        raise InputError(
            f"{error} But the file looks like prose, and not a table: for one document a line, "
            "pass format='texts', and for a column of documents, its name as text=."
        ) from None


def detect(source: InputFile) -> str:
    if hdf5.is_hdf5(source):
        return _detect_hdf5(source)
    signatures = {"xlsx": is_workbook, "qza": is_zip, "parquet": is_parquet, "rds": is_rds}
    for name, fits in signatures.items():
        if fits(source):
            return name
    if _OTHER_ARCHIVES.match(source.head):
        raise source.error("the only archives that are read are gzip and .qza. Unpack it first.")
    if re.match(rb'(?:\xef\xbb\xbf)?\s*{\s*(?:"|$)', source.head):
        first, second, *_ = *islice((line for _, line in source.lines() if line), 2), "", ""
        return "texts" if first.rstrip().endswith("}") and second.startswith("{") else "biom"
    if source.is_named(".qza", ".h5ad", ".loom", ".parquet"):
        raise source.error("the content is not what the name says. Copy or download it again.")
    return _detect_corpus(source) or _detect_table(source)


def _detect_hdf5(source: InputFile) -> str:
    groups = {"biom": ("observation", "sample"), "h5ad": ("obs", "X"), "loom": ("row_attrs",)}
    with hdf5.open_hdf5(source) as file:
        for name, keys in groups.items():
            if any(key in file for key in keys):
                return name
        if single_cell.matrix_groups(file):
            return "10x"
        raise source.error(
            f"this HDF5 file is not BIOM, .h5ad, loom or 10x; it holds "
            f"{name_some(file) or 'nothing'}. Open netCDF with xr.open_dataset, or pass an array "
            "to tmi_xr.from_table."
        )


def _detect_corpus(source: InputFile) -> str | None:
    lines = (line.strip() for _, line in islice(source.lines(), 10**5))
    # An empty document of LDA-C is a lone 0.
    lines = (line for line in lines if line not in ("", "0") and line[0] != "#")
    first = next(lines, "")
    if re.match(r"%%?matrixmarket", first, re.IGNORECASE):
        return "mtx"
    if source.is_named(".ldac", ".lda-c"):
        return "ldac"
    if source.is_named(".svm", ".svmlight", ".libsvm"):
        return "svmlight"
    if not _TERMS.match(first) and not _BARE.fullmatch(first):
        return None
    top = [first, *islice(lines, 100)]
    if not _TERMS.match(next((line for line in top if not _BARE.fullmatch(line)), "")):
        return "uci" if all(map(str.isdecimal, top[:2])) else None
    # A line of LDA-C starts with its number of terms, unless it is broken; SVMlight's with a class.
    rows = [line.split() for line in top]
    counting = 2 * sum(words[0] == str(len(words) - 1) for words in rows) >= len(rows)
    plain = not any("#" in line or "qid:" in line for line in top)
    return "ldac" if counting and plain and all(row[0].isdecimal() for row in rows) else "svmlight"


def _detect_table(source: InputFile) -> str:
    if source.options.columns is not None:
        return "csv"
    if source.is_named(".shared"):
        return "mothur"
    sheet, samples = open_sheet(source), source.options.samples
    corner, tool = sheet.header[0], tool_of(header := trimmed(sheet.header))
    if tool is None and profiles.is_humann(sheet):
        return "humann"
    if tool in (None, "biom_tsv") and profiles.is_metaphlan(sheet):
        return "metaphlan"
    if tool:
        return tool
    # With samples=, a table that has a header is plain, and loses HTSeq's counters all the same.
    may_be_htseq = not samples or (samples == "columns" and header[-1].isdecimal())
    if may_be_htseq and rnaseq.is_htseq(source):
        return "htseq"
    if any("constructed from biom" in line.lower() for line in sheet.comments):
        return "biom_tsv"
    # A barplot is a plain table too, so it yields to samples= unless its first cell is QIIME's.
    if lineages := amplicon.lineage_count(sheet.header):
        mixed = any(";" in name for name in sheet.header[1 + lineages :])
        named = corner == "index" or (samples is None and is_id_name(corner))
        if named and not mixed and samples != "columns":
            return "qiime2_barplot"
    return "csv"
