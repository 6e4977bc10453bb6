"""`read` and `ingest`: any file as a labelled Dataset, in memory or in a new store."""

import os
import pathlib
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal, TypeAlias, TypeVar

import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr import _store as stores
from tmi_xr._arrays import Rows
from tmi_xr._blocks.progress import progress_bar
from tmi_xr._blocks.sparse_view import lazy_from_sparse
from tmi_xr._blocks.table import Table, blocks_in_turn
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.entries import Entries, EntriesOnDisk, Labels
from tmi_xr._read.formats.profiles import without_taxids
from tmi_xr._read.formats.workbook import Worksheet
from tmi_xr._read.input_file import InputFile
from tmi_xr._read.inputs import Inputs, find_inputs
from tmi_xr._read.metadata import Join, joined, label_coords
from tmi_xr._read.options import PER_FILE, Options
from tmi_xr._read.registry import DELIMITED, FORMATS, noting_prose
from tmi_xr._schema.arguments import one_of
from tmi_xr._schema.data import as_data, values_of
from tmi_xr._schema.names import coords_over
from tmi_xr._schema.single_cell import with_suffixes

Path = str | os.PathLike[str]
_T = TypeVar("_T")
PerFile: TypeAlias = _T | Mapping[str, _T] | None
_JOINS = {"metadata": "sample", "taxonomy": "state"}
# Those that only some formats take. Any table accepts `like`, which one of counts has no need of.
_FORMAT_OPTIONS = {"samples", "sheet"}.union(*(f.options for f in FORMATS.values())) - {"like"}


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
    max_df: int | float | None = None,
    max_words: int | None = None,
    stop_words: Path | Collection[str] | None = None,
    ngrams: int | tuple[int, int] | None = None,
    lowercase: bool | None = None,
    like: xr.Dataset | xr.DataArray | None = None,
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
        One of "csv", "tsv", "xlsx", "parquet", "rds", "biom", "biom_tsv", "qza", "qiime2_barplot",
        "mothur", "metaphlan", "humann", "kraken", "bracken", "featurecounts", "htseq", "star",
        "10x", "h5ad", "loom", "uci", "ldac", "svmlight", "mtx", "texts" and "zarr". By default the
        content decides.
    samples : {"rows", "columns"}, optional
        Where the samples are in the file. Matrix Market and plain tables of any kind require it.
    metadata : path or DataFrame, optional
        Columns about the samples, joined by label. Samples that it lacks give a warning.
    taxonomy : path or DataFrame, optional
        Lineages, or a column for each rank, joined to the states by label. A QIIME 2 `.qza` serves.
    vocabulary : path or list of str, optional
        The words of a corpus, one a line. By default, the file of the usual name beside the
        corpus, if there is one. Of texts, only these words are counted.
    layer : str, optional
        The layer of an `.h5ad` or loom file, "X" or "raw". By default, the one that holds counts.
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
    min_df, max_df, max_words, stop_words, ngrams, lowercase, like : optional
        Which words of texts to count, as for `from_texts`. `stop_words` may be a file.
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
    inputs, joins = _opened(dict(locals()))
    if inputs.format == "zarr":
        return joined(stores.open_store(inputs.whole.location), joins)
    entries = Entries()
    coords = joined(_read_table(inputs, entries), joins)
    observed = entries.matrix((coords.sizes["sample"], coords.sizes["state"]))
    return coords.assign(observed=(("sample", "state"), lazy_from_sparse(observed)))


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
    max_df: int | float | None = None,
    max_words: int | None = None,
    stop_words: Path | Collection[str] | None = None,
    ngrams: int | tuple[int, int] | None = None,
    lowercase: bool | None = None,
    like: xr.Dataset | xr.DataArray | None = None,
    storage_options: Mapping[str, object] | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Stream a file into a sparse Zarr store, and open the store lazily.

    Memory holds one block and the labels, however large the file is and in whatever order it
    lists its entries; only BIOM JSON, `.rds` and a workbook's sheet are held whole.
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
    text, sheet, encoding, delimiter, decimal, header
        As for `read`.
    min_df, max_df, max_words, stop_words, ngrams, lowercase, like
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
    inputs, joins = _opened(given)
    # A local store's disk is preferred, since the system's temporary folder may be small.
    disks = () if target.is_url else pathlib.Path(target.address).parents
    with tempfile.TemporaryFile(dir=next(filter(os.path.isdir, disks), None)) as file:
        blocks: Iterable[Rows]
        if inputs.format == "zarr":
            data = as_data(joined(stores.open_store(inputs.whole.location), joins))
            blocks = map(sparse.csr_array, blocks_in_turn(Table(values_of(data)).blocks()))
            coords = xr.Dataset(coords=coords_over(data, "sample") | coords_over(data, "state"))
        else:
            layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
            with progress_bar(progress, desc="Reading", total=1, bar_format=layout) as bar:
                entries = EntriesOnDisk(file, lambda done: bar.update(min(done, 1) - bar.n))
                coords = joined(_read_table(inputs, entries), joins)
                entries.report(1)
            blocks = entries.blocks((coords.sizes["sample"], coords.sizes["state"]))
        blocks = _with_progress(blocks, coords.sizes["sample"], progress)
        stores.write_sparse(target, blocks, coords, overwrite=overwrite)
    return stores.open_store(target)


