"""How every command reads its input, and `info` and `ingest`."""

import os
from argparse import ArgumentParser, Namespace

import xarray as xr

import tmi_xr
from tmi_xr import InputError
from tmi_xr._cli import outputs
from tmi_xr._cli.console import note, show, step
from tmi_xr._cli.describe import describe, size, table_names
from tmi_xr._cli.flags import Command, add_output, add_running, bars, given

_READ = ("format", "samples", "metadata", "taxonomy", "vocabulary", "layer", "level")
_FILTER = ("min_depth", "min_count", "min_prevalence")


def add_input(parser: ArgumentParser, what: str = "a table: any file, store or URL") -> None:
    parser.add_argument("input", metavar="INPUT", help=what)
    add = parser.add_argument_group("reading").add_argument
    add(
        "--format",
        help="biom, biom_tsv, qza, mothur, metaphlan, csv, tsv, uci, ldac, mtx, 10x, h5ad or zarr "
        "(default: the content decides)",
    )
    add(
        "--samples",
        choices=("rows", "columns"),
        help="where the samples are; needed for CSV, TSV and Matrix Market",
    )
    add("--metadata", metavar="FILE", help="columns about the samples, joined by label")
    add("--taxonomy", metavar="FILE", help="lineages of the states, joined by label")
    add("--vocabulary", metavar="FILE", help="the words of a corpus, one a line")
    add("--layer", metavar="NAME", help="the layer of an .h5ad file to read in place of X")
    add("--level", metavar="NAME", help="the rank of a MetaPhlAn table, or a mothur label")


def add_filters(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("filtering").add_argument
    add("--min-depth", type=float, metavar="N", help="drop samples with a smaller total")
    add("--min-count", type=float, metavar="N", help="drop states with a smaller total")
    add(
        "--min-prevalence",
        type=float,
        metavar="N",
        help="drop states found in fewer samples; below 1, a share of the samples",
    )


def read_input(args: Namespace) -> xr.Dataset:
    ds = tmi_xr.read(args.input, **given(args, *_READ))
    if limits := given(args, *_FILTER):
        ds = ds.tmi.filter(**limits)
    return ds


def read_table(args: Namespace) -> xr.Dataset:
    ds = read_input(args)
    if not table_names(ds) and (kind := describe(ds)["kind"]) != "other":
        raise InputError(f"{args.input} holds no table, only its {kind}. Pass the counts as INPUT.")
    return ds


def read_model(path: str) -> xr.Dataset:
    if os.path.isfile(path) or "extensive" not in (model := tmi_xr.read(path)):
        raise InputError(f"{path} is not a model. Make one with `tmi fit {path} -k K -o STORE`.")
    return model


def _info(args: Namespace) -> None:
    show(describe(read_input(args)))


def _ingest(args: Namespace) -> None:
    outputs.check_store(args)
    options = given(args, *_READ, "overwrite")
    with step(args, f"Reading {args.input}"):
        ds = tmi_xr.ingest(args.input, args.output, progress=bars(args), **options)
    note(args, f"Wrote {args.output}: {size(ds)}")


def add_commands(command: Command) -> None:
    info = command(_info, "describe a table, a model or an embedding", "INPUT", "table.biom")
    add_input(info, "any file, store or URL")
    add_filters(info)

    ingest = command(
        _ingest,
        "stream a file of any size into a sparse store",
        "INPUT -o STORE",
        "docword.txt.gz --vocabulary vocab.txt -o corpus.zarr",
    )
    add_output(ingest, "the store to write")
    add_input(ingest)
    add_running(ingest, cluster=False, bars=True)
