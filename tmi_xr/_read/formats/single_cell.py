"""AnnData's `.h5ad`, in the layouts of anndata 0.5 to the present; loom; and Cell Ranger's.

The anndata package is not used: it would hold pandas back, and load every layer to read one.
"""

import html
from itertools import zip_longest

import numpy as np
import pandas as pd
from h5py import File, Group, HLObject

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.entries import Entries, Labels, labelled, numbered
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.delimited import split_rows, trimmed
from tmi_xr._read.formats.sparse_text import add_matrix_market
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.single_cell import JUDGED_VALUES, choose_layer

# What scanpy, loompy and velocyto call the labels.
_LOOM_LABELS = {
    "row_attrs": ["var_names", "Gene", "Accession"],
    "col_attrs": ["obs_names", "CellID"],
}


def read_h5ad(source: InputFile, entries: Entries) -> Labels:
    with hdf5.open_hdf5(source) as file:
        layers = _layers(file)
        layer = _chosen(source, {name: file[keys[0]] for name, keys in layers.items()})
        matrix, var = (file[key] for key in layers[layer])
        labels = _frame(source, file["obs"]), _frame(source, var)
        shape = len(labels[0]), len(labels[1])
        source.check_shape(*shape)
        if not isinstance(matrix, Group):
            hdf5.add_dense(entries, matrix, shape)
            return labels
        kind = hdf5.text(hdf5.attribute(matrix, "encoding-type", "h5sparse_format"))
        found = tuple(np.ravel(hdf5.attribute(matrix, "shape", "h5sparse_shape")).tolist())
        if found != shape or kind[:3] not in ("csr", "csc"):
            raise ValueError(f"{matrix.name!r} is a {kind} of {found}, not CSR or CSC of {shape}")
        hdf5.add_sparse(entries, matrix, labels, by_column=kind.startswith("csc"))
    return labels


