"""The parser, which gathers each subject's commands. They use only the package's public calls."""

import argparse
from argparse import ArgumentParser
from typing import Any, NoReturn

from tmi_xr import __version__
from tmi_xr._cli import comparing, embedding, fitting, interpreting, reading, reporting
from tmi_xr._cli.console import plain

_EXAMPLES = """\
a study from start to finish:
  tmi info table.biom
  tmi select table.biom -k 2 5 10 20
  tmi fit table.biom --metadata samples.tsv -k 10 -o model.zarr
  tmi permanova model.zarr --by diet --groups subject
  tmi export model.zarr -o tables
  tmi report model.zarr -o report.html

`tmi COMMAND --help` lists a command's flags."""


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation would stop working when a flag is added.
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=layout, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tmi: error: {plain(message)}. See `{self.prog} --help`.\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="tmi",
        description="Fit tables of counts by Thermodynamic Manifold Inference, and embed them.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"tmi {__version__}")
    every = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Any, summary: str, usage: str, example: str) -> ArgumentParser:
        name = run.__name__.lstrip("_")
        own = every.add_parser(
            name,
            help=summary,
            usage=f"tmi {name} {usage} [flags]",
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  tmi {name} {example}",
        )
        own.set_defaults(run=run)
        return own

    for subject in reading, fitting, embedding, comparing, interpreting, reporting:
        subject.add_commands(command)
    return parser
