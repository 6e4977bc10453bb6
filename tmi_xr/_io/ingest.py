"""`ingest`: a file streamed into a sparse store."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path as LocalPath
from typing import Any, Literal

import pandas as pd
import xarray as xr

from tmi_xr._io import store as stores
from tmi_xr._io.formats.source import Source
from tmi_xr._io.formats.stream import Options, Piece
from tmi_xr._io.metadata import label_coords, load_joins
from tmi_xr._io.parse import Parse
from tmi_xr._io.read import Path, names_a_store, read
from tmi_xr._io.spill import Spill
from tmi_xr._kernels.arrays import Rows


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
        Any file that `read` opens.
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
    source, options = Source(path), Options(samples, vocabulary, layer, level)
    stores.check_writable(store, overwrite=overwrite)
    if names_a_store(source, format, options):
        stores.save(read(path, metadata=metadata, taxonomy=taxonomy), store, overwrite=overwrite)
        return stores.open_store(store)
    joins = load_joins(metadata, taxonomy)
    parse = Parse(source, format, options)
    # The system's temporary folder may be small or held in memory.
    folder = next(up for up in LocalPath(store).expanduser().absolute().parents if up.is_dir())
    with tempfile.TemporaryFile(dir=folder) as file:
        spill = Spill(file, _reading(parse, progress))
        coords = label_coords(parse.labels, joins)
        blocks = _writing(spill.blocks(parse.shape, parse.dtype), parse.shape[0], progress)
        stores.write_sparse(store, blocks, lambda: coords, overwrite=overwrite)
    return stores.open_store(store)


def _bar(progress: bool | None, **options: Any) -> Any:
    from tqdm.auto import tqdm

    return tqdm(disable=None if progress is None else not progress, **options)


def _reading(parse: Parse, progress: bool | None) -> Iterator[Piece]:
    layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    with _bar(progress, desc="Reading", total=1000, bar_format=layout) as bar:
        for piece in parse:
            yield piece
            bar.update(max(0, min(1000, int(1000 * piece.done)) - bar.n))
        bar.update(1000 - bar.n)


def _writing(blocks: Iterator[Rows], n_rows: int, progress: bool | None) -> Iterator[Rows]:
    with _bar(progress, desc="Writing", total=n_rows, unit=" samples", unit_scale=True) as bar:
        for block in blocks:
            yield block
            bar.update(block.shape[0])
