"""Which parser reads a file, and which options it takes."""

import re
from collections.abc import Callable
from dataclasses import fields
from typing import NamedTuple

from tmi_xr._io.formats.biom import read_biom
from tmi_xr._io.formats.qza import is_zip, read_qza
from tmi_xr._io.formats.source import Source
from tmi_xr._io.formats.stream import Options, Stream
from tmi_xr._io.formats.triplets import read_matrix_market, read_uci


class Format(NamedTuple):
    parse: Callable[[Source, Options], Stream]
    samples: str | None
    options: tuple[str, ...] = ()
    unique_labels: bool = True


FORMATS = {
    "biom": Format(read_biom, "columns"),
    "qza": Format(read_qza, "columns"),
    "uci": Format(read_uci, "rows", ("vocabulary",)),
    "mtx": Format(read_matrix_market, None, ("vocabulary",)),
}


def choose_format(source: Source, name: str | None, options: Options) -> Format:
    if name is None:
        head = source.head(64)
        name = "qza" if is_zip(source) else "biom" if re.match(rb"\x89HDF|\s*{", head) else "uci"
    return FORMATS[name]


def check_options(source: Source, name: str, options: Options, allowed: tuple[str, ...]) -> None:
    for field in fields(options):
        if getattr(options, field.name) is not None and field.name not in allowed:
            raise source.error(f"{field.name}= does not apply to the {name} format. Leave it out.")
