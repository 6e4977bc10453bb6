"""The entry point and the parser of the `tmi` command.

They lie outside `tmi_xr`, which takes seconds to import, so that help and bad flags need no wait.
"""

from _tmi_cli.parser import PARSER

INTERRUPTED = 130  # as a shell reports SIGINT


def main(argv: list[str] | None = None) -> int:
    args = PARSER.parse_args(argv)
    try:
        from tmi_xr._cli import run
    except KeyboardInterrupt:
        return INTERRUPTED
    return run(args)
