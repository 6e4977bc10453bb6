"""Documents in a column of JSON Lines, CSV or Parquet. The other columns describe them."""

import json

import pandas as pd

from tmi_xr._errors import name_some
from tmi_xr._read.formats.annotations import Annotations
from tmi_xr._read.formats.corpus import _counted
from tmi_xr._read.formats.delimited import is_id_name
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.parquet import is_parquet, parquet_frame
from tmi_xr._read.formats.stream import Labels, Options, Stream


def read_text_column(source: InputFile, options: Options) -> Stream:
    if is_parquet(source):
        frame = parquet_frame(source)
    elif source.head(1) == b"{":
        frame = pd.DataFrame([json.loads(line) for _, line in source.lines() if line.strip()])
    else:
        cells = Annotations(source)
        frame = pd.DataFrame(cells.cells, columns=cells.names)
    if options.text not in frame:
        raise source.error(f"Pass text= one of {name_some(frame.columns, 20)}.")
    words = yield from _counted(source, iter(frame.pop(options.text)), options)
    if ids := list(filter(is_id_name, frame)):
        frame = frame.set_index(ids[0])
    return Labels(frame, words)
