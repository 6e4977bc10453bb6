"""`ingest`: a file streamed into a sparse store."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path as LocalPath
from typing import Literal

import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr import _store as stores
from tmi_xr._arrays import Rows
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.stepwise import blocks_in_turn
from tmi_xr._blocks.table import Table
from tmi_xr._read.entries import Entries, ExternalSort
from tmi_xr._read.formats.stream import Piece
from tmi_xr._read.metadata import label_coords
from tmi_xr._read.read import Path, PerFile
from tmi_xr._read.request import Request
from tmi_xr._schema.data import as_data
from tmi_xr._schema.names import coords_over
from tmi_xr._schema.values import values_of


def ingest(
    path: Path | Iterable[Path],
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
    progress: bool | None = None,
) -> xr.Dataset:
    """Stream a file into a sparse Zarr store, and open the store lazily.

    Memory holds one block and the labels, however large the file is and in whatever order it
    lists its entries; only BIOM JSON, a workbook's sheet and the counts of texts are held whole.
    The entries are sorted in a temporary file, which takes 16 bytes for each non-zero. The
    write is all or nothing.

    Parameters
    ----------
    path : str, path or list of them
        Anything that `read` opens. A Zarr store must hold one table.
    store : str or path
        The folder or the fsspec URL to write.
    overwrite : bool, default False
        Replace a store that tmi_xr wrote there. Nothing else is ever replaced.
    format, samples, metadata, taxonomy, vocabulary, layer, level, columns, strand, first_feature
        As for `read`.
    text, sheet, encoding, delimiter, decimal, header, min_df, stop_words
        As for `read`.
    storage_options : dict, optional
        As for `read`. They serve the store's URL too.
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
    given, target = dict(locals()), stores.location_of(store, storage_options)
    stores.check_writable(target, overwrite=overwrite)
    request = Request(given)
    if request.inputs is None:
        _copy_as_sparse(request.stored(), target, overwrite, progress)
        return stores.open_store(target)
    entries = Entries(request.inputs, request.options)
    with tempfile.TemporaryFile(dir=_sorting_folder(target)) as file:
        runs = ExternalSort(file, _reading(entries, progress))
        coords = label_coords(entries.labels, request.joins)
        blocks = _writing(runs.blocks(entries.shape, entries.dtype), entries.shape[0], progress)
        stores.write_sparse(target, blocks, lambda: coords, overwrite=overwrite)
    return stores.open_store(target)


def _sorting_folder(store: stores.Location) -> LocalPath | None:
    """Prefer a local store's disk: the system's temporary folder may be small or in memory."""
    if store.is_url:
        return None
    return next(folder for folder in LocalPath(store.address).parents if folder.is_dir())


def _copy_as_sparse(
    ds: xr.Dataset, store: stores.Location, overwrite: bool, progress: bool | None
) -> None:
    data = as_data(ds)
    rows = map(sparse.csr_array, blocks_in_turn(Table(values_of(data)).blocks()))
    coords = xr.Dataset(coords=coords_over(data, "sample") | coords_over(data, "state"))
    blocks = _writing(rows, data.sizes["sample"], progress)
    stores.write_sparse(store, blocks, lambda: coords, overwrite=overwrite)


def _reading(entries: Entries, progress: bool | None) -> Iterator[Piece]:
    layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    with progress_bar(progress, desc="Reading", total=1000, bar_format=layout) as bar:
        for piece in entries:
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
