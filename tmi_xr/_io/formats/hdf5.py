"""What the HDF5 formats share: labels, and sparse and dense matrices read in pieces."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tmi_xr._errors import InputError, name_some
from tmi_xr._io.formats.source import Source
from tmi_xr._io.formats.stream import MAX_LABELS, PIECE_CELLS, Piece, dense_piece
from tmi_xr._kernels.arrays import Array

_MAX_COLUMN_BYTES = 2**33


def is_hdf5(source: Source) -> bool:
    return source.head(4) == b"\x89HDF"


@contextmanager
def open_hdf5(source: Source) -> Iterator[Any]:
    import h5py

    with source.seekable() as raw:
        try:
            with h5py.File(raw, "r") as file:
                yield file
        except InputError:
            raise
        # h5py has no error class of its own: it maps HDF5's failures onto all of these.
        except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
            raise source.error(
                f"the HDF5 file is damaged, cut short or lacks a part ({error}). "
                "Copy or export it again."
            ) from error


def is_group(node: Any) -> bool:
    return hasattr(node, "keys")


def dataset(source: Source, node: Any) -> Any:
    """Return a node that must be an array held in this file."""
    if not getattr(node, "shape", None):
        raise source.error(f"{node.name!r} should be an array. Export the file again.")
    if node.external or node.is_virtual:
        raise source.error(f"{node.name!r} is kept in another file. Export it as one file.")
    return node


def whole(source: Source, node: Any) -> Array:
    """Read all of an array of labels or metadata, with its bytes decoded."""
    node = dataset(source, node)
    if len(node) > MAX_LABELS + 1 or node.size * node.dtype.itemsize > _MAX_COLUMN_BYTES:
        raise source.error(
            f"{node.name!r} declares the shape {node.shape}, past the limit of {MAX_LABELS:,} "
            f"labels or {_MAX_COLUMN_BYTES // 2**30} GiB. Check that the file is not damaged."
        )
    _check_written(source, node)
    return decoded(node[()])


def _check_written(source: Source, node: Any) -> None:
    """Refuse a large array that is only declared, which HDF5 would fill with zeros."""
    if node.size > PIECE_CELLS and not node.id.get_storage_size():
        raise source.error(f"{node.name!r} declares {node.size:,} values but holds none.")


def decoded(values: Array) -> Array:
    if values.dtype.kind not in "OS":
        return values
    return np.array([text(value) for value in values.flat], dtype=object).reshape(values.shape)


def text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def ids(source: Source, node: Any) -> list[str]:
    return [str(label) for label in whole(source, node)]


def compressed_pieces(source: Source, group: Any, major: Any, n_minor: int) -> Iterator[Piece]:
    """Yield a CSR matrix whose rows have the labels `major`."""
    data, indices = dataset(source, group["data"]), dataset(source, group["indices"])
    pointers = whole(source, group["indptr"])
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
        raise source.error(
            f"the data, indices and indptr of {group.name!r} do not agree with each other or with "
            f"the {len(major):,} × {n_minor:,} labels. The file is damaged: export it again."
        )
    _check_written(source, indices)
    pointers = pointers.astype(np.int64)
    for start in range(0, data.size, PIECE_CELLS):
        stop = min(start + PIECE_CELLS, data.size)
        first, last = np.searchsorted(pointers, [start, stop - 1], side="right") - 1
        sizes = np.diff(pointers[first : last + 2].clip(start, stop))
        rows, columns = np.repeat(np.arange(first, last + 1), sizes), indices[start:stop]
        if (outside := (columns < 0) | (columns >= n_minor)).any():
            at = outside.argmax()
            raise source.error(
                f"{name_some([major[rows[at]]])} has the index {columns[at]}, out of the range "
                f"0 to {n_minor - 1}. The file is damaged: export it again."
            )
        yield Piece(rows, columns, data[start:stop], stop / data.size)


def dense_pieces(source: Source, node: Any, shape: tuple[int, int]) -> Iterator[Piece]:
    node = dataset(source, node)
    if node.shape != shape or node.dtype.kind not in "biuf":
        raise source.error(
            f"{node.name!r} is {node.shape} of {node.dtype}, but the labels call for {shape} of "
            "numbers. Export the file again."
        )
    if not node.size or not (node.id.get_storage_size() or node.fillvalue):
        return
    # Tiles follow the file's chunks, so that none is unpacked twice.
    unit_rows, unit_columns = node.chunks or (1, 1)
    width = min(shape[1], max(1, PIECE_CELLS // (unit_rows * unit_columns)) * unit_columns)
    height = max(1, PIECE_CELLS // (width * unit_rows)) * unit_rows
    for top in range(0, shape[0], height):
        for left in range(0, shape[1], width):
            tile = node[top : top + height, left : left + width]
            piece = dense_piece(tile, top, (top + len(tile)) / shape[0])
            yield piece._replace(states=piece.states + left)
