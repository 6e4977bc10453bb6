"""Which function reads each format, and which options it takes."""

from collections.abc import Callable
from typing import NamedTuple

from tmi_xr._read.formats.biom import read_biom
from tmi_xr._read.formats.documents import read_plain_texts
from tmi_xr._read.formats.h5ad import read_h5ad
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.kraken import read_bracken, read_kraken
from tmi_xr._read.formats.ldac import read_ldac
from tmi_xr._read.formats.mothur import read_mothur
from tmi_xr._read.formats.parquet import read_parquet
from tmi_xr._read.formats.profiles import read_humann, read_metaphlan
from tmi_xr._read.formats.qza import read_qza
from tmi_xr._read.formats.records import read_long
from tmi_xr._read.formats.rnaseq import read_featurecounts, read_htseq, read_star
from tmi_xr._read.formats.stream import Options, Stream
from tmi_xr._read.formats.svmlight import read_svmlight
from tmi_xr._read.formats.tables import read_barplot, read_biom_tsv, read_csv
from tmi_xr._read.formats.tenx import read_10x
from tmi_xr._read.formats.triplets import read_matrix_market, read_uci

DELIMITED = ("encoding", "decimal", "delimiter", "header")
_CORPUS = ("encoding", "vocabulary")


class Format(NamedTuple):
    """`samples` is the side on which the format puts them, if it has one."""

    read: Callable[[InputFile, Options], Stream]
    samples: str | None
    options: tuple[str, ...] = ()


def _wide_or_long(source: InputFile, options: Options) -> Stream:
    return (read_csv if options.columns is None else read_long)(source, options)


FORMATS = {
    "csv": Format(_wide_or_long, None, (*DELIMITED, "columns")),
    "tsv": Format(_wide_or_long, None, (*DELIMITED, "columns")),
    "parquet": Format(read_parquet, None, ("columns",)),
    "biom": Format(read_biom, "columns", ("encoding",)),
    "biom_tsv": Format(read_biom_tsv, "columns", DELIMITED),
    "qza": Format(read_qza, "columns"),
    "qiime2_barplot": Format(read_barplot, "rows", DELIMITED),
    "mothur": Format(read_mothur, "rows", (*DELIMITED, "level")),
    "metaphlan": Format(read_metaphlan, "columns", (*DELIMITED, "level")),
    "humann": Format(read_humann, "columns", (*DELIMITED, "level")),
    "kraken": Format(read_kraken, "columns", (*DELIMITED, "level")),
    "bracken": Format(read_bracken, "columns", DELIMITED),
    "featurecounts": Format(read_featurecounts, "columns", DELIMITED),
    "htseq": Format(read_htseq, "columns", DELIMITED),
    "star": Format(read_star, "columns", (*DELIMITED, "strand")),
    "10x": Format(read_10x, "columns", ("encoding",)),
    "h5ad": Format(read_h5ad, "rows", ("layer",)),
    "uci": Format(read_uci, "rows", _CORPUS),
    "ldac": Format(read_ldac, "rows", _CORPUS),
    "svmlight": Format(read_svmlight, "rows", (*_CORPUS, "first_feature")),
    "mtx": Format(read_matrix_market, None, _CORPUS),
    "texts": Format(read_plain_texts, "rows", (*_CORPUS, "text", "min_df", "stop_words")),
}
# A workbook holds any of the delimited formats, and a store is not parsed.
NAMES = (*FORMATS, "xlsx", "zarr")
# The tools that write a file for each sample.
ONE_SAMPLE = ("kraken", "bracken", "metaphlan", "humann", "featurecounts", "htseq", "star")
