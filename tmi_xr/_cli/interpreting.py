"""`topics` and `nearest`."""

from argparse import Namespace
from typing import Any

import xarray as xr

import tmi_xr
from tmi_xr._cli import outputs
from tmi_xr._cli.cluster import scheduler
from tmi_xr._cli.console import plain, step
from tmi_xr._cli.describe import size
from tmi_xr._cli.flags import Command, add_output, add_running, bars, given, positive
from tmi_xr._cli.reading import add_storage_options, read_model

_EMPHASIS = 10  # or the ridge would hold a query of a few words near the mean


def _topics(args: Namespace) -> None:
    _check_output(args, args.data)
    model, options = read_model(args.model, args.storage_options), given(args, "n_states", "rng")
    with scheduler(args), step(args, f"Finding topics in {size(model)}"):
        data = None if args.data is None else _read(args.data, args)
        found = model.tmi.topics(args.n_topics, data=data, progress=bars(args), **options)
    columns: dict[str, Any] = {
        "topic": found["topic"].values,
        "prevalence": [f"{share:.1%}" for share in found["prevalence"].values],
    }
    if "coherence" in found.data_vars:
        columns["coherence"] = [f"{value:.3f}" for value in found["coherence"].values]
    columns["states"] = [", ".join(map(str, labels)) for labels in found["state"].values]
    _deliver(found, columns, args)


def _nearest(args: Namespace) -> None:
    _check_output(args, args.query)
    model = read_model(args.model, args.storage_options)
    with scheduler(args), step(args, f"Searching {size(model)}"):
        found = model.tmi.nearest(_query(args, model), progress=bars(args), **given(args, "n"))
    table = found.reset_coords(drop=True).to_dataframe(found["neighbor"].dims).reset_index()
    table["divergence"] = table["divergence"].map("{:.4g}".format)
    _deliver(found, table.to_dict("list"), args)


def _query(args: Namespace, model: xr.Dataset) -> Any:
    if args.text is not None:
        return _EMPHASIS * tmi_xr.from_texts({text: text for text in args.text}, progress=False)
    if args.query is not None:
        return _read(args.query, args)
    labels = model[model["intensive"].dims[0]].to_index()
    typed = dict(zip(labels.astype(str), labels, strict=True))
    return [typed.get(label, label) for label in args.label]


def _read(path: str, args: Namespace) -> xr.Dataset:
    return tmi_xr.read(path, storage_options=args.storage_options)


def _check_output(args: Namespace, other_input: str | None) -> None:
    outputs.check_store(Namespace(**vars(args), input=other_input))


def _deliver(result: xr.Dataset, columns: dict[Any, Any], args: Namespace) -> None:
    """Save the result if that was asked for, and print its columns, lined up."""
    if args.output is not None:
        outputs.save(result, args)
    cells = [[plain(cell) for cell in (name, *column)] for name, column in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    for row in zip(*cells, strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def add_commands(command: Command) -> None:
    topics = command(
        _topics,
        "list a model's topics, or community types",
        "MODEL -n N",
        "model.zarr -n 20 --data corpus.zarr -o topics.zarr",
    )
    add = topics.add_argument
    add("-n", "--n-topics", type=positive, required=True, metavar="N", help="how many topics")
    add("--n-states", type=positive, metavar="N", help="how many to list for each (default: 10)")
    add("--data", metavar="TABLE", help="a store, or a file that needs no flags, for coherence")
    add("--rng", type=int, metavar="SEED", help="seeds the search (default: 0)")

    nearest = command(
        _nearest,
        "list a model's samples that are nearest to others",
        "MODEL (--label NAME | --text WORDS | --query TABLE)",
        "model.zarr --text 'orbit of the moon' -n 5",
    )
    add = nearest.add_mutually_exclusive_group(required=True).add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--label", **several, metavar="NAME", help="samples of the model")
    add("--text", **several, metavar="WORDS", help="texts in quotes; each word counts ten times")
    add("--query", metavar="TABLE", help="a store of a table or a model, or a file without flags")
    nearest.add_argument("-n", type=positive, metavar="N", help="how many for each (default: 10)")

    for each in topics, nearest:
        each.add_argument("model", metavar="MODEL", help="a store that `tmi fit` wrote")
        add_output(each, "also save the result", required=False)
        add_storage_options(each.add_argument)
        add_running(each, bars=True)