def _with_progress(blocks: Iterable[Rows], total: int, progress: bool | None) -> Iterator[Rows]:
    with progress_bar(progress, desc="Writing", total=total, unit=" samples") as bar:
        for block in blocks:
            yield block
            bar.update(block.shape[0])


def _opened(given: Mapping[str, Any]) -> tuple[Inputs, dict[str, Join]]:
    """Find the table's files, and load the metadata and the taxonomy, by the dim of each."""
    format, path, options = given["format"], given["path"], Options.of("table", given)
    if format is not None:
        one_of("format", format, (*FORMATS, "xlsx", "zarr"))
    sources = [InputFile(each, options) for each in _paths(path)]
    inputs = find_inputs(sources, format, is_list=not _is_path(path))
    # What the table has no use for is meant for the files that are joined to it. The encoding and
    # the decimal mark follow from a user's country, and so hold for all.
    ignored, joins = _check_options(inputs, given) - {"encoding", "decimal"}, {}
    for role, dim in _JOINS.items():
        if _is_path(other := given[role]):
            other = InputFile(other, Options.of(role, given, ignored))
        if other is not None:
            joins[dim] = Join(other, dim, inputs.whole)
    return inputs, joins


def _is_path(path: object) -> bool:
    return isinstance(path, str | os.PathLike)


def _paths(path: Any) -> list[Path]:
    is_list = isinstance(path, Iterable) and not isinstance(path, str | Mapping)
    paths = list(path) if is_list and getattr(path, "ndim", 1) == 1 else [path]
    if not paths:
        raise InputError("The list of paths is empty. Check the pattern that made it.")
    if not all(map(_is_path, paths)):
        raise InputError(
            f"Expected a path, a URL or a list of them, not {type(path).__name__}. "
            "For a table in memory, use tmi_xr.from_table(table)."
        )
    # A glob's order differs from one disk to another.
    return paths if hasattr(path, "__getitem__") else sorted(paths, key=str)


def _check_options(inputs: Inputs, given: Mapping[str, Any]) -> set[str]:
    """Refuse an option that nothing takes, and return those that the table does."""
    source, name, options = inputs.whole, inputs.format, inputs.whole.options
    taken: set[str] = set()
    if name != "zarr":
        taken = {"samples", *FORMATS[name].options, *(DELIMITED if options.text else ())}
        if (side := FORMATS[name].samples) and options.samples not in (None, side):
            raise source.error(
                f"the {name} format has its samples in {side}, so leave samples= out. "
                "If this file was transposed, follow with .rename(sample='state', state='sample'); "
                "if it is a plain table, pass format='csv'."
            )
        if options.samples and options.columns is not None:
            raise source.error("columns= says where the samples are, so leave samples= out.")
    if isinstance(inputs.files[0], Worksheet):
        taken = taken - {"encoding", "delimiter"} | {"sheet"}
        name = "xlsx" if name == "csv" else name
    passed_on = PER_FILE if any(_is_path(given[role]) for role in _JOINS) else ()
    for option in sorted(_FORMAT_OPTIONS.difference(taken, passed_on)):
        if given[option] is not None:
            raise source.error(f"{option}= does not apply to the {name} format. Leave it out.")
    return taken


def _read_table(inputs: Inputs, entries: Entries) -> xr.Dataset:
    """Fill the entries, and return the coords."""
    with noting_prose(inputs.whole) if inputs.format in ("csv", "tsv") else nullcontext():
        return label_coords(*_checked(inputs, inputs.read(entries), entries))


def _checked(inputs: Inputs, labels: Labels, entries: Entries) -> Labels:
    """Check the table as a whole, and make its labels unique where that is allowed."""
    source, (samples, states) = inputs.whole, labels
    source.check_shape(len(samples), len(states))
    if not len(samples) or not len(states):
        lacking = "states" if len(samples) else "samples"
        raise source.error(f"the table has no {lacking}. Check that the file is complete.")
    if inputs.format in ("kraken", "bracken"):
        states = without_taxids(states)
    if inputs.format in ("h5ad", "loom", "10x"):  # barcodes repeat between runs
        samples = samples.set_axis(with_suffixes(samples.index, "sample", source.warn))
    if not samples.index.is_unique:
        repeated = name_some(samples.index[samples.index.duplicated()].unique())
        raise source.error(f"these sample labels are repeated: {repeated}. Give each its own.")
    states = states.set_axis(with_suffixes(states.index, "state", source.warn))
    if entries.not_finite:
        row, column, value = entries.not_finite
        raise source.error(
            f"sample {name_some([samples.index[row]])}, state {name_some([states.index[column]])} "
            f"holds {value}. Replace the values that are not finite, with 0 if nothing was "
            "observed."
        )
    return samples, states
