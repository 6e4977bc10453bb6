"""The arguments of `read` that say how a file is written, and what to take from it."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

from tmi_xr._errors import InputError
from tmi_xr._schema.arguments import one_of
from tmi_xr._store import StorageOptions

PER_FILE = ("encoding", "decimal", "delimiter", "header", "sheet")  # each may be a dict by role
WORD_OPTIONS = ("min_df", "max_df", "max_words", "stop_words", "ngrams", "lowercase", "like")
_DELIMITERS = tuple(c for c in map(chr, range(1, 128)) if not c.isalnum() and c not in '.+-"\r\n')


@dataclass(frozen=True)
class Options:
    """What holds for one file. None leaves a matter to the content."""

    role: str  # "table", "metadata" or "taxonomy"
    words: dict[str, Any] = field(default_factory=dict)  # those of WORD_OPTIONS that were given
    samples: str | None = None
    vocabulary: str | os.PathLike[str] | Sequence[str] | None = None
    layer: str | None = None
    level: str | float | None = None
    columns: Sequence[str] | None = None
    strand: str | None = None
    first_feature: int | None = None
    text: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    header: int | None = None  # False if the file has none
    sheet: str | None = None
    storage_options: StorageOptions = None

    @classmethod
    def of(cls, role: str, given: Mapping[str, Any], ignored: Collection[str] = ()) -> "Options":
        """Take the arguments of a call. Those that are `ignored` count only as a dict by role."""
        values = {each.name: given[each.name] for each in fields(cls) if each.name in given}
        for name in PER_FILE:
            if isinstance(values[name], Mapping):
                for key in values[name]:
                    one_of(f"A key of {name}", key, ("table", "metadata", "taxonomy"))
                values[name] = values[name].get(role)
            elif name in ignored:
                values[name] = None
        return cls(role, {n: given[n] for n in WORD_OPTIONS if given[n] is not None}, **values)

    def __post_init__(self) -> None:
        for name, choices in ("samples", ("rows", "columns")), ("decimal", (".", ",")):
            if getattr(self, name) is not None:
                one_of(name, getattr(self, name), choices)
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, UnicodeError):
            raise InputError(
                "encoding must be a name that Python knows, such as 'cp1252' or 'utf-16', not "
                f"{self.encoding!r}."
            ) from None
        if self.delimiter is not None and self.delimiter not in _DELIMITERS:
            raise InputError(
                "delimiter must be one character that is no part of a number, such as ';' or "
                f"'\\t', not {self.delimiter!r}."
            )
        is_line = isinstance(self.header, Integral) and self.header is not True and self.header >= 1
        if not (is_line or self.header is None or self.header is False):
            raise InputError(
                f"header is the number of a line, from 1, and cannot be {self.header!r}. "
                "For a file with no header, pass header=False."
            )

    def advice(self, name: str, value: object) -> str:
        """Spell the argument that sets `name` for this file."""
        return f"{name}={value if self.role == 'table' else {self.role: value}!r}"
