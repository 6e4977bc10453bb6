"""What the command prints."""

import re
import shlex
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pandas as pd
from tqdm import tqdm

from _tmi_cli.parser import plain
from tmi_xr._store import without_logins

_SLOW_SECONDS = 5  # of silence, after which a user wonders what is going on
_ARGUMENT = re.compile(
    r"""(?<!\w)'[^']*' | \w\([^()]*\) | \S*/\S*  # labels, Python calls and paths stay as they are
    | \b(?P<name>[a-z_]+)=(?P<file>\{'(?P<role>\w+)':\ )?
      (?: True | '(?P<text>[^']*)' | (?P<word>\w+) | \((?P<several>[\w, ]+)\) )? (?(file)\})""",
    re.VERBOSE,
)


def say(text: str) -> None:
    """Write a line to stderr, above any progress bar, and without the credentials of URLs."""
    tqdm.write(plain(without_logins(text)), file=sys.stderr)


def note(args: Namespace, text: str) -> None:
    if not args.quiet:
        say(text)


@contextmanager
def step(args: Namespace, text: str) -> Iterator[None]:
    """Name a step once it is done or proves slow, so that a quick refusal stays one line."""
    untold = threading.Lock()

    def tell() -> None:
        if untold.acquire(blocking=False):
            note(args, text)

    timer = threading.Timer(_SLOW_SECONDS, tell)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
    tell()


def show(facts: Mapping[str, object]) -> None:
    """Print `name  value` lines to stdout."""
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:<{width}}  {plain(value)}")


def show_table(table: pd.DataFrame) -> None:
    """Print a table to stdout, with its columns lined up."""
    columns = [
        [plain(name), *map("{:.4g}".format if values.dtype.kind == "f" else plain, values)]
        for name, values in table.items()
    ]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def in_flags(message: str, args: Namespace) -> str:
    """Turn advice such as `samples='rows'` into `--samples rows`, if this command has the flag."""

    def flag(match: re.Match[str]) -> str:
        if match["name"] not in vars(args):
            return match[0]
        value = match["text"] or {"False": "none"}.get(match["word"], match["word"]) or ""
        value = f"{match['role']}={value}" if match["role"] else value
        typed = shlex.quote(value) if value else (match["several"] or "").replace(",", "").upper()
        return f"--{match['name'].replace('_', '-')} {typed}".strip()

    return _ARGUMENT.sub(flag, message)
