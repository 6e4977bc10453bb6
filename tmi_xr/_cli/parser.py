"""The commands and their flags, which are permanent. A flag left out is None."""

import argparse
import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any, NoReturn

from tmi_xr import __version__
from tmi_xr._cli import commands
from tmi_xr._cli.console import plain
from tmi_xr._kernels.families import FAMILIES

_MOST_COMPONENTS = 1000
_EXAMPLES = """\
a study from start to finish:
  tmi info table.biom
  tmi select table.biom -k 2 5 10 20
  tmi fit table.biom --metadata samples.tsv -k 10 -o model.zarr
  tmi report model.zarr -o report.html

`tmi COMMAND --help` lists a command's flags."""


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation would stop working when a flag is added.
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=layout, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tmi: error: {plain(message)}. See `{self.prog} --help`.\n")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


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


def _ridge(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a number or auto, not {text!r}") from None


def _input(parser: ArgumentParser, what: str = "a table: any file, store or URL") -> None:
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


def _filters(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("filtering").add_argument
    add("--min-depth", type=float, metavar="N", help="drop samples with a smaller total")
    add("--min-count", type=float, metavar="N", help="drop states with a smaller total")
    add(
        "--min-prevalence",
        type=float,
        metavar="N",
        help="drop states found in fewer samples; below 1, a share of the samples",
    )


def _fitting(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--family",
        choices=tuple(FAMILIES),
        help="gibbs fits each sample's proportions, and poisson its values (default: gibbs)",
    )
    add("--weights", metavar="RULE", help="total, equal or a metadata column (default: total)")
    add("--ridge", type=_ridge, metavar="X", help="penalty on both factors (default: auto)")
    add("--pseudocount", type=float, metavar="X", help="added to every cell (default: 0)")
    add("--baseline", action="store_true", help="fit the mean profile apart from the components")
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    add("--covariates", **names, help="metadata columns, such as a batch, to keep out of the fit")
    add("--smoothness", type=float, metavar="X", help="pulls neighbouring states together")
    add("--tree", metavar="FILE", help="a Newick tree that says which states are neighbours")
    add("--graph-coords", **names, help="or numeric state coords that say so")
    add("--neighbors", type=_positive, metavar="N", help="of each state (default: 8)")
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
    add("--max-iter", type=_positive, metavar="N", help="the most passes (default: 1000)")
    add("--rng", type=int, metavar="SEED", help="seeds all that is random (default: 0)")
    return add


def _output(parser: ArgumentParser, what: str, kind: str = "STORE", required: bool = True) -> None:
    parser.add_argument("-o", "--output", metavar=kind, required=required, help=what)
    replaced = "a store that tmi wrote" if kind == "STORE" else "a file that is not a report, too"
    parser.add_argument("--overwrite", action="store_true", help=f"replace {replaced}")


def _running(parser: ArgumentParser, *, cluster: bool = True, bars: bool = False) -> None:
    group = parser.add_argument_group("running")
    if cluster:
        add = group.add_mutually_exclusive_group().add_argument
        add("--workers", type=_positive, metavar="N", help="use N processes (default: threads)")
        add("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    add = group.add_mutually_exclusive_group().add_argument
    add("-q", "--quiet", action="store_true", help="write only warnings and errors to stderr")
    if bars:
        add("--progress", action="store_const", const=True, help="show bars outside a terminal too")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="tmi",
        description="Fit tables of counts by Thermodynamic Manifold Inference, and embed them.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"tmi {__version__}")
    every = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, usage: str, example: str) -> ArgumentParser:
        own = every.add_parser(
            name,
            help=summary,
            usage=f"tmi {name} {usage} [flags]",
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  tmi {name} {example}",
        )
        own.set_defaults(run=getattr(commands, name))
        return own

    info = command("info", "describe a table, a model or an embedding", "INPUT", "table.biom")
    _input(info, "any file, store or URL")
    _filters(info)

    ingest = command(
        "ingest",
        "stream a file of any size into a sparse store",
        "INPUT -o STORE",
        "docword.txt.gz --vocabulary vocab.txt -o corpus.zarr",
    )
    _output(ingest, "the store to write")
    _input(ingest)
    _running(ingest, cluster=False, bars=True)

    select = command(
        "select",
        "print the held-out perplexity of several K",
        "INPUT -k K [K ...]",
        "table.biom -k 1-5 10 20",
    )
    sizes: dict[str, Any] = {"required": True, "metavar": "K"}
    select.add_argument(
        "-k", "--n-components", type=_sizes, nargs="+", **sizes, help="values or ranges to try"
    )
    select.add_argument(
        "--fraction", type=float, metavar="P", help="share of counts to train on (default: 0.8)"
    )
    _output(select, "also save the result", required=False)

    fit = command(
        "fit",
        "fit a model to a table",
        "INPUT -k K -o STORE",
        "table.biom --metadata samples.tsv --covariates batch -k 10 -o model.zarr",
    )
    fit.add_argument("-k", "--n-components", type=_positive, **sizes, help="how many components")
    _output(fit, "where the model goes")
    for each in (select, fit):
        _input(each)
        _filters(each)
        _fitting(each)
        _running(each, bars=True)

    transform = command(
        "transform",
        "place new samples on a model",
        "MODEL INPUT -o STORE",
        "model.zarr new.biom -o placed.zarr",
    )
    update = command(
        "update",
        "add new samples and states to a model, without its data",
        "MODEL INPUT -o STORE",
        "model.zarr new.biom -o larger.zarr",
    )
    for each, what in (transform, "the model of the new samples"), (update, "the larger model"):
        each.add_argument("model", metavar="MODEL", help="a store that `tmi fit` wrote")
        _output(each, f"where {what} goes")
        each.add_argument("--weights", metavar="RULE", help="as for fit (default: the fit's)")
        _input(each)
        _running(each, bars=each is update)
    _filters(update)
    _solver(update)

    embed = command(
        "embed",
        "embed a model or a table by InPCA, isKL or PCA",
        "INPUT -o STORE",
        "model.zarr -n 5 -o embedding.zarr --ordination pcoa.txt",
    )
    _output(embed, "where the embedding goes", required=False)
    add = embed.add_argument
    add("--ordination", metavar="FILE", help="write the file that Emperor and scikit-bio read")
    add("--method", choices=("inpca", "iskl", "pca"), default="inpca", help="(default: inpca)")
    add("-n", "--n-modes", type=_positive, metavar="N", help="(default: 3; for iskl, all)")
    add("--pseudocount", type=float, metavar="X", help="added to every cell of a table")
    add("--replicas", type=float, metavar="X", help="0 is InPCA, and 1 is Hellinger (default: 0)")
    add("--landmarks", type=_positive, metavar="N", help="approximate InPCA from N samples")
    _input(embed, "a model's store, or a table")
    _filters(embed)
    _running(embed)

    report = command(
        "report",
        "write one offline HTML page about a model",
        "MODEL -o FILE",
        "model.zarr --color body_site -o report.html",
    )
    add = report.add_argument
    add("model", metavar="MODEL", help="a store that `tmi fit` or `tmi transform` wrote")
    _output(report, "the page to write; an earlier report is replaced", "FILE")
    add("--color", metavar="NAME", help="a metadata column (default: the most telling one)")
    add("--label", metavar="NAME", help="a state coord, such as genus, that names the states")
    add("--title", metavar="TEXT", help="the page's heading")
    _running(report)
    return parser
