"""`read`: any file or store as a labelled Dataset."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias, TypeVar

import pandas as pd
import xarray as xr

from tmi_xr._blocks.sparse_view import lazy_from_sparse
from tmi_xr._read.entries import Entries
from tmi_xr._read.metadata import label_coords
from tmi_xr._read.request import Request

Path = str | os.PathLike[str]
_T = TypeVar("_T")
PerFile: TypeAlias = _T | Mapping[str, _T] | None


def read(
    path: Path | Iterable[Path],
    *,
    format: str | None = None,
    samples: Literal["rows", "columns"] | None = None,
    metadata: Path | pd.DataFrame | None = None,
    taxonomy: Path | pd.DataFrame | None = None,
    vocabulary: Path | Sequence[str] | None = None,
    layer: str | None = None,
    level: str | None = None,
    columns: Sequence[str] | None = None,
    strand: Literal["unstranded", "forward", "reverse"] | None = None,
    first_feature: Literal[0, 1] | None = None,
    text: str | None = None,
    sheet: PerFile[str] = None,
    encoding: PerFile[str] = None,
    delimiter: PerFile[str] = None,
    decimal: PerFile[str] = None,
    header: PerFile[int] = None,
    min_df: int | float | None = None,
    stop_words: Path | Collection[str] | None = None,
    storage_options: Mapping[str, object] | None = None,
) -> xr.Dataset:
    """Open a file or a Zarr store, with its labels and metadata as coords.

    A file is read into memory and stays sparse there. A store is opened lazily. For a file that
    is too large for memory, use `ingest`.

    Parameters
    ----------
    path : str, path or list of them
        A file, gzipped or not; a folder of one-sample files, of texts or of 10x; or a Zarr store.
        An fsspec URL also serves. A list of files is joined by state, and a tool's file of one
        sample gives it its name.
    format : str, optional
        One of "csv", "tsv", "xlsx", "parquet", "biom", "biom_tsv", "qza", "qiime2_barplot",
        "mothur", "metaphlan", "humann", "kraken", "bracken", "featurecounts", "htseq", "star",
        "10x", "h5ad", "uci", "ldac", "svmlight", "mtx", "texts" and "zarr". By default the content
        decides.
    samples : {"rows", "columns"}, optional
        Where the samples are in the file. CSV, TSV, Excel, Parquet and Matrix Market require it.
    metadata : path or DataFrame, optional
        Columns about the samples, joined by label. Samples that it lacks give a warning.
    taxonomy : path or DataFrame, optional
        Lineages, or a column for each rank, joined to the states by label. A QIIME 2 `.qza` serves.
    vocabulary : path or list of str, optional
        The words of a corpus, one a line. By default, the file of the usual name beside the
        corpus, if there is one. Of texts, only these words are counted.
    layer : str, optional
        The layer of an `.h5ad` file to read, "X" or "raw". By default, the one that holds counts.
    level : str, optional
        The rank of Kraken or MetaPhlAn, "species" by default; "stratified" for HUMAnN's rows by
        taxon; or the label of a block in a mothur file.
    columns : (str, str, str), optional
        The columns of a long table that hold the sample, the state and the value.
    strand : {"unstranded", "forward", "reverse"}, optional
        Which of STAR's three counts to read, as the library was prepared. STAR's files require it.
    first_feature : {0, 1}, optional
        The number of the vocabulary's first word in SVMlight, if the file does not show it.
    text : str, optional
        The column of JSON Lines, CSV, Excel or Parquet that holds documents, whose words are
        counted. The other columns become coords of the samples.
    sheet : str, optional
        The sheet of a workbook, if several hold tables.
    encoding : str, optional
        Any that Python knows, such as "cp1252" or "utf-16". By default UTF-8; it is never guessed.
    delimiter : str, optional
        The character between cells, where " " is any run of spaces. By default the content decides.
    decimal : {".", ","}, optional
        The decimal mark. The other mark may then set off thousands.
    header : int or False, optional
        The number of the header's line, from 1, or False if there is none.

        `encoding` and `decimal` hold for every file of the call. `sheet`, `delimiter` and `header`
        hold for the table or, if it has no use for them, for the metadata and the taxonomy. Each
        of the five may be a dict by file, as in `header={"table": 3, "metadata": 2}`.
    min_df : int or float, optional
        Of texts, leave out the words that are in fewer than this number, or this share, of them.
    stop_words : "english", path or list of str, optional
        Of texts, the words to leave out.
    storage_options : dict, optional
        What fsspec needs to open the URLs, such as credentials. If they are of several protocols,
        give each its own: `{"s3": {...}, "https": {...}}`.

    Returns
    -------
    xarray.Dataset
        `observed(sample, state)` for a file, and whatever was saved for a store.

    Raises
    ------
    InputError
        If the file is broken or ambiguous. The message names the file and the line or label.

    Examples
    --------
    >>> import pathlib, tempfile, tmi_xr
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "counts.csv")
    ...     _ = path.write_text("id,oak,ash\\n001,3,0\\n002,1,4\\n")
    ...     ds = tmi_xr.read(path, samples="rows")
    >>> ds["observed"].sel(sample="002").values
    array([1, 4])
    """
    request = Request(dict(locals()))
    if request.inputs is None:
        return request.stored()
    entries = Entries(request.inputs, request.options)
    observed = lazy_from_sparse(entries.gathered())
    coords = label_coords(entries.labels, request.joins)
    return coords.assign(observed=(("sample", "state"), observed))
