"""AnnData's `.h5ad`, in the layouts of anndata 0.5 to the present."""

from typing import Any

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some, warn
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Stream, check_shape, labelled


def read_h5ad(source: InputFile, options: Options) -> Stream:
    with hdf5.open_hdf5(source) as file:
        matrix, var = _chosen(source, file, options.layer)
        labels = Labels(_frame(source, file, file["obs"]), _frame(source, file, var))
        shape = len(labels.samples), len(labels.states)
        check_shape(source, *shape)
        if not hdf5.is_group(matrix):
            yield from hdf5.dense_pieces(source, matrix, shape)
            return labels
        kind = hdf5.text(hdf5.attribute(matrix, "encoding-type", "h5sparse_format"))
        declared = tuple(map(int, hdf5.attribute(matrix, "shape", "h5sparse_shape")))
        if declared != shape or kind[:3] not in ("csr", "csc"):
            raise source.error(
                f"{matrix.name!r} is a {kind} of shape {declared}, but the labels call for a CSR "
                f"or CSC matrix of shape {shape}. Export the file again."
            )
        if kind.startswith("csr"):
            yield from hdf5.compressed_pieces(source, matrix, labels.samples.index, shape[1])
        else:
            for piece in hdf5.compressed_pieces(source, matrix, labels.states.index, shape[0]):
                yield piece._replace(samples=piece.states, states=piece.samples)
    return labels


def _chosen(source: InputFile, file: Any, layer: str | None) -> tuple[Any, Any]:
    """Return the matrix and the frame of its states."""
    layers = {name: (f"layers/{name}", "var") for name in file.get("layers", ())}
    for raw in ("raw/", "raw."):
        if f"{raw}X" in file:
            layers.setdefault("raw", (f"{raw}X", f"{raw}var"))
    has_x = "X" in file and hdf5.attribute(file["X"], "encoding-type") != "null"
    if layer in layers or (layer in (None, "X") and has_x):
        matrix, var = layers.get(layer, ("X", "var"))
        return file[matrix], file[var]
    missing = "no X" if layer is None else f"no layer {layer!r}"
    fix = f"Pass layer= one of {name_some(layers, 20)}." if layers else "It has no layers at all."
    raise source.error(f"it has {missing}. {fix}")


def _frame(source: InputFile, file: Any, node: Any) -> pd.DataFrame:
    if hdf5.is_group(node):
        index = _column(source, node[hdf5.text(hdf5.attribute(node, "_index"))])
        order = hdf5.attribute(node, "column-order")
        names = [] if order is None else [hdf5.text(name) for name in np.atleast_1d(order)]
        columns = {name: _column(source, node[name]) for name in names}
    else:
        # Before anndata 0.7, a frame was one record array, with its categories under `uns`.
        records: Any = hdf5.whole(source, node)
        columns = {name: hdf5.decoded(records[name]) for name in records.dtype.names}
        index = columns.pop(records.dtype.names[0])
        for name, codes in columns.items():
            if codes.dtype.kind == "i" and f"uns/{name}_categories" in file:
                columns[name] = _looked_up(
                    codes, hdf5.whole(source, file[f"uns/{name}_categories"])
                )
    if odd := [name for name, column in columns.items() if np.ndim(column) != 1]:
        warn(f"{source.path}: these are not plain columns, and are left out: {name_some(odd)}.")
    return labelled(map(str, index), {n: c for n, c in columns.items() if n not in odd})


def _column(source: InputFile, node: Any) -> Any:
    if not hdf5.is_group(node):
        values = hdf5.whole(source, node)
        if (reference := hdf5.attribute(node, "categories")) is None:
            return values
        return _looked_up(values, hdf5.whole(source, node.file[reference]))
    if "codes" in node:
        categories = node["categories"]
        categories = categories["values"] if hdf5.is_group(categories) else categories
        return _looked_up(hdf5.whole(source, node["codes"]), hdf5.whole(source, categories))
    if "mask" in node:
        values, gaps = hdf5.whole(source, node["values"]), hdf5.whole(source, node["mask"])
        return _looked_up(np.where(gaps, -1, np.arange(len(values))), values)
    return None


def _looked_up(codes: Array, categories: Array) -> Array:
    """Return the category of each code, where −1 is a gap."""
    if not codes.size or codes.min() >= 0:
        return np.asarray(categories[codes])
    return np.append(categories.astype(object), np.array([np.nan], object))[codes.clip(-1)]
