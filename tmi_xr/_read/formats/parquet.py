"""Parquet, wide or long, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.formats.headers import is_id_name
from tmi_xr._read.formats.input_file import MAX_UNPACKED_BYTES, InputFile
from tmi_xr._read.formats.layout import describes_states
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream, numbered, transposed
from tmi_xr._read.formats.tables import no_side
from tmi_xr._read.formats.totals import dense_table, not_samples
from tmi_xr._schema.long_form import LongForm, three_columns

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

MAX_CELLS = 10**10  # zeros pack to nothing, so a small file can declare hours of work
_BATCH_CELLS = 2**22  # each column of a batch has a cost of its own, so batches are large
_UNNAMED = "__index_level_"  # how pandas stores an index without a name


def is_parquet(source: InputFile) -> bool:
    # Thrift's first byte, or the zero of an empty file, tells it from a label such as PAR1.
    return source.head.startswith((b"PAR1\x15", b"PAR1\x00"))


def read_parquet(source: InputFile, options: Options) -> Stream:
    if options.columns is not None:
        return _long(source, [str(name) for name in three_columns(options.columns)])
    stream = _wide(source, options.samples)
    return transposed(stream) if options.samples == "columns" else stream


def parquet_frame(source: InputFile) -> pd.DataFrame:
    with _opened(source) as file:
        return file.read().to_pandas()


def parquet_frames(source: InputFile) -> Iterator[pd.DataFrame]:
    """Yield batches in which pandas' index is the first column, called "" if it had no name."""
    for batch, stored in _batches(source):
        frame = _frame(batch, [*stored, *(n for n in batch.schema.names if n not in stored)])
        yield frame.rename(columns=lambda name: "" if name.startswith(_UNNAMED) else name)


@contextmanager
def _opened(source: InputFile) -> Iterator["ParquetFile"]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    # A damaged note of pandas' own gives the last two.
    errors = pa.ArrowNotImplementedError, OSError, ValueError, KeyError, TypeError
    with source.seekable() as raw, source.reporting_damage("Parquet file", *errors):
        file = ParquetFile(raw)
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        groups = (file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        if rows * columns > MAX_CELLS or max(groups, default=0) > MAX_UNPACKED_BYTES:
            raise source.error(
                f"its {rows:,} × {columns:,} cells pass the limit of {MAX_CELLS:.0e}, or of "
                f"{MAX_UNPACKED_BYTES // 2**30} GiB in a row group. Write it in long form without "
                "its zeros, in smaller row groups, or as several files."
            )
        yield file


def _batches(source: InputFile) -> Iterator[tuple["pa.RecordBatch", list[str]]]:
    """Yield batches, each with the names of its columns that hold pandas' index."""
    with _opened(source) as file:
        schema, total, seen = file.schema_arrow, file.metadata.num_rows, 0
        levels = (schema.pandas_metadata or {}).get("index_columns", [])
        stored, span = [name for name in levels if name in schema.names], None
        # A RangeIndex is only noted. One that counts a lone file's rows from 0 labels nothing.
        for level in (level for level in levels if isinstance(level, dict)):
            own = range(level["start"], level["stop"], level["step"])
            if len(own) == total and (level["name"] or own != range(total) or source.one_of_many):
                taken = not level["name"] or level["name"] in schema.names
                stored, span = [_UNNAMED if taken else str(level["name"])], own
        for batch in file.iter_batches(np.clip(_BATCH_CELLS // max(1, len(schema)), 2**8, 2**18)):
            batch.validate(full=True)
            if span:
                batch = batch.append_column(stored[0], np.array(span[seen : seen + len(batch)]))
            seen += len(batch)
            source.done = seen / max(1, total)
            yield batch, stored
    if not seen:
        raise source.error("the table has no rows. Check that the file is complete.")


def _frame(batch: "pa.RecordBatch", columns: list[str] | list[int]) -> pd.DataFrame:
    frame = batch.select(columns).replace_schema_metadata().to_pandas()
    return frame.reindex(range(len(batch)))


def _is_numeric(kind: "pa.DataType") -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def _numbers(source: InputFile, name: str, column: "pa.Array") -> Array:
    if column.null_count:
        raise source.error(f"column {name!r} has empty cells. Write 0 where nothing was observed.")
    values: Array = column.to_numpy(zero_copy_only=False)
    return values.astype(np.float64) if values.dtype == object else values


def _labels(source: InputFile, name: str, column: "pa.Array") -> "pa.Array":
    if column.null_count or column.type.num_fields:
        raise source.error(f"column {name!r} has empty or nested cells. Give every row one label.")
    return column.cast("large_string")


def _wide(source: InputFile, samples: str | None) -> Stream:
    first, stored = next(batches := _batches(source))
    names, numeric = first.schema.names, list(map(_is_numeric, first.schema.types))
    label = _label_column(names, numeric, stored)

    def labels_of(batch: "pa.RecordBatch") -> list[str]:
        return (
            [""] * len(batch)
            if label is None
            else _labels(source, names[label], batch[label]).to_pylist()
        )

    others = {at: name for at, name in enumerate(names) if at != label and _UNNAMED not in name}
    if samples is None:
        rows = ["1", "2"] if label is None else labels_of(first[:3])
        raise no_side(source, rows, list(others.values())[:3])
    described = {*stored, *(not_samples(names, labels_of(first)) if samples == "columns" else ())}
    numbers = [at for at, name in others.items() if numeric[at] and name not in described]
    texts = sorted(others.keys() - numbers)
    if not numbers:
        raise source.error(f"there are no columns of numbers, only {name_some(names)}.")

    def blocks() -> Iterator[tuple[pd.DataFrame, Array]]:
        for batch, _ in chain([(first, stored)], batches):
            frame = _frame(batch, texts).set_axis(pd.Index(labels_of(batch), object))
            yield frame, np.array([_numbers(source, names[at], batch[at]) for at in numbers]).T

    frame, columns = yield from dense_table(
        source, blocks(), [names[at] for at in numbers], samples
    )
    if found := [name for name in frame if samples == "rows" or not describes_states(name)]:
        source.warn(
            f"these columns are left out of the table, as coords: {name_some(found)}. "
            f"The data are in {name_some(columns.index)}."
        )
    return Labels(
        frame.set_axis(numbered(len(frame), 1).index) if label is None else frame, columns
    )


def _label_column(names: list[str], numeric: list[bool], stored: list[str]) -> int | None:
    """Return pandas' index, a column with the name of an id, or the first column of text."""
    # An index of numbers without a name is most often what was left of the rows' positions.
    unnamed = [at for at in map(names.index, stored) if _UNNAMED in names[at] and numeric[at]]
    choices = [at for at in map(names.index, stored) if at not in unnamed]
    choices += [at for at, n in enumerate(names) if (not at or not numeric[at]) and is_id_name(n)]
    choices += [at for at in range(len(names)) if not numeric[at]]
    return next(iter(choices + unnamed), None)


def _long(source: InputFile, names: list[str]) -> Stream:
    sample, state, value = names
    first, stored = next(batches := _batches(source))
    form = LongForm(
        names, [name for name in first.schema.names if _UNNAMED not in name], source.error
    )
    if not _is_numeric(kind := first[value].type):
        raise source.error(
            f"column {value!r} holds {kind}, not numbers. In columns=, the value comes last."
        )
    for batch, _ in chain([(first, stored)], batches):
        frame = _frame(batch, form.others)
        for name in sample, state:
            frame[name] = _labels(source, name, batch[name]).dictionary_encode().to_pandas()
        yield Piece(*form.positions(frame), _numbers(source, value, batch[value]), source.done)
    return Labels(*form.described())
