"""AnnData's `.h5ad`, in the layouts of anndata 0.5 to the present."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Stream, check_shape, labelled
from tmi_xr._schema.single_cell import JUDGED_VALUES, choose_layer

if TYPE_CHECKING:
    from h5py import File, HLObject


def read_h5ad(source: InputFile, options: Options) -> Stream:
    with hdf5.open_hdf5(source) as file:
        layers = _layers(file)

        def first_values(name: str) -> Array:
            node = file[layers[name][0]]
            node = hdf5.dataset(node["data"] if hdf5.is_group(node) else node)
            return np.ravel(node[: 1 + JUDGED_VALUES // max(1, np.prod(node.shape[1:], dtype=int))])

        layer = choose_layer(options.layer, layers, first_values, source.error, source.warn)
        matrix, var = (file[key] for key in layers[layer])
        labels = Labels(_frame(source, file["obs"]), _frame(source, var))
        shape = len(labels.samples), len(labels.states)
        check_shape(source, *shape)
        if not hdf5.is_group(matrix):
            yield from hdf5.dense_pieces(matrix, shape)
            return labels
        kind = hdf5.text(hdf5.attribute(matrix, "encoding-type", "h5sparse_format"))
        declared = np.ravel(hdf5.attribute(matrix, "shape", "h5sparse_shape")).tolist()
        if declared != list(shape) or kind[:3] not in ("csr", "csc"):
            raise ValueError(
                f"{matrix.name!r} is a {kind} of {declared}, not CSR or CSC of {shape}"
            )
        if kind.startswith("csr"):
            yield from hdf5.compressed_pieces(matrix, labels.samples.index, shape[1])
        else:
            for piece in hdf5.compressed_pieces(matrix, labels.states.index, shape[0]):
                yield piece._replace(samples=piece.states, states=piece.samples)
    return labels


def _layers(file: "File") -> dict[str, tuple[str, str]]:
    """Return the keys of each matrix and of the frame of its states."""
    has_x = "X" in file and hdf5.attribute(file["X"], "encoding-type") != "null"
    layers = {"X": ("X", "var")} if has_x else {}
    layers |= {name: (f"layers/{name}", "var") for name in file.get("layers", ())}
    for raw in ("raw/", "raw."):
        if f"{raw}X" in file:
            layers.setdefault("raw", (f"{raw}X", f"{raw}var"))
    return layers


def _frame(source: InputFile, node: "HLObject") -> pd.DataFrame:
    if hdf5.is_group(node):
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
    if odd := [name for name, column in columns.items() if np.ndim(column) != 1]:
        source.warn(f"these are not plain columns, and are left out: {name_some(odd)}.")
    return labelled(map(str, index), {n: c for n, c in columns.items() if n not in odd})


def _column(node: "HLObject") -> Array | pd.Categorical:
    if not hdf5.is_group(node):
        if not (reference := hdf5.attribute(node, "categories")):
            return hdf5.whole(node)
        return pd.Categorical.from_codes(hdf5.whole(node), hdf5.whole(node.file[reference]))
    if "codes" in node:
        return pd.Categorical.from_codes(hdf5.whole(node["codes"]), _column(node["categories"]))
    if "mask" in node:
        return np.where(hdf5.whole(node["mask"]), np.nan, hdf5.whole(node["values"]).astype(object))
    return np.empty(())
