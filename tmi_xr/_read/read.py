"""`read`: any file or store as a labelled Dataset."""

import os
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr import _store as stores
from tmi_xr._blocks.sparse_view import lazy_from_sparse
from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.registry import check_options
from tmi_xr._read.formats.stream import Options
from tmi_xr._read.metadata import joined, label_coords, load_joins
from tmi_xr._read.parse import Parse, compressed, concatenated

Path = str | os.PathLike[str]


def read(
    path: Path,
    *,
    format: str | None = None,
    samples: Literal["rows", "columns"] | None = None,
    metadata: Path | pd.DataFrame | None = None,
    taxonomy: Path | pd.DataFrame | None = None,
    vocabulary: Path | Sequence[str] | None = None,
    layer: str | None = None,
    level: str | None = None,
) -> xr.Dataset:
    """Open a file or a Zarr store, with its labels and metadata as coords.

    A file is read into memory and stays sparse there. A store is opened lazily. For a file that
    is too large for memory, use `ingest`.

    Parameters
    ----------
    path : str or path
        A file, gzipped or not, a 10x folder or a Zarr store. An fsspec URL also serves.
    format : str, optional
        One of "biom", "biom_tsv", "qza", "mothur", "metaphlan", "csv", "tsv", "uci", "ldac",
        "mtx", "10x", "h5ad" and "zarr". By default the content decides.
    samples : {"rows", "columns"}, optional
        Where the samples are in the file. CSV, TSV and Matrix Market require it.
    metadata : path or DataFrame, optional
        Columns about the samples, joined by label. Samples that it lacks give a warning.
    taxonomy : path or DataFrame, optional
        Lineages, or a column for each rank, joined to the states by label. A QIIME 2 `.qza` serves.
    vocabulary : path or list of str, optional
        The words of a UCI, LDA-C or Matrix Market corpus, one a line. By default, the file of the
        usual name beside the corpus, if there is one.
    layer : str, optional
        The layer of an `.h5ad` file to read in place of `X`, or "raw".
    level : str, optional
        The rank of a MetaPhlAn table, "species" by default, or the label of a block in a mothur
        file.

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
    source, options = InputFile(path), Options(samples, vocabulary, layer, level)
    joins = load_joins(metadata, taxonomy)
    if names_a_store(source, format, options):
        return joined(stores.open_store(path), joins)
    parse = Parse(source, format, options)
    observed = lazy_from_sparse(_gathered(parse))
    return label_coords(parse.labels, joins).assign(observed=(("sample", "state"), observed))


def names_a_store(source: InputFile, format: str | None, options: Options) -> bool:
    if format == "zarr" or (format is None and stores.is_store(source.path)):
        check_options(source, "zarr", options, ())
        return True
    return False


def _gathered(parse: Parse) -> Rows:
    parts: tuple[list[Array], ...] = ([], [], [])
    for piece in parse:
        for part, array in zip(parts, piece[:3], strict=True):
            part.append(array)
    whole = []
    for part, dtype in zip(parts, (np.int32, np.int32, parse.dtype), strict=True):
        whole.append(concatenated(part, dtype))
        part.clear()
    return compressed(whole[0], whole[1], whole[2], parse.shape)
