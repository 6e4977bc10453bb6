"""Parquet, wide or long, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.delimited import is_id_name
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.layout import describes_a_state
from tmi_xr._read.formats.stream import (
    Labels,
    Options,
    Piece,
    Stream,
    labelled,
    numbered,
    transposed,
)
from tmi_xr._read.formats.tables import no_side
from tmi_xr._read.formats.totals import without_totals
from tmi_xr._schema.long_form import LongForm, three_columns, unmatched

MAX_CELLS = 10**10
MAX_GROUP_BYTES = 2**33
BATCH_CELLS = 2**22


def is_parquet(source: InputFile) -> bool:
    # Thrift's first byte, or the zero of an empty file, tells it from a label such as PAR1.
    return source.head(5) in (b"PAR1\x15", b"PAR1\x00")


def read_parquet(source: InputFile, options: Options) -> Stream:
    with _opened(source) as file:
        if options.columns is not None:
            return (yield from _long(source, file, options.columns))
        stream = _wide(source, file, options.samples)
        return (yield from (transposed(stream) if options.samples == "columns" else stream))


def parquet_frame(source: InputFile) -> pd.DataFrame:
    with _opened(source) as file:
        return file.read().to_pandas()


@contextmanager
def _opened(source: InputFile) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with source.seekable() as raw:
        try:
            file = ParquetFile(raw)
            _check_size(source, file.metadata)
            yield file
        except InputError:
            raise
        # A damaged note of pandas' own gives the last three.
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
            raise source.error(
                f"the Parquet file is damaged or cut short ({error!s:.200}). Copy it again."
            ) from error


def _check_size(source: InputFile, declared: Any) -> None:
    groups = (declared.row_group(at).total_byte_size for at in range(declared.num_row_groups))
    cells = declared.num_rows * declared.num_columns
    if cells > MAX_CELLS or max(groups, default=0) > MAX_GROUP_BYTES:
        raise source.error(
            f"its {declared.num_rows:,} × {declared.num_columns:,} cells pass the limit of "
            f"{MAX_CELLS:.0e}, or of {MAX_GROUP_BYTES // 2**30} GiB in a row group. Write it in "
            "long form without its zeros, in smaller row groups, or as several files."
        )


def _batches(source: InputFile, file: Any, columns: list[str] | None = None) -> Iterator[Any]:
    # Each column of a batch has a cost of its own, so a wide table still takes many rows at once.
    rows, seen = min(2**18, max(2**8, BATCH_CELLS // max(1, file.metadata.num_columns))), 0
    for batch in file.iter_batches(rows, columns=columns):
        seen += len(batch)
        source.done = seen / max(1, file.metadata.num_rows)
        yield batch


def _is_numeric(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def _numbers(source: InputFile, name: str, column: Any) -> Array:
    if column.null_count:
        raise source.error(
            f"column {name_some([name])} has empty cells. Write 0 where nothing was observed."
        )
    values = column.to_numpy(zero_copy_only=False)
    return np.asarray(values.astype(np.float64) if values.dtype == object else values)


def _labels(source: InputFile, name: str, column: Any) -> Any:
    if column.null_count:
        raise source.error(f"column {name_some([name])} has empty cells. Give every row a label.")
    return column.cast("large_string")


def _wide(source: InputFile, file: Any, samples: str | None) -> Stream:
    import pyarrow as pa

    schema = file.schema_arrow
    names = schema.names
    numeric = [_is_numeric(kind) for kind in schema.types]
    stored = [n for n in (schema.pandas_metadata or {}).get("index_columns", ()) if n in names]
    label = _label_column(names, numeric, stored)
    if samples is None:
        first = None if label is None else next(_batches(source, file, [names[label]]), None)
        rows = ["1", "2"] if first is None else [str(cell) for cell in first[0][:3]]
        raise no_side(source, rows, [n for at, n in enumerate(names) if at != label][:3])
    numbers = [at for at, n in enumerate(names) if numeric[at] and at != label and n not in stored]
    texts = sorted(set(range(len(names))).difference(numbers, [label]))
    texts = [at for at in texts if not names[at].startswith("__index_level_")]
    if not numbers:
        raise source.error(f"there are no columns of numbers, only {name_some(names)}.")
    labels: list[str] = []
    described = []

    def blocks() -> Iterator[Array]:
        for batch in _batches(source, file):
            own = None if label is None else _labels(source, names[label], batch[label])
            labels.extend([""] * len(batch) if own is None else own.to_pylist())
            described.append(batch.select(texts))
            yield np.array([_numbers(source, names[at], batch[at]) for at in numbers]).T

    states = [names[at] for at in numbers]
    height, width = yield from without_totals(source, blocks(), labels, states)
    frame = numbered(height, 1) if label is None else labelled(labels[:height])
    if texts and described:
        coords = pa.Table.from_batches(described).to_pandas(ignore_metadata=True)
        frame = coords[:height].set_axis(frame.index)
    if found := [n for n in frame if samples == "rows" or not describes_a_state(n, 0)]:
        source.warn(
            f"these columns are left out of the table, as coords: {name_some(found)}. "
            f"The data are in {name_some(states[:width])}."
        )
    return Labels(frame, labelled(states[:width]))


def _label_column(names: list[str], numeric: list[bool], stored: list[str]) -> int | None:
    """Return pandas' index, a column with the name of an id, or the first column of text."""
    # An index of numbers without a name is most often what was left of the rows' positions.
    unnamed = [names.index(n) for n in stored if n.startswith("__") and numeric[names.index(n)]]
    choices = [at for at in map(names.index, stored) if at not in unnamed]
    choices += [at for at, n in enumerate(names) if (not at or not numeric[at]) and is_id_name(n)]
    choices += [at for at in range(len(names)) if not numeric[at]]
    return next(iter(choices + unnamed), None)


def _long(source: InputFile, file: Any, columns: Any) -> Stream:
    sample, state, value = names = [str(name) for name in three_columns(columns)]
    schema = file.schema_arrow
    if problem := unmatched(names, schema.names):
        raise source.error(problem)
    if not _is_numeric(kind := schema.field(value).type):
        raise source.error(
            f"column {value!r} holds {kind}, not numbers. In columns=, the value comes last."
        )
    others = [n for n in schema.names if n not in names and not n.startswith("__index_level_")]
    others = [name for name in others if others.count(name) == 1]
    form = LongForm(sample, state, others)
    for batch in _batches(source, file):
        frame = batch.select(others).to_pandas(ignore_metadata=True).reindex(range(len(batch)))
        for name in sample, state:
            frame[name] = _labels(source, name, batch[name]).dictionary_encode().to_pandas()
        yield Piece(*form.positions(frame), _numbers(source, value, batch[value]), source.done)
    return Labels(*(labelled(*side) for side in form.described()))
