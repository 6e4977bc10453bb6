"""BIOM 1.0, which is JSON, and BIOM 2, which is HDF5."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.columns import typed_column
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream, dense_piece, labelled

if TYPE_CHECKING:
    from h5py import Group

MAX_JSON_CHARACTERS = 2**31  # which take about ten times that as Python's lists


def read_biom(source: InputFile, options: Options) -> Stream:
    return _read_hdf5(source) if hdf5.is_hdf5(source) else _read_json(source)


def _read_hdf5(source: InputFile) -> Stream:
    with hdf5.open_hdf5(source) as file:
        labels = Labels(_hdf5_axis(file["sample"]), _hdf5_axis(file["observation"]))
        _check_declared(source, hdf5.attribute(file, "shape"), labels)
        matrix = file["sample/matrix"]
        yield from hdf5.compressed_pieces(matrix, labels.samples.index, len(labels.states))
    return labels


def _check_declared(source: InputFile, shape: object, labels: Labels) -> None:
    found = [len(labels.states), len(labels.samples)]
    if np.asarray(shape, dtype=object).tolist() not in (found, None, ""):
        raise source.error(
            f"it declares the shape {shape}, but lists {found[0]:,} observations and "
            f"{found[1]:,} samples. Export it again."
        )


def _hdf5_axis(group: "Group") -> pd.DataFrame:
    labels, metadata = hdf5.ids(group["ids"]), group.get("metadata", {})
    if not hdf5.is_group(metadata):
        # BIOM 2.0 holds all of the metadata in one JSON string.
        return _frame(labels, json.loads(hdf5.whole(metadata)[0]) or [None] * len(labels))
    names: list[str] = []
    if metadata:
        metadata.visit(names.append)  # older writers let a name such as a/b make a subgroup
    columns = {}
    for name in (name for name in names if not hdf5.is_group(metadata[name])):
        values = hdf5.whole(metadata[name])
        plain = values.ndim == 1 and values.dtype.kind in "biuf"
        columns[name.replace("@@SLASH@@", "/")] = values if plain else _column(values.tolist())
    return labelled(labels, columns)


def _column(values: list[object]) -> Array:
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, bool | int | float) for value in present):
        return np.array(values, dtype=object)
    return typed_column([_cell(value) for value in values])


def _cell(value: object) -> str:
    if isinstance(value, list):
        # HDF5 pads short lineages with empty strings.
        return "; ".join(_cell(part) for part in value).rstrip("; ")
    return "" if value is None else str(value).strip()


def _frame(labels: list[str], metadata: list[object]) -> pd.DataFrame:
    records = [record if isinstance(record, dict) else {} for record in metadata]
    names = dict.fromkeys(name for record in records for name in record)
    return labelled(labels, {n: _column([record.get(n) for record in records]) for n in names})


def _read_json(source: InputFile) -> Stream:
    chunks, size = [], 0
    for _, chunk in source.chunks():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_JSON_CHARACTERS:
            raise source.error(
                f"JSON is read whole, up to a limit of {MAX_JSON_CHARACTERS // 2**30} GiB. "
                "Convert it with `biom convert --to-hdf5`."
            )
    with source.reporting_damage("JSON", ValueError, RecursionError):
        table = json.loads("".join(chunks))
    needed = ("rows", "columns", "data")
    if not isinstance(table, dict) or not all(isinstance(table.get(k), list) for k in needed):
        raise source.error(
            f"this JSON is not a BIOM table, which has the lists {needed}. For JSON Lines of "
            "documents, pass the key that holds them as text=."
        )
    labels = Labels(*(_json_axis(source, key, table[key]) for key in ("columns", "rows")))
    _check_declared(source, table.get("shape"), labels)
    kind, data, shape = table.get("matrix_type"), table["data"], tuple(map(len, labels[::-1]))
    if kind == "dense" and len(data) == shape[0]:
        yield dense_piece(_numbers(source, data, shape[1]).T, 0, 1.0)
        return labels
    if kind != "sparse":
        raise source.error(f"'data' must be 'sparse', or 'dense' with {shape[0]:,} rows.")
    # biom-format writes an empty table as one empty entry.
    entries = _numbers(source, [] if data == [[]] else data, 3)
    cells = entries[:, :2]
    if not (inside := ((cells >= 0) & (cells < shape) & (cells == cells.round())).all(1)).all():
        at = inside.argmin()
        raise source.error(
            f"entry {at + 1} of 'data', {data[at]}, has an index out of range for the shape "
            f"{shape}. Indices count from 0."
        )
    yield Piece(cells[:, 1].astype(np.int64), cells[:, 0].astype(np.int64), entries[:, 2], 1.0)
    return labels


def _json_axis(source: InputFile, key: str, entries: list[dict[str, object]]) -> pd.DataFrame:
    for position, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not isinstance(entry.get("id"), str | int):
            raise source.error(f"entry {position} of {key!r} has no id. Export the table again.")
    return _frame([str(e["id"]) for e in entries], [e.get("metadata") for e in entries])


def _numbers(source: InputFile, data: list[object], width: int) -> Array:
    """Return the lists of `data`, each of `width` numbers, as one array."""

    def block(entries: list[object]) -> Array | None:
        with suppress(ValueError):  # lists of several lengths
            array = np.array(entries) if entries else np.empty((0, width))
            if array.shape == (len(entries), width) and array.dtype.kind in "iuf":
                return array
        return None

    if (whole := block(data)) is None:
        at = next(at for at, entry in enumerate(data) if block([entry]) is None)
        raise source.error(f"entry {at + 1} of 'data' is not {width} numbers: {data[at]!s:.80}.")
    return whole
