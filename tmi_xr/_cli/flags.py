"""Flags that several commands share. Flags are permanent, and one that is left out is None."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any

# Takes the function that runs a command and names it, then its summary, usage and example.
Command = Callable[[Callable[[Namespace], None], str, str, str], ArgumentParser]


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def add_output(
    parser: ArgumentParser, what: str, kind: str = "STORE", required: bool = True
) -> None:
    parser.add_argument("-o", "--output", metavar=kind, required=required, help=what)
    replaced = "a store that tmi wrote" if kind == "STORE" else "a file that is not a report, too"
    parser.add_argument("--overwrite", action="store_true", help=f"replace {replaced}")


def add_running(parser: ArgumentParser, *, cluster: bool = True, bars: bool = False) -> None:
    group = parser.add_argument_group("running")
    if cluster:
        add = group.add_mutually_exclusive_group().add_argument
        add("--workers", type=positive, metavar="N", help="use N processes (default: threads)")
        add("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    add = group.add_mutually_exclusive_group().add_argument
    add("-q", "--quiet", action="store_true", help="write only warnings and errors to stderr")
    if bars:
        add("--progress", action="store_const", const=True, help="show bars outside a terminal too")


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Return the flags that were typed, so that the library's defaults stay the only ones."""
    return {name: vars(args)[name] for name in names if vars(args).get(name) is not None}


def bars(args: Namespace) -> bool | None:
    return False if args.quiet else args.progress
