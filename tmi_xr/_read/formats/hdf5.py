"""What the HDF5 formats share: labels, and sparse and dense matrices read in pieces.

A fault in a file is raised as ValueError, which `open_hdf5` reports with the file's name.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import h5py
import numpy as np
from h5py import Dataset, Group, HLObject

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.entries import BATCH_CELLS, Entries, Labels
from tmi_xr._read.input_file import MAX_LABELS, MAX_UNPACKED_BYTES, InputFile

_HEAP_OBJECT = struct.Struct("<H6xQ")


def is_hdf5(source: InputFile) -> bool:
    with source.open() as (_, unpacked):
        # A user block may come first, whose size is a power of two from 512.
        for offset in 0, *(2**power for power in range(9, 25)):
            unpacked.seek(offset)
            if (found := unpacked.read(4)) in (b"\x89HDF", b""):
                return bool(found)
    return False


class _HeapChecker:
    """A file that checks each global heap, where strings are kept, before HDF5 sees it.

    HDF5 loops for ever on a heap in which one damaged size leads to an object of no length.
    """

    def __init__(self, raw: IO[bytes]) -> None:
        self._raw = raw
        self._checked: set[int] = set()
        self.read, self.seek, self.tell = raw.read, raw.seek, raw.tell

    def readinto(self, buffer: memoryview) -> int:
        start = self._raw.tell()
        count: int = self._raw.readinto(buffer)  # type: ignore[attr-defined]
        head = bytes(memoryview(buffer)[:16])
        if head.startswith(b"GCOL\x01") and start not in self._checked:
            self._check(start, int.from_bytes(head[8:], "little"))
            self._checked.add(start)
            self._raw.seek(start + count)
        return count

    def _check(self, start: int, size: int) -> None:
        if start + size > self._raw.seek(0, os.SEEK_END):
            raise OSError("a heap of strings runs past the end")
        self._raw.seek(start)
        heap, at = self._raw.read(size), 16
        while at + 16 <= size:
            index, length = _HEAP_OBJECT.unpack_from(heap, at)
            # Object 0 is the free space, whose length includes its header.
            step = 16 + (length + 7) // 8 * 8 if index else length
            at += step
            if not step or at > size:
                raise OSError("a heap of strings is corrupt")


@contextmanager
def open_hdf5(source: InputFile) -> Iterator[h5py.File]:
    # h5py has no error class of its own: it maps HDF5's failures onto all of these.
    errors = OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError
    with (
        source.seekable() as raw,
        source.reporting_damage("HDF5 file", *errors),
        h5py.File(_HeapChecker(raw), "r") as file,
    ):
        yield file


def dataset(node: HLObject) -> Dataset:
    """Return a node that must be an array held in this file."""
    if not getattr(node, "shape", None) or node.external or node.is_virtual:
        raise ValueError(f"{node.name!r} is no array, or is kept in another file")
    # HDF5 would fill an array that is only declared. A dense table of zeros may be one.
    if node.ndim == 1 and node.size > BATCH_CELLS and not node.id.get_storage_size():
        raise ValueError(f"{node.name!r} declares {node.size:,} values but holds none")
    _check_type(node.name, node.dtype)
    return node


def attribute(node: HLObject, *names: str) -> Array | str:
    """Return the first of these attributes that a node has, or ""."""
    for name in names:
        if name in node.attrs:
            _check_type(name, node.attrs.get_id(name).dtype)
            return node.attrs[name]
    return ""


def _check_type(name: str, dtype: np.dtype[np.void]) -> None:
    """Refuse ragged arrays. A string type with one bit wrong is one, and reading it crashes."""
    for field in dtype.names or ():
        _check_type(name, dtype[field])
    if dtype.metadata and isinstance(dtype.metadata.get("vlen"), np.dtype):
        raise ValueError(f"{name!r} is neither numbers nor text")


def whole(node: HLObject) -> Array:
    """Read all of an array of labels or metadata, with its bytes decoded."""
    if len(dataset(node)) > MAX_LABELS + 1 or node.nbytes > MAX_UNPACKED_BYTES:
        raise ValueError(f"{node.name!r} declares the shape {node.shape}, past the limit")
    return decoded(node[()])


def decoded(values: Array) -> Array:
    return np.vectorize(text, [object])(values) if values.dtype.kind in "OS" else values


def text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def ids(node: HLObject) -> list[str]:
    return [str(label) for label in whole(node)]


def add_sparse(entries: Entries, group: Group, labels: Labels, *, by_column: bool) -> None:
    """Add a CSR matrix, or a CSC one."""
    major, n_minor = labels[by_column].index, len(labels[not by_column])
    data, indices = dataset(group["data"]), dataset(group["indices"])
    pointers = whole(group["indptr"])
    # Writers give empty arrays the type float.
    if not (
        data.ndim == 1
        and data.shape == indices.shape
        and data.dtype.kind in "biuf"
        and (indices.dtype.kind in "iu" or not indices.size)
        and pointers.dtype.kind in "iu"
        and pointers.shape == (len(major) + 1,)
        and pointers[0] == 0
        and pointers[-1] == data.size <= len(major) * n_minor
        and (pointers[1:] >= pointers[:-1]).all()
    ):
        raise ValueError(f"the parts of {group.name!r} do not agree with each other or the labels")
    pointers = pointers.astype(np.int64)
    for start in range(0, data.size, BATCH_CELLS):
        stop = min(start + BATCH_CELLS, data.size)
        first, last = np.searchsorted(pointers, [start, stop - 1], side="right") - 1
        sizes = np.diff(pointers[first : last + 2].clip(start, stop))
        outer, inner = np.repeat(np.arange(first, last + 1), sizes), indices[start:stop]
        if (outside := (inner < 0) | (inner >= n_minor)).any():
            label, index = name_some([major[outer[outside][0]]]), inner[outside][0]
            raise ValueError(f"{label} has the index {index}, out of the range 0 to {n_minor - 1}")
        rows, columns = (inner, outer) if by_column else (outer, inner)
        entries.add(rows, columns, data[start:stop], stop / data.size)


def add_dense(entries: Entries, node: HLObject, shape: tuple[int, int]) -> None:
    if dataset(node).shape != shape or node.dtype.kind not in "biuf":
        raise ValueError(f"{node.name!r} is {node.shape} of {node.dtype}, not {shape} of numbers")
    if not node.size or not (node.id.get_storage_size() or node.fillvalue):
        return
    # Tiles follow the file's chunks, so that none is unpacked twice.
    unit_rows, unit_columns = node.chunks or (1, 1)
    width = min(shape[1], max(1, BATCH_CELLS // (unit_rows * unit_columns)) * unit_columns)
    height = max(1, BATCH_CELLS // (width * unit_rows)) * unit_rows
    for top in range(0, shape[0], height):
        for left in range(0, shape[1], width):
            tile = node[top : top + height, left : left + width]
            entries.add_dense(tile, top, left, (top + len(tile)) / shape[0])
