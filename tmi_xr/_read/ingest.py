"""`ingest`: a file streamed into a sparse store."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path as LocalPath
from typing import Literal

import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr import _store as stores
from tmi_xr._blocks.derived import blocks_in_turn
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.table import Table
from tmi_xr._kernels.arrays import Rows
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Options, Piece
from tmi_xr._read.metadata import label_coords, load_joins
from tmi_xr._read.parse import Parse
from tmi_xr._read.read import Path, names_a_store, read
from tmi_xr._read.spill import Spill
from tmi_xr._schema.data import as_data
from tmi_xr._schema.names import coords_over
from tmi_xr._schema.values import values_of


def ingest(
    path: Path,
    store: Path,
    *,
    overwrite: bool = False,
    format: str | None = None,
    samples: Literal["rows", "columns"] | None = None,
    metadata: Path | pd.DataFrame | None = None,
    taxonomy: Path | pd.DataFrame | None = None,
    vocabulary: Path | Sequence[str] | None = None,
    layer: str | None = None,
    level: str | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Stream a file into a sparse Zarr store, and open the store lazily.

    Memory holds one block and the labels, however large the file is and in whatever order it
    lists its entries; only BIOM JSON is read whole. The entries are sorted in a temporary file
    beside the store, which takes up to 16 bytes for each non-zero. The write is all or nothing.

    Parameters
    ----------
    path : str or path
        Any file that `read` opens, or a Zarr store of one table.
    store : str or path
        The folder to write.
    overwrite : bool, default False
        Replace a store that tmi_xr wrote there. Nothing else is ever replaced.
    format, samples, metadata, taxonomy, vocabulary, layer, level
        As for `read`.
    progress : bool, optional
        Show a progress bar. By default it shows on a terminal and in a notebook.

    Returns
    -------
    xarray.Dataset
        What `read(store)` returns.

    Examples
    --------
    >>> import pathlib, tempfile, tmi_xr
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "corpus.ldac")
    ...     _ = path.write_text("2 0:3 2:1\\n1 1:5\\n")
    ...     ds = tmi_xr.ingest(path, f"{folder}/corpus.zarr", vocabulary=["ash", "elm", "oak"])
    ...     ds["observed"].sel(state="elm").values
    array([0, 5])
    """
    source, options = InputFile(path), Options(samples, vocabulary, layer, level)
    stores.check_writable(store, overwrite=overwrite)
    if names_a_store(source, format, options):
        _copy_as_sparse(
            read(path, metadata=metadata, taxonomy=taxonomy), store, overwrite, progress
        )
        return stores.open_store(store)
    joins = load_joins(metadata, taxonomy)
    parse = Parse(source, format, options, for_store=True)
    # The system's temporary folder may be small or held in memory.
    folder = next(up for up in LocalPath(store).expanduser().absolute().parents if up.is_dir())
    with tempfile.TemporaryFile(dir=folder) as file:
        spill = Spill(file, _reading(parse, progress))
        coords = label_coords(parse.labels, joins)
        blocks = _writing(spill.blocks(parse.shape, parse.dtype), parse.shape[0], progress)
        stores.write_sparse(store, blocks, lambda: coords, overwrite=overwrite)
    return stores.open_store(store)


def _copy_as_sparse(ds: xr.Dataset, store: Path, overwrite: bool, progress: bool | None) -> None:
    data = as_data(ds)
    rows = map(sparse.csr_array, blocks_in_turn(Table(values_of(data)).blocks()))
    coords = xr.Dataset(coords=coords_over(data, "sample") | coords_over(data, "state"))
    blocks = _writing(rows, data.sizes["sample"], progress)
    stores.write_sparse(store, blocks, lambda: coords, overwrite=overwrite)


def _reading(parse: Parse, progress: bool | None) -> Iterator[Piece]:
    layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    with progress_bar(progress, desc="Reading", total=1000, bar_format=layout) as bar:
        for piece in parse:
            yield piece
            bar.update(max(0, min(1000, int(1000 * piece.done)) - bar.n))
        bar.update(1000 - bar.n)


def _writing(blocks: Iterator[Rows], n_rows: int, progress: bool | None) -> Iterator[Rows]:
    with progress_bar(
        progress, desc="Writing", total=n_rows, unit=" samples", unit_scale=True
    ) as bar:
        for block in blocks:
            yield block
            bar.update(block.shape[0])
