"""The formats: how each is told by its content, what reads it, and which options it takes."""

import re
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from tmi_xr._errors import name_some
from tmi_xr._read.formats import amplicon, hdf5, kraken, profiles, rnaseq, single_cell, sparse_text
from tmi_xr._read.formats.biom import read_biom, read_qza
from tmi_xr._read.formats.corpus import WORD_OPTIONS
from tmi_xr._read.formats.delimited import open_sheet, trimmed
from tmi_xr._read.formats.documents import read_plain_texts
from tmi_xr._read.formats.headers import is_id_name, tool_of
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.parquet import is_parquet, read_parquet
from tmi_xr._read.formats.rds import is_rds, read_rds
from tmi_xr._read.formats.stream import Options, Stream
from tmi_xr._read.formats.tables import read_csv
from tmi_xr._read.formats.workbook import is_workbook, is_zip

DELIMITED = ("encoding", "decimal", "delimiter", "header")
_CORPUS = ("encoding", "vocabulary")


class Format(NamedTuple):
    """`samples` is the side on which the format puts them, if it has one."""

    read: Callable[[InputFile, Options], Stream]
    samples: str | None
    options: tuple[str, ...] = ()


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
    "kraken": Format(kraken.read_kraken, "columns", (*DELIMITED, "level")),
    "bracken": Format(kraken.read_bracken, "columns", DELIMITED),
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
    "texts": Format(read_plain_texts, "rows", ("encoding", "text", *WORD_OPTIONS)),
}
# A workbook holds any of the delimited formats, and a store is not parsed.
NAMES = (*FORMATS, "xlsx", "zarr")
# The tools that write a file for each sample.
ONE_SAMPLE = ("kraken", "bracken", "metaphlan", "humann", "featurecounts", "htseq", "star")

# bzip2, xz, 7z, Zstandard, RAR and tar
_OTHER_ARCHIVES = re.compile(
    rb"BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!|.{257}ustar(?:\0|  \0)", re.DOTALL
)
# A count or a target, and then terms.
_TERMS = re.compile(r"(?:[0-9.,eE+-]+\s+)?(?:qid:\S+\s+)?[0-9]+:[0-9.eE+-]+(?:\s|$)")
_BARE = re.compile(r"[+-]?[0-9.]+")


def detect(source: InputFile, options: Options) -> str:
    if hdf5.is_hdf5(source):
        return _detect_hdf5(source)
    if is_workbook(source):
        return "xlsx"
    if is_zip(source):
        return "qza"
    if is_parquet(source):
        return "parquet"
    if is_rds(source):
        return "rds"
    if _OTHER_ARCHIVES.match(source.head):
        raise source.error("the only archives that are read are gzip and .qza. Unpack it first.")
    if re.match(rb'(?:\xef\xbb\xbf)?\s*{\s*(?:"|$)', source.head):
        first, second, *_ = *islice((line for _, line in source.lines() if line), 2), "", ""
        return "texts" if first.rstrip().endswith("}") and second.startswith("{") else "biom"
    if source.name.lower().removesuffix(".gz").endswith((".qza", ".h5ad", ".loom", ".parquet")):
        raise source.error("the content is not what the name says. Copy or download it again.")
    return _detect_corpus(source) or detect_table(source, options)


def _detect_corpus(source: InputFile) -> str | None:
    name = source.name.lower().removesuffix(".gz")
    lines = (line.strip() for _, line in islice(source.lines(), 10**5))
    # An empty document of LDA-C is a lone 0.
    lines = (line for line in lines if line not in ("", "0") and line[0] != "#")
    top = [next(lines, "")]
    if re.match(r"%%?matrixmarket", top[0], re.IGNORECASE):
        return "mtx"
    if re.search(r"\.lda-?c$", name):
        return "ldac"
    if re.search(r"\.(?:svm(?:light)?|libsvm)$", name):
        return "svmlight"
    if not _TERMS.match(top[0]) and not _BARE.fullmatch(top[0]):
        return None
    top += islice(lines, 100)
    if _TERMS.match(next((line for line in top if not _BARE.fullmatch(line)), "")):
        return "ldac" if _counts_its_terms(top) else "svmlight"
    return "uci" if top[0].isdecimal() and not "".join(top[1:2]).strip("0123456789") else None


def _counts_its_terms(lines: list[str]) -> bool:
    """Tell LDA-C, even with a broken line, from SVMlight, whose lines start with a class."""
    rows = [line.split() for line in lines]
    if any("#" in line or "qid:" in line for line in lines):
        return False
    right = sum(words[0] == str(len(words) - 1) for words in rows)
    return 2 * right >= len(rows) and all(words[0].isdecimal() for words in rows)


def _detect_hdf5(source: InputFile) -> str:
    with hdf5.open_hdf5(source) as file:
        if "observation" in file or "sample" in file:
            return "biom"
        if "obs" in file or "X" in file:
            return "h5ad"
        if "row_attrs" in file:
            return "loom"
        if single_cell.matrix_groups(file):
            return "10x"
        raise source.error(
            f"this HDF5 file is not BIOM, .h5ad, loom or 10x; it holds "
            f"{name_some(file) or 'nothing'}. "
            "Open netCDF with xr.open_dataset, or pass an array to tmi_xr.from_table."
        )


def detect_table(source: InputFile, options: Options) -> str:
    if options.columns is not None:
        return "csv"
    if source.name.lower().removesuffix(".gz").endswith(".shared"):
        return "mothur"
    sheet = open_sheet(source)
    corner, tool = sheet.header[0], tool_of(header := trimmed(sheet.header))
    if tool is None and profiles.is_humann(sheet, options):
        return "humann"
    if tool in (None, "biom_tsv") and profiles.is_metaphlan(sheet):
        return "metaphlan"
    if tool:
        return tool
    # With samples=, a table that has a header is plain, and loses HTSeq's counters all the same.
    may_be_htseq = not options.samples or (options.samples == "columns" and header[-1].isdecimal())
    if may_be_htseq and rnaseq.is_htseq(source):
        return "htseq"
    if any("constructed from biom" in line.lower() for line in sheet.comments):
        return "biom_tsv"
    # A barplot is a plain table too, so it yields to samples= unless its first cell is QIIME's.
    if lineages := amplicon.lineage_count(sheet.header):
        mixed = any(";" in name for name in sheet.header[1 + lineages :])
        named = corner == "index" or (options.samples is None and is_id_name(corner))
        if named and not mixed and options.samples != "columns":
            return "qiime2_barplot"
    return "csv"
