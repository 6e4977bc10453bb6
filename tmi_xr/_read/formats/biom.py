"""BIOM 1.0, which is JSON; BIOM 2, which is HDF5; and QIIME 2 artifacts, which hold BIOM 2."""

import json
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from h5py import Group
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._read.entries import Entries, Labels, labelled
from tmi_xr._read.formats import hdf5
from tmi_xr._read.formats.numbers import typed_column
from tmi_xr._read.formats.workbook import ZIP_ERRORS
from tmi_xr._read.input_file import InputFile
from tmi_xr._read.options import Options

MAX_JSON_CHARACTERS = 2**31  # which take about ten times that as Python's lists


def read_biom(source: InputFile, entries: Entries) -> Labels:
    if not hdf5.is_hdf5(source):
        return _read_json(source, entries)
    with hdf5.open_hdf5(source) as file:
        labels = _hdf5_axis(file["observation"]), _hdf5_axis(file["sample"])
        _check_declared(source, hdf5.attribute(file, "shape"), labels)
        hdf5.add_sparse(entries, file["sample/matrix"], labels, by_column=True)
    return labels


def _check_declared(source: InputFile, shape: object, labels: Labels) -> None:
    found = [len(frame) for frame in labels]
    if np.asarray(shape, dtype=object).tolist() not in (found, None, ""):
        raise source.error(
            f"it declares the shape {shape}, but lists {found[0]:,} observations and "
            f"{found[1]:,} samples. Export it again."
        )


def _hdf5_axis(group: Group) -> pd.DataFrame:
    labels, metadata = hdf5.ids(group["ids"]), group.get("metadata")
    if metadata is None:
        return labelled(labels)
    if not isinstance(metadata, Group):
        # BIOM 2.0 holds all of the metadata in one JSON string.
        return _frame(labels, json.loads(hdf5.whole(metadata)[0]) or [None] * len(labels))
    names: list[str] = []
    metadata.visit(names.append)  # older writers let a name such as a/b make a subgroup
    columns = {}
    for name in (name for name in names if not isinstance(metadata[name], Group)):
        values = hdf5.whole(metadata[name])
        plain = values.ndim == 1 and values.dtype.kind in "biuf"
        columns[name.replace("@@SLASH@@", "/")] = values if plain else _column(values.tolist())
    return labelled(labels, columns)


def _column(values: list[object]) -> Array:
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, bool | int | float) for value in present):
        return np.array(values, dtype=object)
    return typed_column([_cell(value) for value in values], None, ",")[0]


def _cell(value: object) -> str:
    if isinstance(value, list):
        # HDF5 pads short lineages with empty strings.
        return "; ".join(_cell(part) for part in value).rstrip("; ")
    return "" if value is None else str(value).strip()


def _frame(labels: list[str], metadata: list[object]) -> pd.DataFrame:
    records = [record if isinstance(record, dict) else {} for record in metadata]
    names = dict.fromkeys(name for record in records for name in record)
    return labelled(labels, {n: _column([record.get(n) for record in records]) for n in names})


def _read_json(source: InputFile, entries: Entries) -> Labels:
    chunks, size, fix = [], 0, "Convert it with `biom convert --to-hdf5`."
    for _, chunk in source.chunks():
        chunks.append(chunk)
        source.check_limit(size := size + len(chunk), MAX_JSON_CHARACTERS, "JSON characters", fix)
    with source.reporting_damage("BIOM table", ValueError, TypeError, KeyError, RecursionError):
        table, needed = json.loads("".join(chunks)), ("columns", "rows", "data")
        if not isinstance(table, dict) or not all(isinstance(table.get(k), list) for k in needed):
            raise source.error(
                f"this JSON is not a BIOM table, which has the lists {needed}. For JSON Lines of "
                "documents, pass the key that holds them as text=."
            )
        samples, states = (
            _frame([str(e["id"]) for e in table[key]], [e.get("metadata") for e in table[key]])
            for key in needed[:2]
        )
        _check_declared(source, table.get("shape"), (states, samples))
        if (data := np.array(table["data"])).dtype.kind not in "iuf":
            raise ValueError("'data' holds more than numbers")
        shape = len(states), len(samples)
        if table["matrix_type"] == "dense":
            matrix = sparse.coo_array(data, shape)
        else:
            # biom-format writes an empty table as one empty entry.
            rows, columns, values = data.reshape(len(data) if data.size else 0, 3).T
            if (rows % 1).any() or (columns % 1).any():
                raise ValueError("an index is a fraction")
            matrix = sparse.coo_array((values, (rows.astype(int), columns.astype(int))), shape)
    entries.add(matrix.row, matrix.col, matrix.data)
    return states, samples


def read_qza(source: InputFile, entries: Entries) -> Labels:
    with artifact(source, "FeatureTable", "feature-table.biom") as table:
        return read_biom(table, entries)


@contextmanager
def artifact(source: InputFile, wanted: str, name: str) -> Iterator[InputFile]:
    """Unpack the file `name` of a QIIME 2 artifact whose semantic type starts with `wanted`."""
    with tempfile.TemporaryDirectory() as folder:
        with source.seekable() as raw, source.reporting_damage("archive", *ZIP_ERRORS):
            entry = _payload(source, archive := zipfile.ZipFile(raw), wanted, f"data/{name}")
            source.check_unpacked(entry.file_size)
            payload = InputFile(archive.extract(entry, folder), Options(source.options.role))
        payload.path, payload.notes = f"{source.path} ({name})", source.notes
        yield payload


def _payload(
    source: InputFile, archive: zipfile.ZipFile, wanted: str, name: str
) -> zipfile.ZipInfo:
    # The root folder is the artifact's UUID. Provenance holds more metadata.yaml, further down.
    entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
    if "metadata.yaml" not in entries:
        spreadsheet = "workbook.bin" in entries or "content.xml" in archive.namelist()
        raise source.error(
            "this kind of spreadsheet is not read. Save it as .xlsx or CSV."
            if spreadsheet
            else "this zip archive is not a QIIME 2 artifact or a workbook. Unpack it and read the "
            "table inside; load an .npz with NumPy or SciPy, and pass it to tmi_xr.from_table."
        )
    described = archive.open(entries["metadata.yaml"]).read(2**10)  # the type is on line 2
    found = re.search(r"^type: *['\"]?([^'\"\r\n]*)", described.decode(errors="replace"), re.M)
    kind = found[1] if found else "nothing that is named"
    if not kind.startswith(wanted):
        hint = "Pass it as taxonomy=." if "[Taxonomy]" in kind else "Choose another artifact."
        raise source.error(f"this QIIME 2 artifact holds {kind}, not a {wanted}. {hint}")
    if name not in entries:
        raise source.error(f"this {kind} artifact lacks {name}. Export it again.")
    return entries[name]
