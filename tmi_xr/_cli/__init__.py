"""The `tmi` command."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tmi_xr import InputError
from tmi_xr._cli.console import in_flags, say
from tmi_xr._cli.parser import build_parser

_FAILED, _INTERRUPTED, _PIPE_CLOSED = 1, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = build_parser().parse_args(argv)

    def show(message: Any, *where: Any, **more: Any) -> None:
        say(f"tmi: warning: {in_flags(str(message), args)}")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = show
            args.run(args)
            sys.stdout.flush()
    except KeyboardInterrupt:
        resume = " The same command resumes from the checkpoint." * bool(
            vars(args).get("checkpoint")
        )
        say(f"tmi: interrupted.{resume}")
        return _INTERRUPTED
    except BrokenPipeError:  # as in `tmi info table.biom | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (InputError, OSError) as error:
        say(f"tmi: error: {in_flags(str(error), args)}")
        return _FAILED
    except MemoryError:
        say("tmi: error: out of memory. Run `tmi ingest` first, and then work from the store.")
        return _FAILED
    return 0
