"""What a user says about how a file is written: its encoding, delimiter, header and the like."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from tmi_xr._errors import InputError
from tmi_xr._schema.arguments import one_of

ROLES = ("table", "metadata", "taxonomy")
# These follow from a user's country, and so hold for all the files of a call.
LOCAL_HABITS = ("encoding", "decimal")
OVERRIDES = (*LOCAL_HABITS, "delimiter", "header", "sheet")
_DELIMITERS = tuple(c for c in map(chr, range(1, 128)) if not c.isalnum() and c not in '.+-"\r\n')


@dataclass(frozen=True)
class Dialect:
    """None leaves a matter to the content. A `header` of False says that there is none."""

    role: str = "table"
    encoding: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    header: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, UnicodeError):
            raise InputError(
                "encoding must be a name that Python knows, such as 'cp1252' or 'utf-16', not "
                f"{self.encoding!r}."
            ) from None
        if self.decimal is not None:
            one_of("decimal", self.decimal, (".", ","))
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


def dialect_of(role: str, overrides: Mapping[str, Any], plain: tuple[str, ...]) -> Dialect:
    """Take what a dict says of this file, and the plain values of the names in `plain`."""
    values = {}
    for name, value in overrides.items():
        if isinstance(value, Mapping):
            for key in value:
                one_of(f"A key of {name}", key, ROLES)
            values[name] = value.get(role)
        elif name in plain:
            values[name] = value
    return Dialect(role, **values)
