"""Running the `tmi` command. Its parser is in `_tmi_cli`."""

import os
import sys
import warnings
from argparse import Namespace

from _tmi_cli import INTERRUPTED
from tmi_xr import InputError
from tmi_xr._cli import commands
from tmi_xr._cli.cluster import scheduler
from tmi_xr._cli.console import in_flags, say
from tmi_xr._cli.paths import check_outputs
from tmi_xr._store.outputs import protecting_inputs

_FAILED, _PIPE_CLOSED = 1, 141  # the second as a shell reports SIGPIPE


def run(args: Namespace) -> int:
    """Run a parsed command, and return its exit status."""
    if vars(args).get("quiet"):
        args.progress = False

    def show(message: object, *where: object, **more: object) -> None:
        say(f"tmi: warning: {in_flags(str(message), args)}")

    try:
        with warnings.catch_warnings(), protecting_inputs():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = show
            check_outputs(args)
            with scheduler(args):
                getattr(commands, args.command)(args)
            sys.stdout.flush()
    except KeyboardInterrupt:
        resume = " The same command resumes from the checkpoint."
        say(f"tmi: interrupted.{resume if vars(args).get('checkpoint') else ''}")
        return INTERRUPTED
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