def _chosen(source: InputFile, layers: dict[str, HLObject]) -> str:
    def first_values(name: str) -> Array:
        node = layers[name]
        node = hdf5.dataset(node["data"] if isinstance(node, Group) else node)
        return np.ravel(node[: 1 + JUDGED_VALUES // max(1, np.prod(node.shape[1:], dtype=int))])

    return choose_layer(source.options.layer, layers, first_values, source.error, source.warn)


def _layers(file: File) -> dict[str, tuple[str, str]]:
    """Return the keys of each matrix and of the frame of its states."""
    has_x = "X" in file and hdf5.attribute(file["X"], "encoding-type") != "null"
    layers = {"X": ("X", "var")} if has_x else {}
    layers |= {name: (f"layers/{name}", "var") for name in file.get("layers", ())}
    for raw in ("raw/", "raw."):
        if f"{raw}X" in file:
            layers.setdefault("raw", (f"{raw}X", f"{raw}var"))
    return layers


def _frame(source: InputFile, node: HLObject) -> pd.DataFrame:
    if isinstance(node, Group):
        index = _column(node[hdf5.text(hdf5.attribute(node, "_index"))])
        names = map(hdf5.text, np.ravel(hdf5.attribute(node, "column-order")))
        columns = {name: _column(node[name]) for name in names if name}
    else:
        # Before anndata 0.7, a frame was one record array, with its categories under `uns`.
        records = hdf5.whole(node)
        columns = {name: hdf5.decoded(records[name]) for name in records.dtype.names or ()}
        index = columns.pop(next(iter(columns), "index"))
        for name, codes in columns.items():
            if codes.dtype.kind == "i" and (key := f"uns/{name}_categories") in node.file:
                columns[name] = pd.Categorical.from_codes(codes, hdf5.whole(node.file[key]))
    return labelled(map(str, index), _plain(source, columns))


def _plain(source: InputFile, columns: dict[str, Array]) -> dict[str, Array]:
    if odd := [name for name, column in columns.items() if np.ndim(column) != 1]:
        source.warn(f"these are not plain columns, and are left out: {name_some(odd)}.")
    return {name: column for name, column in columns.items() if name not in odd}


def _column(node: HLObject) -> Array | pd.Categorical:
    if not isinstance(node, Group):
        if not (reference := hdf5.attribute(node, "categories")):
            return hdf5.whole(node)
        return pd.Categorical.from_codes(hdf5.whole(node), hdf5.whole(node.file[reference]))
    if "codes" in node:
        return pd.Categorical.from_codes(hdf5.whole(node["codes"]), _column(node["categories"]))
    if "mask" in node:
        return np.where(hdf5.whole(node["mask"]), np.nan, hdf5.whole(node["values"]).astype(object))
    return np.empty(())


def read_loom(source: InputFile, entries: Entries) -> Labels:
    with hdf5.open_hdf5(source) as file:
        layers = {"X": file["matrix"], **file.get("layers", {})}
        matrix = hdf5.dataset(layers[_chosen(source, layers)])
        source.check_shape(*matrix.shape)
        genes, cells = (
            _loom_frame(source, file[group], size, names)
            for (group, names), size in zip(_LOOM_LABELS.items(), matrix.shape, strict=True)
        )
        hdf5.add_dense(entries, matrix, matrix.shape)
    return genes, cells


def _loom_frame(source: InputFile, group: Group, size: int, names: list[str]) -> pd.DataFrame:
    columns = {name: hdf5.whole(node) for name, node in group.items()}
    for name, column in columns.items():
        if column.dtype == object:  # before its version 3, loom wrote é as &#233;
            columns[name] = np.vectorize(html.unescape, [object])(column)
    label = next((name for name in names if name in columns), None)
    index = labelled(map(str, columns.pop(label))) if label else numbered(size, 1)
    if len(index) != size:
        raise ValueError(f"{label!r} has {len(index):,} labels, and the matrix calls for {size:,}")
    return pd.DataFrame(_plain(source, columns), index.index)


def read_10x(source: InputFile, entries: Entries) -> Labels:
    if source.is_folder():
        matrices = matrices_in(source)
        if len({name.removesuffix(".gz") for name in matrices}) != 1:
            raise source.error(
                f"a 10x folder has one matrix.mtx, but this holds {name_some(matrices) or 'none'}. "
                "Pass the path of one, with format='10x'."
            )
        source = source.inside(matrices[0])
    elif hdf5.is_hdf5(source):
        return _read_10x_hdf5(source, entries)
    # GEO puts a sample's name before each file's.
    prefix = source.name.rpartition("matrix.mtx")[0]
    cells = _label_file(source, [f"{prefix}barcodes.tsv"], [])
    names = [f"{prefix}features.tsv", f"{prefix}genes.tsv"]
    genes = _label_file(source, names, ["gene_symbol", "feature_type"])
    for (file, frame), size in zip((genes, cells), add_matrix_market(source, entries), strict=True):
        if len(frame) != size:
            raise file.error(
                f"it lists {len(frame):,} labels, but {source.name} calls for {size:,}. "
                "Check that the files are whole, have no header and come from one run."
            )
    return genes[1], cells[1]


def matrices_in(folder: InputFile) -> list[str]:
    # Cell Ranger 2 makes a folder for each genome.
    names = folder.files_below(depth=2)
    nested = len({name.partition("/")[0] for name in names}) == 1
    found = [name for name in names if name.endswith(("matrix.mtx", "matrix.mtx.gz"))]
    return [name for name in found if nested or "/" not in name]


def _label_file(
    matrix: InputFile, names: list[str], columns: list[str]
) -> tuple[InputFile, pd.DataFrame]:
    if (source := matrix.beside(*names)) is None:
        raise matrix.error(
            f"there is no {' or '.join(names)} beside it. To read the matrix without labels, "
            "pass its own path, with samples='columns'."
        )
    rows = [[cell.strip() for cell in trimmed(cells)] for _, cells in split_rows(source, "\t")]
    labels, *others = [*zip_longest(*rows, fillvalue="")] or [()]
    return source, labelled(labels, dict(zip(columns, others, strict=False)))


def matrix_groups(file: File) -> list[str]:
    """Return "matrix" for Cell Ranger 3 and later, and the genomes for earlier ones."""
    return [name for name, node in file.items() if isinstance(node, Group) and "barcodes" in node]


def _read_10x_hdf5(source: InputFile, entries: Entries) -> Labels:
    with hdf5.open_hdf5(source) as file:
        if len(names := matrix_groups(file)) != 1:
            raise source.error(
                f"expected one 10x matrix, but found {name_some(names) or 'none'}. "
                "Read the folder of one genome instead."
            )
        group = file[names[0]]
        ids, parts = "genes", {"gene_symbol": "gene_names"}
        if "features" in group:
            ids = "features/id"
            parts = {"gene_symbol": "features/name", "feature_type": "features/feature_type"}
        genes = labelled(hdf5.ids(group[ids]), {n: hdf5.whole(group[k]) for n, k in parts.items()})
        cells = labelled(hdf5.ids(group["barcodes"]))
        hdf5.add_sparse(entries, group, (genes, cells), by_column=True)
    return genes, cells
