"""Which parser reads each format, and which options it takes."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from tmi_xr._read.formats.biom import read_biom
from tmi_xr._read.formats.corpus import read_texts
from tmi_xr._read.formats.documents import read_text_column
from tmi_xr._read.formats.exports import read_barplot, read_featurecounts
from tmi_xr._read.formats.h5ad import read_h5ad
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.kraken import read_bracken, read_kraken, without_taxids
from tmi_xr._read.formats.ldac import read_ldac
from tmi_xr._read.formats.long_tables import read_long
from tmi_xr._read.formats.mothur import read_mothur
from tmi_xr._read.formats.parquet import read_parquet
from tmi_xr._read.formats.profiles import read_humann, read_metaphlan
from tmi_xr._read.formats.qza import read_qza
from tmi_xr._read.formats.rnaseq import read_htseq, read_star
from tmi_xr._read.formats.stream import Options, Stream
from tmi_xr._read.formats.svmlight import read_svmlight
from tmi_xr._read.formats.tables import read_biom_tsv, read_csv
from tmi_xr._read.formats.tenx import read_10x
from tmi_xr._read.formats.triplets import read_matrix_market, read_uci

DELIMITED = ("encoding", "decimal", "delimiter", "header")
_CORPUS = ("encoding", "vocabulary")


class Format(NamedTuple):
    """`samples` is where the format puts them, if it does.

    Repeated labels are an error, except in formats where they are common and a user cannot
    easily edit them. `relabel` gives the states their last labels, once all files are joined.
    """

    parse: Callable[[InputFile, Options], Stream]
    samples: str | None
    options: tuple[str, ...] = ()
    unique_labels: bool = True
    relabel: Callable[[pd.DataFrame], pd.DataFrame] | None = None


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
    "kraken": Format(read_kraken, "columns", (*DELIMITED, "level"), relabel=without_taxids),
    "bracken": Format(read_bracken, "columns", DELIMITED, relabel=without_taxids),
    "featurecounts": Format(read_featurecounts, "columns", DELIMITED),
    "htseq": Format(read_htseq, "columns", DELIMITED),
    "star": Format(read_star, "columns", (*DELIMITED, "strand")),
    "10x": Format(read_10x, "columns", ("encoding",), unique_labels=False),
    "h5ad": Format(read_h5ad, "rows", ("layer",), unique_labels=False),
    "uci": Format(read_uci, "rows", _CORPUS),
    "ldac": Format(read_ldac, "rows", _CORPUS),
    "svmlight": Format(read_svmlight, "rows", _CORPUS),
    "mtx": Format(read_matrix_market, None, _CORPUS),
    "texts": Format(read_texts, "rows", (*_CORPUS, "min_df", "stop_words")),
}
FORMATS["documents"] = Format(
    read_text_column, "rows", (*DELIMITED, "text", *FORMATS["texts"].options)
)
# A workbook holds any of the delimited formats, and a store is not parsed.
NAMES = (*FORMATS, "xlsx", "zarr")
# The tools that write a file for each sample.
ONE_SAMPLE = ("kraken", "bracken", "metaphlan", "humann", "featurecounts", "htseq", "star")
