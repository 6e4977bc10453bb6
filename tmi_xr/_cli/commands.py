"""What each command does, through the package's public calls."""

import os
from argparse import Namespace
from typing import Any

import xarray as xr

import tmi_xr
from tmi_xr import InputError
from tmi_xr._cli import outputs
from tmi_xr._cli.cluster import scheduler
from tmi_xr._cli.console import note, show, step
from tmi_xr._cli.describe import describe, size, table_names

_READ = ("format", "samples", "metadata", "taxonomy", "vocabulary", "layer", "level")
_FILTER = ("min_depth", "min_count", "min_prevalence")
_FIT = ("family", "weights", "ridge", "pseudocount", "baseline", "covariates", "smoothness")
_SOLVER = ("method", "tol", "max_iter", "rng", "checkpoint")
_EMBED = {
    "inpca": ("n_modes", "pseudocount", "replicas", "landmarks"),
    "iskl": ("n_modes", "pseudocount"),
    "pca": ("n_modes",),
}


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    """Return the flags that were typed, so that the library's defaults stay the only ones."""
    return {name: vars(args)[name] for name in names if vars(args).get(name) is not None}


def _bars(args: Namespace) -> bool | None:
    return False if args.quiet else args.progress


def _read(args: Namespace) -> xr.Dataset:
    ds = tmi_xr.read(args.input, **_given(args, *_READ))
    if limits := _given(args, *_FILTER):
        ds = ds.tmi.filter(**limits)
    return ds


def _read_table(args: Namespace) -> xr.Dataset:
    ds = _read(args)
    if not table_names(ds) and (kind := describe(ds)["kind"]) != "other":
        raise InputError(f"{args.input} holds no table, only its {kind}. Pass the counts as INPUT.")
    return ds


def _read_model(path: str) -> xr.Dataset:
    if os.path.isfile(path) or "extensive" not in (model := tmi_xr.read(path)):
        raise InputError(f"{path} is not a model. Make one with `tmi fit {path} -k K -o STORE`.")
    return model


def _fit_options(args: Namespace, ds: xr.Dataset) -> dict[str, Any]:
    options = _given(args, *_FIT, *_SOLVER) | {"progress": _bars(args)}
    if args.init is not None:
        options["init"] = _read_model(args.init).load()
    if graph := _given(args, "tree", "graph_coords", "neighbors", "epsilon"):
        if not args.smoothness:
            raise InputError("A graph on the states needs --smoothness to have any effect.")
        options["graph"] = tmi_xr.state_graph(ds, coords=graph.pop("graph_coords", None), **graph)
    elif args.smoothness:
        raise InputError("--smoothness needs a graph on the states: add --tree or --graph-coords.")
    return options


def fit(args: Namespace) -> None:
    outputs.check_store(args, "checkpoint")
    with scheduler(args):
        ds = _read_table(args)
        with step(args, f"Fitting {size(ds)}"):
            model = ds.tmi.fit(args.n_components, **_fit_options(args, ds))
    outputs.save(model, args)
    show(describe(model))


def select(args: Namespace) -> None:
    outputs.check_store(args, "checkpoint")
    sizes = [k for group in args.n_components for k in group]
    with scheduler(args):
        ds = _read_table(args)
        options = _fit_options(args, ds) | _given(args, "fraction")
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
        more = " It is the largest tried, so try larger ones." * (best == max(sizes))
        note(args, f"The best K is {best}.{more} The mean profile's perplexity is {null:.6g}.")


def transform(args: Namespace) -> None:
    outputs.check_store(args)
    model = _read_model(args.model)
    with scheduler(args):
        ds = _read_table(args)
        with step(args, f"Placing {size(ds)}"):
            placed = model.tmi.transform(ds, **_given(args, "weights")).load()
    outputs.save(placed, args)
    show(describe(placed))


def update(args: Namespace) -> None:
    outputs.check_store(args)
    model = _read_model(args.model)
    with scheduler(args):
        ds = _read_table(args)
        with step(args, f"Adding {size(ds)}"):
            model = model.tmi.update(ds, **_given(args, "weights", *_SOLVER), progress=_bars(args))
    outputs.save(model, args)
    show(describe(model))


def embed(args: Namespace) -> None:
    if args.output is None and args.ordination is None:
        raise InputError("Say where the embedding goes, with -o STORE or --ordination FILE.")
    options = _given(args, *_EMBED["inpca"])
    if foreign := [name for name in options if name not in _EMBED[args.method]]:
        raise InputError(f"--method {args.method} takes no --{foreign[0]}. Leave it out.")
    outputs.check_store(args, "ordination")
    if args.ordination is not None:
        folder = os.path.dirname(os.path.abspath(args.ordination))
        if os.path.isdir(args.ordination) or not os.path.isdir(folder):
            raise InputError(f"--ordination must be a file in a folder that exists, not {folder}.")
        if os.path.lexists(args.ordination) and not args.overwrite:
            raise InputError(f"{args.ordination} exists. Choose another path, or add --overwrite.")
    with scheduler(args):
        ds = _read(args)
        with step(args, f"Embedding {size(ds)}"):
            embedding = getattr(ds.tmi, args.method)(**options)
    if args.output is not None:
        outputs.save(embedding, args)
    if args.ordination is not None:
        embedding.tmi.to_ordination(args.ordination)
        note(args, f"Wrote {args.ordination}")
    show(describe(embedding))


def ingest(args: Namespace) -> None:
    outputs.check_store(args)
    options = _given(args, *_READ, "overwrite")
    with step(args, f"Reading {args.input}"):
        ds = tmi_xr.ingest(args.input, args.output, progress=_bars(args), **options)
    note(args, f"Wrote {args.output}: {size(ds)}")


def info(args: Namespace) -> None:
    show(describe(_read(args)))


def report(args: Namespace) -> None:
    outputs.check_apart(args, "output")
    outputs.try_writing(args.output)
    options = _given(args, "color", "label", "title", "overwrite")
    model = _read_model(args.model)
    with scheduler(args), step(args, f"Describing {size(model)}"):
        model.tmi.report(args.output, **options)
    note(args, f"Wrote {args.output}")
