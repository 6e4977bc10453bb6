"""`embed`."""

import os
from argparse import Namespace

from tmi_xr import InputError
from tmi_xr._cli import outputs
from tmi_xr._cli.cluster import scheduler
from tmi_xr._cli.console import note, show, step
from tmi_xr._cli.describe import describe, size
from tmi_xr._cli.flags import Command, add_output, add_running, given, positive
from tmi_xr._cli.reading import add_filters, add_input, read_input
from tmi_xr._embed.ordination import check_labels

_DIMS = ("sample", "state")
_EMBED = {
    "inpca": ("n_modes", *_DIMS, "independent", "log", "pseudocount", "replicas", "landmarks"),
    "iskl": ("n_modes", *_DIMS, "independent", "log", "pseudocount"),
    "pca": ("n_modes", *_DIMS),
}


def _embed(args: Namespace) -> None:
    if args.output is None and args.ordination is None:
        raise InputError("Say where the embedding goes, with -o STORE or --ordination FILE.")
    options = given(args, *_EMBED["inpca"])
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
        ds = read_input(args)
        if args.ordination is not None:
            for dim in {*(args.sample or ("sample", "step"))} & {*ds.coords}:
                check_labels(ds[dim].values.ravel(), dim)
        with step(args, f"Embedding {size(ds) or args.input}"):
            embedding = getattr(ds.tmi, args.method)(**options)
    if args.output is not None:
        outputs.save(embedding, args)
    if args.ordination is not None:
        embedding.tmi.to_ordination(args.ordination)
        note(args, f"Wrote {args.ordination}")
    show(describe(embedding))


def add_commands(command: Command) -> None:
    embed = command(
        _embed,
        "embed a model or a table by InPCA, isKL or PCA",
        "INPUT -o STORE",
        "model.zarr -n 5 -o embedding.zarr --ordination pcoa.txt",
    )
    add_output(embed, "where the embedding goes", required=False)
    add = embed.add_argument
    add("--ordination", metavar="FILE", help="write the file that Emperor and scikit-bio read")
    add("--method", choices=("inpca", "iskl", "pca"), default="inpca", help="(default: inpca)")
    add("-n", "--n-modes", type=positive, metavar="N", help="(default: 3; for iskl, all)")
    add("--pseudocount", type=float, metavar="X", help="added to every cell of a table")
    add("--replicas", type=float, metavar="X", help="0 is InPCA, and 1 is Hellinger (default: 0)")
    add("--landmarks", type=positive, metavar="N", help="approximate InPCA from N samples")
    add = embed.add_argument_group("a store of predictions").add_argument
    add("--sample", nargs="+", action="extend", metavar="DIM", help="dims that tell samples apart")
    add("--state", metavar="DIM", help="the dim along which a distribution lies")
    add("--independent", metavar="DIM", help="a dim along which a sample has several")
    add("--log", action="store_const", const=True, help="the values are logits")
    add_input(embed, "a model's store, or a table")
    add_filters(embed)
    add_running(embed)
