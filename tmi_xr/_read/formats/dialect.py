"""What a user says about how a file is written: its encoding, delimiter, header and the like."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tmi_xr._errors import InputError
from tmi_xr._schema.arguments import one_of, whole_number

ROLES = ("table", "metadata", "taxonomy")
# These follow from a user's country, and so hold for all the files of a call.
LOCAL_HABITS = ("encoding", "decimal")
OVERRIDES = (*LOCAL_HABITS, "delimiter", "header", "sheet")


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
        if self.delimiter is not None and not _can_delimit(self.delimiter):
            raise InputError(
                "delimiter must be one character that is no part of a number, such as ';' or "
                f"'\\t', not {self.delimiter!r}."
            )
        if self.header is not None and self.header is not False:
            try:
                whole_number("header", self.header)
            except InputError:
                raise InputError(
                    f"header is the number of a line, from 1, and cannot be {self.header!r}. "
                    "For a file with no header, pass header=False."
                ) from None

    def advice(self, name: str, value: object) -> str:
        """Spell the argument that sets `name` for this file."""
        return f"{name}={value if self.role == 'table' else {self.role: value}!r}"


def _can_delimit(text: Any) -> bool:
    if not isinstance(text, str) or len(text) != 1:
        return False
    return text.isascii() and not text.isalnum() and text not in '.+-"\r\n\0'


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
