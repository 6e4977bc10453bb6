"""BIOM 1.0, which is JSON, and BIOM 2, which is HDF5."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.columns import typed_column
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import (
    Labels,
    Options,
    Piece,
    Stream,
    check_shape,
    dense_piece,
    labelled,
)

MAX_JSON_CHARACTERS = 2**31


def read_biom(source: InputFile, options: Options) -> Stream:
    return _read_hdf5(source) if hdf5.is_hdf5(source) else _read_json(source)


def _read_hdf5(source: InputFile) -> Stream:
    with hdf5.open_hdf5(source) as file:
        if (shape := hdf5.attribute(file, "shape")) is not None:
            check_shape(source, *map(int, shape))
        samples = _hdf5_axis(source, file["sample"])
        states = _hdf5_axis(source, file["observation"])
        _check_declared(source, shape, Labels(samples, states))
        matrix = file["sample/matrix"]
        yield from hdf5.compressed_pieces(source, matrix, samples.index, len(states))
    return Labels(samples, states)


def _check_declared(source: InputFile, shape: Any, labels: Labels) -> None:
    found = [len(labels.states), len(labels.samples)]
    if shape is not None and np.asarray(shape, dtype=object).tolist() != found:
        raise source.error(
            f"it declares the shape {shape}, but lists {found[0]:,} observations and "
            f"{found[1]:,} samples. Export it again."
        )
    check_shape(source, *found)


def _hdf5_axis(source: InputFile, group: Any) -> pd.DataFrame:
    labels = hdf5.ids(source, group["ids"])
    metadata = group.get("metadata", {})
    if not hdf5.is_group(metadata):
        # BIOM 2.0 holds all of the metadata in one JSON string.
        return _frame(labels, json.loads(hdf5.whole(source, metadata)[0]) or [None] * len(labels))
    columns = {}
    for name, node in _arrays_below(metadata):
        values = hdf5.whole(source, node)
        if len(values) != len(labels):
            raise source.error(f"{node.name!r} has {len(values):,} rows for {len(labels):,} ids.")
        plain = values.ndim == 1 and values.dtype.kind in "biuf"
        columns[name.replace("@@SLASH@@", "/")] = values if plain else _column(values.tolist())
    return labelled(labels, columns)


def _arrays_below(group: Any) -> list[tuple[str, Any]]:
    """List the arrays in a group. Older writers let a name such as `a/b` make a subgroup."""
    found: list[tuple[str, Any]] = []
    if len(group):
        group.visititems(lambda name, node: found.append((hdf5.text(name), node)))
    return [(name, node) for name, node in found if not hdf5.is_group(node)]


def _column(values: list[Any]) -> Any:
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, bool) for value in present):
        return pd.array(values, dtype="boolean")
    numbers = all(isinstance(value, int | float) for value in present)
    return typed_column([_cell(value) for value in values], "." if numbers else None)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        # HDF5 pads short lineages with empty strings.
        return "; ".join(_cell(part) for part in value).rstrip("; ")
    return "" if value is None else str(value).strip()


def _frame(labels: list[str], records: list[Any]) -> pd.DataFrame:
    records = [record if isinstance(record, dict) else {} for record in records]
    names = dict.fromkeys(name for record in records for name in record)
    return labelled(labels, {n: _column([record.get(n) for record in records]) for n in names})


def _read_json(source: InputFile) -> Stream:
    table = _load_json(source)
    needed = ("rows", "columns", "data")
    if not isinstance(table, dict) or not all(isinstance(table.get(k), list) for k in needed):
        raise source.error(f"this JSON is not a BIOM table, which has the lists {needed}.")
    if isinstance(shape := table.get("shape"), list) and list(map(type, shape)) == [int, int]:
        check_shape(source, *shape)
    labels = Labels(_json_axis(source, table, "columns"), _json_axis(source, table, "rows"))
    _check_declared(source, table.get("shape"), labels)
    kind = table.get("matrix_type")
    if kind not in ("sparse", "dense"):
        raise source.error(f"matrix_type must be 'sparse' or 'dense', not {kind!r}.")
    yield from (_sparse_json if kind == "sparse" else _dense_json)(source, table["data"], labels)
    return labels


def _load_json(source: InputFile) -> Any:
    chunks, size = [], 0
    for _, chunk in source.chunks():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_JSON_CHARACTERS:
            raise source.error(
                f"JSON is read whole, up to a limit of {MAX_JSON_CHARACTERS // 2**30} GiB. "
                "Convert it with `biom convert --to-hdf5`."
            )
    try:
        return json.loads("".join(chunks))
    except (ValueError, RecursionError) as error:
        raise source.error(f"the JSON is damaged or cut short ({error}).") from error


def _json_axis(source: InputFile, table: dict[str, Any], key: str) -> pd.DataFrame:
    for position, entry in enumerate(table[key], 1):
        if not isinstance(entry, dict) or not isinstance(entry.get("id"), str | int):
            raise source.error(f"entry {position} of {key!r} has no id. Export the table again.")
    entries = table[key]
    return _frame([str(e["id"]) for e in entries], [e.get("metadata") for e in entries])


def _numbers(source: InputFile, data: list[Any], width: int, labels: Any = None) -> Any:
    """Return the lists of `data`, each of `width` numbers, as one array."""
    try:
        block = np.array(data) if data else np.empty((0, width))
        if block.shape == (len(data), width) and block.dtype.kind in "iuf":
            return block
    except ValueError:
        pass
    for at, entry in enumerate(data):
        if not (
            isinstance(entry, list)
            and len(entry) == width
            and all(type(value) in (int, float) for value in entry)
        ):
            which = f"entry {at + 1}" if labels is None else f"row {name_some([labels[at]])}"
            raise source.error(f"{which} of 'data' should be {width} numbers, not {entry!s:.80}.")
    raise source.error("'data' holds a whole number of more than 64 bits.")


def _sparse_json(source: InputFile, data: list[Any], labels: Labels) -> Iterator[Piece]:
    # biom-format writes an empty table as one empty entry.
    entries = _numbers(source, [] if data == [[]] else data, 3)
    cells, shape = entries[:, :2], (len(labels.states), len(labels.samples))
    if not (inside := ((cells >= 0) & (cells < shape) & (cells == cells.round())).all(1)).all():
        at = inside.argmin()
        raise source.error(
            f"entry {at + 1} of 'data', {data[at]}, has an index out of range for the shape "
            f"{shape}. Indices count from 0."
        )
    yield Piece(cells[:, 1].astype(np.int64), cells[:, 0].astype(np.int64), entries[:, 2], 1.0)


def _dense_json(source: InputFile, data: list[Any], labels: Labels) -> Iterator[Piece]:
    if len(data) != len(labels.states):
        raise source.error(f"'data' has {len(data):,} rows for {len(labels.states):,} ids.")
    yield dense_piece(_numbers(source, data, len(labels.samples), labels.states.index).T, 0, 1.0)
