"""Tables whose columns have types, wide or long, and Parquet as batches of their rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from tmi_xr._arrays import Array
from tmi_xr._errors import name_some
from tmi_xr._read.entries import Entries, Labels
from tmi_xr._read.formats import dense
from tmi_xr._read.formats.headers import is_id_name
from tmi_xr._read.input_file import MAX_UNPACKED_BYTES, InputFile
from tmi_xr._schema.long_form import LongForm, three_columns

MAX_CELLS = 10**10  # zeros pack to nothing, so a small file can declare hours of work
_BATCH_CELLS = 2**22  # each column of a batch has a cost of its own, so batches are large
_UNNAMED = "__index_level_"  # how pandas stores an index without a name


def is_parquet(source: InputFile) -> bool:
    # Thrift's first byte, or the zero of an empty file, tells it from a label such as PAR1.
    return source.head.startswith((b"PAR1\x15", b"PAR1\x00"))


def read_parquet(source: InputFile, entries: Entries) -> Labels:
    return frame_table(source, parquet_frames(source), entries)


@contextmanager
def open_parquet(source: InputFile) -> Iterator[parquet.ParquetFile]:
    # A damaged note of pandas' own gives the last two.
    errors = pa.ArrowNotImplementedError, OSError, ValueError, KeyError, TypeError
    with source.seekable() as raw, source.reporting_damage("Parquet file", *errors):
        found = (file := parquet.ParquetFile(raw)).metadata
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
        one_of_many = source.notes is not None
        # A RangeIndex is only noted. One that counts a lone file's rows from 0 labels nothing.
        for level in (level for level in levels if isinstance(level, dict)):
            own = range(level["start"], level["stop"], level["step"])
            if len(own) == total and (level["name"] or own != range(total) or one_of_many):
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


def frame_table(source: InputFile, frames: Iterator[pd.DataFrame], entries: Entries) -> Labels:
    """Read a wide or a long table, from batches whose columns have types."""
    first = next(frames)
    frames = chain([first], frames)
    if source.options.columns is None:
        return _wide(source, first, frames, entries)
    sample, state, value = names = [str(name) for name in three_columns(source.options.columns)]
    form = LongForm(names, [name for name in first if name], source.error)
    if not _numeric(first[[value]])[0]:
        raise source.error(f"column {value!r} holds no numbers. In columns=, the value comes last.")
    for frame in frames:
        frame[sample], frame[state] = _labels(source, frame[sample]), _labels(source, frame[state])
        entries.add(*form.positions(frame), _numbers(frame[[value]])[:, 0], source.done)
    return form.described()


def _numeric(frame: pd.DataFrame) -> list[bool]:
    return [
        pd.api.types.infer_dtype(frame.iloc[:, at]) == "decimal" if kind == "O" else kind in "iuf"
        for at, kind in enumerate(dtype.kind for dtype in frame.dtypes)
    ]


def _numbers(frame: pd.DataFrame) -> Array:
    values = frame.to_numpy()
    return values.astype(np.float64) if values.dtype == object else values


def _labels(source: InputFile, column: pd.Series) -> pd.Series:
    if (labels := pa.array(column)).null_count or labels.type.num_fields:
        raise source.error(f"column {column.name!r} has empty or nested cells. Label every row.")
    return labels.cast("large_string").to_pandas()


def _wide(
    source: InputFile, first: pd.DataFrame, frames: Iterator[pd.DataFrame], entries: Entries
) -> Labels:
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
    labels = pd.RangeIndex(1, len(first) + 1).astype(str) if label is None else labels_of(first)
    if source.options.samples is None:
        raise dense.no_side(source, list(labels[:3]), [names[at] for at in others[:3]])
    described = dense.not_samples(names, labels) if entries.samples_in == "columns" else ()
    numbers = [i for i in others if numeric[i] and i not in levels and names[i] not in described]
    texts = sorted({*others} - {*numbers})
    if not numbers:
        raise source.error(f"there are no columns of numbers, only {name_some(names)}.")
    if len(numbers) == 1 and texts and 2 * labels.nunique() <= len(labels):
        raise dense.long_table_error(source, names)
    batches = (
        (frame.iloc[:, texts].set_axis(labels_of(frame)), _numbers(frame.iloc[:, numbers]))
        for frame in frames
    )
    found = dense.add_batches(source, batches, [names[i] for i in numbers], entries, label is None)
    found[0].attrs.clear()  # or "levels" would become an attr of the coord
    dense.warn_of_columns(source, [names[at] for at in texts], found, entries)
    return found
