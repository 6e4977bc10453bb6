"""`report`."""

from argparse import Namespace

from tmi_xr._cli import outputs
from tmi_xr._cli.cluster import scheduler
from tmi_xr._cli.console import note, step
from tmi_xr._cli.describe import size
from tmi_xr._cli.flags import Command, add_output, add_running, given
from tmi_xr._cli.reading import read_model


def _report(args: Namespace) -> None:
    outputs.check_apart(args, "output")
    outputs.try_writing(args.output)
    options = given(args, "color", "label", "title", "overwrite")
    model = read_model(args.model)
    with scheduler(args), step(args, f"Describing {size(model)}"):
        model.tmi.report(args.output, **options)
    note(args, f"Wrote {args.output}")


def add_commands(command: Command) -> None:
    report = command(
        _report,
        "write one offline HTML page about a model",
        "MODEL -o FILE",
        "model.zarr --color body_site -o report.html",
    )
    add = report.add_argument
    add("model", metavar="MODEL", help="a store that `tmi fit` or `tmi transform` wrote")
    add_output(report, "the page to write; an earlier report is replaced", "FILE")
    add("--color", metavar="NAME", help="a metadata column (default: the most telling one)")
    add("--label", metavar="NAME", help="a state coord, such as genus, that names the states")
    add("--title", metavar="TEXT", help="the page's heading")
    add_running(report)
