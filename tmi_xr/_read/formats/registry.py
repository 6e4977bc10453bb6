"""Which parser reads a file, and which options it takes."""

import re
from collections.abc import Callable
from dataclasses import fields
from itertools import islice
from typing import NamedTuple

from tmi_xr._errors import name_some
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.biom import read_biom
from tmi_xr._read.formats.delimited import open_sheet
from tmi_xr._read.formats.h5ad import read_h5ad
from tmi_xr._read.formats.headers import is_mothur_header, table_header
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.ldac import read_ldac
from tmi_xr._read.formats.mothur import read_mothur
from tmi_xr._read.formats.qza import is_zip, read_qza
from tmi_xr._read.formats.stream import Options, Stream
from tmi_xr._read.formats.tables import has_nested_clades, read_biom_tsv, read_csv, read_metaphlan
from tmi_xr._read.formats.tenx import matrix_groups, read_10x
from tmi_xr._read.formats.triplets import read_matrix_market, read_uci
from tmi_xr._schema.arguments import one_of


class Format(NamedTuple):
    """`samples` is where the format puts them, if it does.

    Repeated labels are an error, except in formats where they are common and a user cannot
    easily edit them.
    """

    parse: Callable[[InputFile, Options], Stream]
    samples: str | None
    options: tuple[str, ...] = ()
    unique_labels: bool = True


FORMATS = {
    "biom": Format(read_biom, "columns"),
    "biom_tsv": Format(read_biom_tsv, "columns"),
    "qza": Format(read_qza, "columns"),
    "mothur": Format(read_mothur, "rows", ("level",)),
    "metaphlan": Format(read_metaphlan, "columns", ("level",)),
    "csv": Format(read_csv, None),
    "tsv": Format(read_csv, None),
    "uci": Format(read_uci, "rows", ("vocabulary",)),
    "ldac": Format(read_ldac, "rows", ("vocabulary",)),
    "mtx": Format(read_matrix_market, None, ("vocabulary",)),
    "10x": Format(read_10x, "columns", unique_labels=False),
    "h5ad": Format(read_h5ad, "rows", ("layer",), unique_labels=False),
}

# bzip2, xz, 7z, Zstandard, RAR and tar
_OTHER_ARCHIVES = re.compile(
    rb"BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!|.{257}ustar(?:\0|  \0)", re.DOTALL
)


def choose_format(source: InputFile, name: str | None, options: Options) -> Format:
    if options.samples is not None:
        one_of("samples", options.samples, ("rows", "columns"))
    name = _detect(source) if name is None else one_of("format", name, [*FORMATS, "zarr"])
    chosen = FORMATS[name]
    check_options(source, name, options, ("samples", *chosen.options))
    if chosen.samples and options.samples not in (None, chosen.samples):
        raise source.error(
            f"the {name} format has its samples in {chosen.samples}, so leave samples= out. "
            "If this file was transposed, follow with .rename(sample='state', state='sample')."
        )
    return chosen


def check_options(source: InputFile, name: str, options: Options, allowed: tuple[str, ...]) -> None:
    for field in fields(options):
        if getattr(options, field.name) is not None and field.name not in allowed:
            raise source.error(f"{field.name}= does not apply to the {name} format. Leave it out.")


def _detect(source: InputFile) -> str:
    if source.is_folder():
        return "10x"
    if is_zip(source):
        return "qza"
    if hdf5.is_hdf5(source):
        return _detect_hdf5(source)
    head = source.head(2**12)
    if _OTHER_ARCHIVES.match(head):
        raise source.error("the only archives that are read are gzip and .qza. Unpack it first.")
    if re.match(rb'(?:\xef\xbb\xbf)?\s*{\s*(?:"|$)', head):
        return "biom"
    lines = (line.strip() for _, line in islice(source.lines(), 10**5))
    # An empty document of LDA-C is a lone 0.
    first = next((line for line in lines if line not in ("", "0") and line[0] != "#"), "")
    if re.match(r"%%?matrixmarket", first, re.IGNORECASE):
        return "mtx"
    if re.match(r"[0-9]+\s+[0-9]+:[0-9.+-]", first) or re.search(r"\.lda-?c(\.gz)?$", source.name):
        return "ldac"
    if re.fullmatch(r"[0-9]+", first) and re.fullmatch(r"[0-9]*", next(filter(None, lines), "")):
        return "uci"
    return _detect_table(source)


def _detect_hdf5(source: InputFile) -> str:
    with hdf5.open_hdf5(source) as file:
        if "observation" in file or "sample" in file:
            return "biom"
        if "obs" in file or "X" in file:
            return "h5ad"
        if matrix_groups(file):
            return "10x"
        raise source.error(
            f"this HDF5 file is not BIOM, .h5ad or 10x; it holds {name_some(file) or 'nothing'}. "
            "Open netCDF with xr.open_dataset, or pass an array to tmi_xr.from_table."
        )


def _detect_table(source: InputFile) -> str:
    name = source.name.lower().removesuffix(".gz")
    if name.endswith((".qza", ".h5ad")):
        raise source.error("the content is not what the name says. Copy or download it again.")
    if name.endswith(".shared"):
        return "mothur"
    sheet = open_sheet(source, table_header)
    corner, comments = sheet.header[0].lower(), "\n".join(sheet.comments).lower()
    if is_mothur_header(sheet.header):
        return "mothur"
    if corner.lstrip("#") == "clade_name" or "#mpa_" in comments or has_nested_clades(sheet):
        return "metaphlan"
    if corner in ("#otu id", "#otuid") or "constructed from biom" in comments:
        return "biom_tsv"
    return "csv"
