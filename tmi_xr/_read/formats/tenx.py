"""Cell Ranger's feature-barcode matrices: a folder of three files, or one HDF5 file."""

from typing import Any

import numpy as np
import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.delimited import is_blank, split_cells
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Stream, labelled, transposed
from tmi_xr._read.formats.triplets import matrix_market


def read_10x(source: InputFile, options: Options) -> Stream:
    if source.is_folder():
        return _read_files(_matrix_in(source))
    return _read_hdf5(source) if hdf5.is_hdf5(source) else _read_files(source)


def is_10x_folder(folder: InputFile) -> bool:
    names = [name for name in folder.names_inside() if not name.startswith(".")]
    if len(names) == 1 and folder.inside(f"{names[0]}/matrix.mtx").is_file():
        return True
    return any(name.endswith(("matrix.mtx", "matrix.mtx.gz")) for name in names)


def _matrix_in(folder: InputFile) -> InputFile:
    names = [name for name in folder.names_inside() if not name.startswith(".")]
    matrices = [name for name in names if name.endswith(("matrix.mtx", "matrix.mtx.gz"))]
    if len({name.removesuffix(".gz") for name in matrices}) > 1:
        raise folder.error(
            f"this folder holds several matrices: {name_some(matrices)}. "
            "Pass the path of one, with format='10x'."
        )
    if matrices:
        return folder.inside(matrices[0])
    # Cell Ranger 2 makes a folder for each genome.
    if len(names) == 1 and (inner := folder.inside(f"{names[0]}/matrix.mtx")).is_file():
        return inner
    raise folder.error(
        "this is not a 10x folder, which has a matrix.mtx. "
        f"Pass the path of a table; the folder holds {name_some(names) or 'nothing'}."
    )


def _read_files(matrix: InputFile) -> Stream:
    # GEO puts a sample's name before each file's.
    prefix = matrix.name.rpartition("matrix.mtx")[0]
    barcodes, cells = _label_file(matrix, [f"{prefix}barcodes.tsv"], ())
    features, genes = _label_file(
        matrix, [f"{prefix}features.tsv", f"{prefix}genes.tsv"], ("gene_symbol", "feature_type")
    )
    sizes = yield from transposed(matrix_market(matrix))
    for source, frame, declared, side in (
        (barcodes, cells, sizes.samples, "columns"),
        (features, genes, sizes.states, "rows"),
    ):
        if len(frame) != len(declared):
            raise source.error(
                f"it lists {len(frame):,} labels, but {matrix.name} has {len(declared):,} {side}. "
                "Check that the files are whole, have no header and come from one run."
            )
    return Labels(cells, genes)


def _label_file(
    matrix: InputFile, names: list[str], columns: tuple[str, ...]
) -> tuple[InputFile, pd.DataFrame]:
    if (source := matrix.beside(*names)) is None:
        raise matrix.error(
            f"there is no {' or '.join(names)} beside it. To read the matrix without labels, "
            "pass its own path, with samples='columns'."
        )
    rows = [split_cells(source, n, line, "\t") for n, line in source.lines() if not is_blank(line)]
    described = {
        name: np.array([row[at] if at < len(row) else "" for row in rows], dtype=object)
        for at, name in enumerate(columns, 1)
        if any(at < len(row) for row in rows)
    }
    return source, labelled((row[0] for row in rows), described)


def matrix_groups(file: Any) -> list[str]:
    """Return "matrix" for Cell Ranger 3 and later, and the genomes for earlier ones."""
    return [name for name, node in file.items() if hdf5.is_group(node) and "barcodes" in node]


def _read_hdf5(source: InputFile) -> Stream:
    with hdf5.open_hdf5(source) as file:
        if len(names := matrix_groups(file)) != 1:
            raise source.error(
                f"expected one 10x matrix, but found {name_some(names) or 'none'}. "
                "Read the folder of one genome instead."
            )
        group = file[names[0]]
        if "features" in group:
            parts = {"gene_symbol": "features/name", "feature_type": "features/feature_type"}
        else:
            parts = {"gene_symbol": "gene_names"}
        genes = labelled(
            hdf5.ids(source, group["features/id" if "features" in group else "genes"]),
            {name: hdf5.whole(source, group[key]) for name, key in parts.items()},
        )
        cells = labelled(hdf5.ids(source, group["barcodes"]))
        yield from hdf5.compressed_pieces(source, group, cells.index, len(genes))
    return Labels(cells, genes)
