"""Declaring a flag as its help shows it, and converting what is typed."""

import json
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_ROLES = ("table", "metadata", "taxonomy")
_MOST_COMPONENTS = 1000  # so that a mistyped range is refused, and not fitted for days


class InputPath(str):
    """A path or URL that the command reads, and so must not write."""


class OutputStore(str):
    """Where the command saves its result."""


class OutputFile(str):
    """A file that the command writes."""


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def positive_or_auto(text: str) -> int | str:
    return text if text == "auto" else positive(text)


def number_or_auto(text: str) -> float | str:
    return text if text == "auto" else float(text)


def number_or_text(text: str) -> float | str:
    return text if text.isalpha() else float(text)


def count_or_share(text: str) -> int | float:
    return int(text) if text.isdecimal() else float(text)


def numbered_name(text: str) -> tuple[int, str]:
    number, equals, name = text.partition("=")
    if not equals or not number.isdecimal():
        raise ArgumentTypeError(f"expected a number and a name, as in 3=sport, not {text!r}")
    return int(number), name


def count_or_store(text: str) -> int | InputPath:
    return int(text) if text.isdecimal() else InputPath(text)


def sizes(text: str) -> list[int]:
    found: list[int] = []
    for part in text.split(","):
        ends = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
        if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= _MOST_COMPONENTS:
            raise ArgumentTypeError(
                f"expected values from 1 to {_MOST_COMPONENTS}, as in 2 5 10 or 1-8, not {text!r}"
            )
        found += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return found


def _json_object(text: str) -> dict[str, object]:
    """argparse would quote a bad value, which may hold credentials."""
    with suppress(ValueError):
        if isinstance(options := json.loads(text), dict):
            return options
    raise ArgumentTypeError("""expected a JSON object, such as '{"anon": true}'""")


class PerFile(Action):
    """Takes VALUE, or ROLE=VALUE for one of the table, the metadata and the taxonomy."""

    def __call__(self, parser: ArgumentParser, args: Namespace, text: Any, flag: Any = "") -> None:
        role, equals, new = text.partition("=")
        if not equals or role not in _ROLES:
            role, new = None, text
        if self.dest == "header":
            new = int(new) if new.isdecimal() else new.lower() not in ("none", "false") and new
        if self.dest == "delimiter":
            new = {"tab": "\t", "\\t": "\t", "space": " "}.get(new, new)
        old = getattr(args, self.dest)
        if role or isinstance(old, dict):
            old = old if isinstance(old, dict) else {} if old is None else {"table": old}
            new = old | {role or "table": new}
        setattr(args, self.dest, new)


_TYPES: dict[str, Callable[[str], object]] = {
    "N": positive,
    "X": float,
    "SEED": int,
    "JSON": _json_object,
    **dict.fromkeys(("INPUT", "FILE", "STORE", "MODEL", "TABLE"), InputPath),
}


class Flags:
    """Adds flags to a parser or a group. One that is not typed is None.

    The usage says what a flag takes: nothing (`--log`), a value (`--tol X`), a choice
    (`--samples rows|columns`) or a list (`--covariates NAME ...`). The value's name gives its
    type, unless `type` does. A positional argument is named first: `model MODEL`.
    """

    def __init__(self, parser: _ActionsContainer) -> None:
        self.parser = parser

    def __call__(
        self, usage: str, help: str, type: Callable[[str], object] | None = None, **options: Any
    ) -> None:
        words = usage.removesuffix(" ...").split()
        names = [word for word in words if word.startswith("-")] or words[:1]
        values = words[len(names) :]
        if not values:
            shape: dict[str, Any] = {"action": "store_const", "const": True}
        elif "|" in values[0]:
            shape = {"choices": values[0].split("|")}
        elif len(values) > 1:
            shape = {"metavar": tuple(values), "nargs": len(values), "type": type}
        else:
            shape = {"metavar": values[0], "type": type or _TYPES.get(values[0])}
        if usage.endswith(" ..."):
            shape |= {"nargs": "+", "action": "extend"}
        self.parser.add_argument(*names, help=help, **shape | options)

    def group(self, title: str, description: str | None = None) -> "Flags":
        return Flags(self.parser.add_argument_group(title, description))

    def one_of(self, required: bool = False) -> "Flags":
        return Flags(self.parser.add_mutually_exclusive_group(required=required))
