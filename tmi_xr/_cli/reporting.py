"""`export`, `plot` and `report`."""

import os
from argparse import Namespace

import xarray as xr

import tmi_xr
from tmi_xr import InputError
from tmi_xr._cli import outputs
from tmi_xr._cli.cluster import scheduler
from tmi_xr._cli.console import note, step
from tmi_xr._cli.describe import size
from tmi_xr._cli.flags import Command, add_output, add_running, bars, given
from tmi_xr._cli.reading import add_storage_options, read_model

_PLOT_FLAGS = {
    "embedding": ("color", "marker", "ellipses", "modes", "trajectory", "new"),
    "differential": ("level", "label"),
}


def _stored(path: str, args: Namespace) -> xr.Dataset:
    if os.path.isfile(path):
        raise InputError(f"{path} is a file. Pass a store that a command's -o wrote.")
    return tmi_xr.read(path, storage_options=args.storage_options)


def _export(args: Namespace) -> None:
    options = given(args, "format", "overwrite", "storage_options")
    for path in args.stores:
        ds = _stored(path, args)
        for written in ds.tmi.export(args.output, progress=bars(args), **options):
            note(args, f"Wrote {written}")


def _plot(args: Namespace) -> None:
    from tmi_xr._plot.saving import save_plot

    outputs.check_apart(args, "output")
    outputs.try_writing(args.output)
    if os.path.lexists(args.output) and not args.overwrite:
        raise InputError(f"{args.output} exists. Choose another path, or add --overwrite.")
    ds = _stored(args.input, args)
    kind = "differential" if "q_value" in ds else "embedding"
    options = given(args, *_PLOT_FLAGS["embedding"], *_PLOT_FLAGS["differential"])
    if foreign := [name for name in options if name not in _PLOT_FLAGS[kind]]:
        raise InputError(f"A plot of {args.input} takes no --{foreign[0]}. Leave it out.")
    if args.new is not None:
        options["new"] = _stored(args.new, args)
    if args.level is not None and "level" in ds.coords:
        typed = {str(level): level for level in ds["level"].values.ravel().tolist()}
        options["level"] = typed.get(args.level, args.level)
    with step(args, f"Drawing {size(ds)}"):
        save_plot(lambda: getattr(ds.tmi.plot, kind)(**options), args.output)
    note(args, f"Wrote {args.output}")


def _report(args: Namespace) -> None:
    outputs.check_apart(args, "output")
    outputs.try_writing(args.output)
    options = given(
        args, "color", "menu", "groups", "label", "title", "overwrite", "storage_options"
    )
    model = read_model(args.model, args.storage_options)
    with scheduler(args), step(args, f"Describing {size(model)}"):
        model.tmi.report(args.output, progress=bars(args), **options)
    note(args, f"Wrote {args.output}")


def add_commands(command: Command) -> None:
    export = command(
        _export,
        "write results as flat files, for a spreadsheet or R",
        "STORE [STORE ...] -o FOLDER",
        "model.zarr embedding.zarr changes.zarr -o tables",
    )
    add = export.add_argument
    add("stores", nargs="+", metavar="STORE", help="a model, an embedding, a test or a table")
    add("-o", "--output", required=True, metavar="FOLDER", help="a folder, or a URL")
    add("--format", choices=("tsv", "csv", "parquet"), help="(default: tsv)")
    add("--overwrite", action="store_true", help="replace files of the same names")
    add_storage_options(add)
    add_running(export, cluster=False, bars=True)

    plot = command(
        _plot,
        "draw an embedding, a model's λ, or the volcano of `tmi differential`",
        "STORE -o FILE",
        "embedding.zarr --color diet --marker sex --ellipses -o figure.pdf",
    )
    add = plot.add_argument
    add("input", metavar="STORE", help="what `tmi embed`, `tmi fit` or `tmi differential` wrote")
    add("-o", "--output", required=True, metavar="FILE", help="a .pdf, .svg, .png or .html file")
    add("--overwrite", action="store_true", help="replace the file")
    add("--color", metavar="NAME", help="a metadata column")
    add("--marker", metavar="NAME", help="a column of up to 8 categories, which get shapes")
    add("--ellipses", action="store_const", const=True, help="draw one around each colour")
    add("--modes", type=int, nargs="+", metavar="N", help="two or three (default: 0 1)")
    add("--trajectory", metavar="NAME", help="join the points that share a value of this column")
    add("--new", metavar="STORE", help="more points on the same axes, as from `tmi transform`")
    add("--level", metavar="VALUE", help="of a volcano, the value to draw (default: each)")
    add("--label", metavar="NAME", help="of a volcano, a state coord that names the states")
    add_storage_options(add)
    add_running(plot, cluster=False)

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
    add("--menu", nargs="*", metavar="NAME", help="the other columns to offer (default: up to 24)")
    add("--groups", metavar="NAME", help="a column, such as the subject, of repeated measures")
    add("--label", metavar="NAME", help="a state coord, such as genus, that names the states")
    add("--title", metavar="TEXT", help="the page's heading")
    add_storage_options(add)
    add_running(report, bars=True)
