"""Cell Ranger's feature-barcode matrices: a folder of three files, or one HDF5 file."""

from itertools import zip_longest
from typing import TYPE_CHECKING

import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.delimited import split_rows, trimmed
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Stream, labelled, transposed
from tmi_xr._read.formats.triplets import matrix_market

if TYPE_CHECKING:
    from h5py import File


def read_10x(source: InputFile, options: Options) -> Stream:
    if not source.is_folder():
        return _read_hdf5(source) if hdf5.is_hdf5(source) else _read_files(source)
    matrices = matrices_in(source)
    if len({name.removesuffix(".gz") for name in matrices}) != 1:
        raise source.error(
            f"a 10x folder has one matrix.mtx, but this holds {name_some(matrices) or 'none'}. "
            "Pass the path of one, with format='10x'."
        )
    return _read_files(source.inside(matrices[0]))


def matrices_in(folder: InputFile) -> list[str]:
    names = [name for name in folder.names_inside() if not name.startswith(".")]
    # Cell Ranger 2 makes a folder for each genome.
    if len(names) == 1 and folder.inside(inner := f"{names[0]}/matrix.mtx").is_file():
        return [inner]
    return [name for name in names if name.endswith(("matrix.mtx", "matrix.mtx.gz"))]


def _read_files(matrix: InputFile) -> Stream:
    # GEO puts a sample's name before each file's.
    prefix = matrix.name.rpartition("matrix.mtx")[0]
    cells = _label_file(matrix, [f"{prefix}barcodes.tsv"], [])
    genes = _label_file(
        matrix, [f"{prefix}features.tsv", f"{prefix}genes.tsv"], ["gene_symbol", "feature_type"]
    )
    declared = yield from transposed(matrix_market(matrix))
    for (source, frame), numbers in zip((cells, genes), declared, strict=True):
        if len(frame) != len(numbers):
            raise source.error(
                f"it lists {len(frame):,} labels, but {matrix.name} calls for {len(numbers):,}. "
                "Check that the files are whole, have no header and come from one run."
            )
    return Labels(cells[1], genes[1])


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


def matrix_groups(file: "File") -> list[str]:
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
        ids, parts = "genes", {"gene_symbol": "gene_names"}
        if "features" in group:
            ids = "features/id"
            parts = {"gene_symbol": "features/name", "feature_type": "features/feature_type"}
        genes = labelled(hdf5.ids(group[ids]), {n: hdf5.whole(group[k]) for n, k in parts.items()})
        cells = labelled(hdf5.ids(group["barcodes"]))
        yield from hdf5.compressed_pieces(group, cells.index, len(genes))
    return Labels(cells, genes)
