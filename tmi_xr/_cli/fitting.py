"""`select`, `fit`, `transform` and `update`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

import xarray as xr

import tmi_xr
from tmi_xr import InputError
from tmi_xr._cli import outputs
from tmi_xr._cli.cluster import scheduler
from tmi_xr._cli.console import note, show, step
from tmi_xr._cli.describe import describe, size
from tmi_xr._cli.flags import Command, add_output, add_running, bars, given, positive
from tmi_xr._cli.reading import add_filters, add_input, read_model, read_table
from tmi_xr._model import FAMILIES

_MOST_COMPONENTS = 1000
_FIT = ("family", "weights", "ridge", "pseudocount", "baseline", "covariates", "smoothness")
_SOLVER = ("method", "tol", "max_iter", "rng", "checkpoint")


def _sizes(text: str) -> list[int]:
    sizes: list[int] = []
    for part in text.split(","):
        ends = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
        if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= _MOST_COMPONENTS:
            raise ArgumentTypeError(
                f"expected values from 1 to {_MOST_COMPONENTS}, as in 2 5 10 or 1-8, not {text!r}"
            )
        sizes += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return sizes


def _number_or_auto(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a number or auto, not {text!r}") from None


def _fitting(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--family",
        choices=tuple(FAMILIES),
        help="gibbs fits each sample's proportions, and poisson its values (default: gibbs)",
    )
    add("--weights", metavar="RULE", help="total, equal or a metadata column (default: total)")
    add(
        "--ridge", type=_number_or_auto, metavar="X", help="penalty on both factors (default: auto)"
    )
    add("--pseudocount", type=float, metavar="X", help="added to every cell (default: 0)")
    add(
        "--dispersion",
        type=_number_or_auto,
        metavar="X",
        help="φ of overdispersed counts, or auto (default: 0)",
    )
    add("--baseline", action="store_true", help="fit the mean profile apart from the components")
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    add("--covariates", **names, help="metadata columns, such as a batch, to keep out of the fit")
    add("--smoothness", type=float, metavar="X", help="pulls neighbouring states together")
    add("--tree", metavar="FILE", help="a Newick tree that says which states are neighbours")
    add("--graph-coords", **names, help="or numeric state coords that say so")
    add("--neighbors", type=positive, metavar="N", help="of each state (default: 8)")
    add("--epsilon", type=float, metavar="X", help="squared distance over which neighbours fade")
    add = _solver(parser)
    add("--init", metavar="STORE", help="a model to continue from; it may have fewer components")
    add("--checkpoint", metavar="PATH", help="save progress here; the same command resumes")


def _solver(parser: ArgumentParser) -> Any:
    add = parser.add_argument_group("the solver").add_argument
    add(
        "--method",
        choices=("auto", "exact", "sampled"),
        help="sampled follows the non-zeros of a wide table (default: auto)",
    )
    add("--tol", type=float, metavar="X", help="stop at this relative fall of the objective a pass")
    add("--max-iter", type=positive, metavar="N", help="the most passes (default: 1000)")
    add("--rng", type=int, metavar="SEED", help="seeds all that is random (default: 0)")
    return add


def _missing(args: Namespace) -> Any:
    """A mask is read as the input is. Its cells above 0 are missing."""
    if args.missing in (None, "nan"):
        return args.missing
    return tmi_xr.read(args.missing, **given(args, "samples", "storage_options"))["observed"] > 0


def _fit_options(args: Namespace, ds: xr.Dataset) -> dict[str, Any]:
    options = given(args, *_FIT, "dispersion", *_SOLVER, "storage_options")
    options |= {"progress": bars(args), "missing": _missing(args)}
    if args.init is not None:
        options["init"] = read_model(args.init, args.storage_options).load()
    if graph := given(args, "tree", "graph_coords", "neighbors", "epsilon"):
        if not args.smoothness:
            raise InputError("A graph on the states needs --smoothness to have any effect.")
        options["graph"] = tmi_xr.state_graph(ds, coords=graph.pop("graph_coords", None), **graph)
    elif args.smoothness:
        raise InputError("--smoothness needs a graph on the states: add --tree or --graph-coords.")
    return options


def _fit(args: Namespace) -> None:
    outputs.check_store(args, "checkpoint")
    with scheduler(args):
        ds = read_table(args)
        with step(args, f"Fitting {size(ds)}"):
            model = ds.tmi.fit(args.n_components, **_fit_options(args, ds))
    outputs.save(model, args)
    show(describe(model))


def _select(args: Namespace) -> None:
    outputs.check_store(args, "checkpoint")
    sizes = [k for group in args.n_components for k in group]
    with scheduler(args):
        ds = read_table(args)
        options = _fit_options(args, ds) | given(args, "fraction", "holdout", "groups")
        with step(args, f"Splitting and fitting {size(ds)}"):
            result = ds.tmi.select(sizes, **options)
    try:
        table = result.drop_vars("null_perplexity").to_dataframe()
        print(table.to_csv(sep="\t", float_format="%.6g", lineterminator="\n"), end="", flush=True)
    finally:
        if args.output is not None:
            outputs.save(result, args)
    best, null = result.attrs["best_n_components"], float(result["null_perplexity"])
    if not best:
        note(args, f"No K predicts better than the mean profile, whose perplexity is {null:.6g}.")
    else:
        note(args, f"The best K is {best}. The mean profile's perplexity is {null:.6g}.")


def _transform(args: Namespace) -> None:
    outputs.check_store(args)
    model = read_model(args.model, args.storage_options)
    with scheduler(args):
        ds = read_table(args)
        with step(args, f"Placing {size(ds)}"):
            placed = model.tmi.transform(
                ds, missing=_missing(args), **given(args, "weights")
            ).load()
    outputs.save(placed, args)
    show(describe(placed))


def _update(args: Namespace) -> None:
    outputs.check_store(args)
    model = read_model(args.model, args.storage_options)
    with scheduler(args):
        ds = read_table(args)
        with step(args, f"Adding {size(ds)}"):
            model = model.tmi.update(ds, **given(args, "weights", *_SOLVER), progress=bars(args))
    outputs.save(model, args)
    show(describe(model))


def add_commands(command: Command) -> None:
    select = command(
        _select,
        "print the held-out perplexity of several K",
        "INPUT -k K [K ...]",
        "table.biom -k 1-5 10 20",
    )
    sizes: dict[str, Any] = {"required": True, "metavar": "K"}
    select.add_argument(
        "-k", "--n-components", type=_sizes, nargs="+", **sizes, help="values or ranges to try"
    )
    select.add_argument(
        "--fraction", type=float, metavar="P", help="share to train on (default: 0.8)"
    )
    select.add_argument(
        "--holdout",
        choices=("counts", "cells"),
        help="cells suit overdispersed counts, and proportions (default: counts)",
    )
    select.add_argument(
        "--groups",
        metavar="NAME",
        help="a metadata column, such as the subject, some of whose values are held out",
    )
    add_output(select, "also save the result", required=False)

    fit = command(
        _fit,
        "fit a model to a table",
        "INPUT -k K -o STORE",
        "table.biom --metadata samples.tsv --covariates batch -k 10 -o model.zarr",
    )
    fit.add_argument("-k", "--n-components", type=positive, **sizes, help="how many components")
    add_output(fit, "where the model goes")
    for each in (select, fit):
        add_input(each)
        add_filters(each)
        _fitting(each)
        add_running(each, bars=True)

    transform = command(
        _transform,
        "place new samples on a model",
        "MODEL INPUT -o STORE",
        "model.zarr new.biom -o placed.zarr",
    )
    update = command(
        _update,
        "add new samples and states to a model, without its data",
        "MODEL INPUT -o STORE",
        "model.zarr new.biom -o larger.zarr",
    )
    for each, what in (transform, "the model of the new samples"), (update, "the larger model"):
        each.add_argument("model", metavar="MODEL", help="a store that `tmi fit` wrote")
        add_output(each, f"where {what} goes")
        each.add_argument("--weights", metavar="RULE", help="as for fit (default: the fit's)")
        add_input(each)
        add_running(each, bars=each is update)
    for each in (select, fit, transform):
        each.add_argument(
            "--missing",
            metavar="FILE",
            help="a table that is 1 where a cell is missing, or nan for the cells that are NaN",
        )
    add_filters(update)
    _solver(update)
