"""Tables whose columns have types, wide or long, and Parquet as batches of their rows."""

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
from tmi_xr._read.formats.layout import long_table_error
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream
from tmi_xr._read.formats.tables import no_side, warn_of_columns
from tmi_xr._read.formats.totals import dense_table, not_samples
from tmi_xr._schema.long_form import LongForm, three_columns

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

MAX_CELLS = 10**10  # zeros pack to nothing, so a small file can declare hours of work
_BATCH_CELLS = 2**22  # each column of a batch has a cost of its own, so batches are large
_UNNAMED = "__index_level_"  # how pandas stores an index without a name


def is_parquet(source: InputFile) -> bool:
    # Thrift's first byte, or the zero of an empty file, tells it from a label such as PAR1.
    return source.head.startswith((b"PAR1\x15", b"PAR1\x00"))


def read_parquet(source: InputFile, options: Options) -> Stream:
    return frame_table(source, parquet_frames(source), options)


@contextmanager
def open_parquet(source: InputFile) -> Iterator["ParquetFile"]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    # A damaged note of pandas' own gives the last two.
    errors = pa.ArrowNotImplementedError, OSError, ValueError, KeyError, TypeError
    with source.seekable() as raw, source.reporting_damage("Parquet file", *errors):
        found = (file := ParquetFile(raw)).metadata
        fix = "Write it in long form without its zeros, in smaller row groups, or as several files."
        source.check_limit(found.num_rows * found.num_columns, MAX_CELLS, "cells", fix)
        for group in map(found.row_group, range(found.num_row_groups)):
            source.check_limit(group.total_byte_size, MAX_UNPACKED_BYTES, "bytes in a group", fix)
        yield file


def parquet_frames(source: InputFile) -> Iterator[pd.DataFrame]:
    """Yield batches whose first `attrs["levels"]` columns are pandas' index, "" if unnamed."""
    with open_parquet(source) as file:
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
            seen, names = seen + len(batch), batch.schema.names
            source.done = seen / total
            order = sorted(range(len(names)), key=lambda at: names[at] not in stored)
            frame = batch.select(order).replace_schema_metadata().to_pandas()
            frame.attrs["levels"] = len(stored)
            yield frame.rename(columns=lambda name: "" if name.startswith(_UNNAMED) else name)
    if not seen:
        raise source.error("the table has no rows. Check that the file is complete.")


def frame_table(source: InputFile, frames: Iterator[pd.DataFrame], options: Options) -> Stream:
    """Stream a wide or a long table, from batches whose columns have types."""
    first = next(frames)
    read = _wide if options.columns is None else _long
    return read(source, first, chain([first], frames), options)


def _numeric(frame: pd.DataFrame) -> list[bool]:
    return [
        pd.api.types.infer_dtype(frame.iloc[:, at]) == "decimal" if kind == "O" else kind in "iuf"
        for at, kind in enumerate(dtype.kind for dtype in frame.dtypes)
    ]


def _numbers(frame: pd.DataFrame) -> Array:
    values = frame.to_numpy()
    return values.astype(np.float64) if values.dtype == object else values


def _labels(source: InputFile, column: pd.Series) -> pd.Series:
    import pyarrow as pa

    if (labels := pa.array(column)).null_count or labels.type.num_fields:
        raise source.error(f"column {column.name!r} has empty or nested cells. Label every row.")
    return labels.cast("large_string").to_pandas()


def _wide(
    source: InputFile, first: pd.DataFrame, frames: Iterator[pd.DataFrame], options: Options
) -> Stream:
    names, numeric, levels = list(first), _numeric(first), range(first.attrs["levels"])
    # The labels are pandas' index, a column with the name of an id, or the first one of text. An
    # index of numbers without a name is most often what was left of the rows' positions.
    choices = [at for at in levels if names[at] or not numeric[at]]
    choices += [at for at, n in enumerate(names) if (not at or not numeric[at]) and is_id_name(n)]
    choices += [*(at for at in range(len(names)) if not numeric[at]), *levels]
    label = choices[0] if choices else None

    def labels_of(frame: pd.DataFrame) -> pd.Index:
        found = [""] * len(frame) if label is None else _labels(source, frame.iloc[:, label])
        return pd.Index(found, object)

    others = [at for at, name in enumerate(names) if at != label and (name or at not in levels)]
    if (samples := options.samples) is None:
        rows = ["1", "2"] if label is None else list(labels_of(first[:3]))
        raise no_side(source, rows, [names[at] for at in others[:3]])
    described = not_samples(names, labels_of(first)) if samples == "columns" else ()
    numbers = [i for i in others if numeric[i] and i not in levels and names[i] not in described]
    texts = sorted({*others} - {*numbers})
    if not numbers:
        raise source.error(f"there are no columns of numbers, only {name_some(names)}.")
    if (
        len(numbers) == 1
        and texts
        and label is not None
        and 2 * labels_of(first).nunique() <= len(first)
    ):
        raise long_table_error(source, names)
    batches = (
        (frame.iloc[:, texts].set_axis(labels_of(frame)), _numbers(frame.iloc[:, numbers]))
        for frame in frames
    )
    data = [names[at] for at in numbers]
    labels = yield from dense_table(source, batches, data, samples, numbering=label is None)
    warn_of_columns(source, [names[at] for at in texts], labels, samples)
    return labels


def _long(
    source: InputFile, first: pd.DataFrame, frames: Iterator[pd.DataFrame], options: Options
) -> Stream:
    sample, state, value = names = [str(name) for name in three_columns(options.columns)]
    form = LongForm(names, [name for name in first if name], source.error)
    if not _numeric(first[[value]])[0]:
        raise source.error(f"column {value!r} holds no numbers. In columns=, the value comes last.")
    for frame in frames:
        frame[sample], frame[state] = _labels(source, frame[sample]), _labels(source, frame[state])
        yield Piece(*form.positions(frame), _numbers(frame[[value]])[:, 0], source.done)
    return Labels(*form.described())
