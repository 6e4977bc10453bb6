"""`permanova` and `differential`."""

from argparse import ArgumentParser, Namespace
from typing import Any

import xarray as xr

from tmi_xr._cli import outputs
from tmi_xr._cli.cluster import scheduler
from tmi_xr._cli.console import plain, show, step
from tmi_xr._cli.describe import describe, size
from tmi_xr._cli.flags import Command, add_output, add_running, bars, given
from tmi_xr._cli.reading import add_filters, add_input, read_input, read_table
from tmi_xr._schema.names import RANKS

_LISTED = 20


def _permanova(args: Namespace) -> None:
    _test(args, read_input, "permanova", "permutations", "rng")


def _differential(args: Namespace) -> None:
    result = _test(args, read_table, "differential", "reference")
    table = result.drop_vars([n for n, v in result.coords.items() if not v.ndim]).to_dataframe()
    table = table[table["q_value"] < 0.05].nsmallest(_LISTED, "p_value").reset_index()
    if len(table):
        columns = [n for n in ("state", "level", "log_fold_change", "q_value") if n in table]
        if ranks := [rank for rank in RANKS[:-2] if rank in table]:
            table["taxon"] = table[ranks].where(table[ranks] != "").ffill(axis=1)[ranks[-1]]
            columns.append("taxon")
        texts = {name: plain for name in columns if table[name].dtype.kind != "f"}
        print()
        print(table[columns].to_string(index=False, formatters=texts, float_format="{:.3g}".format))


def _test(args: Namespace, read: Any, name: str, *own: str) -> xr.Dataset:
    outputs.check_store(args)
    options = given(args, "covariates", "groups", *own)
    with scheduler(args):
        ds = read(args)
        by = args.by
        if args.categories and by in ds.variables:
            by = ds[by].astype(str).where(ds[by].notnull())
        with step(args, f"Testing {size(ds)}"):
            result = getattr(ds.tmi, name)(by, progress=bars(args), **options)
    if args.output is not None:
        outputs.save(result, args)
    show(describe(result))
    return result


def _add_design(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--by", required=True, metavar="NAME", help="the metadata column to test")
    add("--categories", action="store_true", help="its numbers name classes, and are no trend")
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    add("--covariates", **names, help="columns whose effects are removed first")
    add("--groups", metavar="NAME", help="a column, such as the subject, of repeated measures")
    add_output(parser, "also save the result, for `tmi export`", required=False)


def add_commands(command: Command) -> None:
    permanova = command(
        _permanova,
        "test whether the samples of a model or an embedding differ by group",
        "INPUT --by NAME",
        "model.zarr --by diet --covariates age --groups subject",
    )
    _add_design(permanova)
    permanova.add_argument("--permutations", type=int, metavar="N", help="(default: 999)")
    permanova.add_argument("--rng", type=int, metavar="SEED", help="(default: 0)")
    add_input(permanova, "the store of a model or an embedding")
    add_running(permanova, bars=True)

    differential = command(
        _differential,
        "test which states of a table differ by group",
        "INPUT --by NAME",
        "table.biom --metadata samples.tsv --by diet --groups subject -o changes.zarr",
    )
    _add_design(differential)
    differential.add_argument(
        "--reference",
        metavar="VALUE",
        help="what the others are compared with (default: the first)",
    )
    add_input(differential)
    add_filters(differential)
    add_running(differential, bars=True)
