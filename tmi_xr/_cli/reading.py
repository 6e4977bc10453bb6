"""How every command reads its input, and `info` and `ingest`."""

import json
import os
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import xarray as xr

import tmi_xr
from tmi_xr import InputError
from tmi_xr._cli import outputs
from tmi_xr._cli.console import note, show, step
from tmi_xr._cli.describe import describe, size, table_names
from tmi_xr._cli.flags import Command, add_output, add_running, bars, given
from tmi_xr._read.formats.dialect import ROLES
from tmi_xr._read.formats.registry import NAMES
from tmi_xr._read.formats.rnaseq import STRANDS

_READ = (
    *("format", "samples", "metadata", "taxonomy", "vocabulary", "layer", "level", "columns"),
    *("sheet", "encoding", "delimiter", "decimal", "header", "min_df", "stop_words"),
    *("strand", "text", "storage_options"),
)
_FILTER = ("min_depth", "min_count", "min_prevalence")


class _Inputs(Action):
    """Keeps every path as `args.inputs`. `args.input` is the first, which stands for them."""

    def __call__(self, parser: Any, args: Namespace, paths: Any, flag: Any = None) -> None:
        args.input, args.inputs = paths[0], paths


class _PerFile(Action):
    """Takes VALUE, or FILE=VALUE for one of the table, the metadata and the taxonomy."""

    def __call__(self, parser: Any, args: Namespace, text: Any, flag: Any = None) -> None:
        role, equals, value = text.partition("=")
        if not equals or role not in ROLES:
            role, value = None, text
        new: Any = _VALUES.get(self.dest, str)(value)
        old = getattr(args, self.dest)
        if role or isinstance(old, dict):
            old = old if isinstance(old, dict) else {} if old is None else {"table": old}
            new = old | {role or "table": new}
        setattr(args, self.dest, new)


def _line(text: str) -> int | str:
    return int(text) if text.isdecimal() else text.lower() not in ("none", "false") and text


def _character(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


_VALUES: dict[str, Callable[[str], Any]] = {"header": _line, "delimiter": _character}


def _count_or_share(text: str) -> int | float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a count or a share, not {text!r}") from None


def _json_object(text: str) -> dict[str, Any]:
    """argparse would quote a bad value, which may hold credentials."""
    with suppress(ValueError):
        if isinstance(options := json.loads(text), dict):
            return options
    raise ArgumentTypeError("""expected a JSON object, such as '{"anon": true}'""")


def add_input(
    parser: ArgumentParser, what: str = "a table: any file, folder, store or URL"
) -> None:
    what += "; several files are joined by state"
    parser.add_argument("input", metavar="INPUT", nargs="+", action=_Inputs, help=what)
    add = parser.add_argument_group("reading").add_argument
    add("--format", help=f"{', '.join(NAMES)} (default: the content decides)")
    add(
        "--samples",
        choices=("rows", "columns"),
        help="where the samples are; needed for CSV, TSV, Excel, Parquet and Matrix Market",
    )
    add("--columns", nargs=3, metavar=("SAMPLE", "STATE", "VALUE"), help="read a long table")
    add("--metadata", metavar="FILE", help="columns about the samples, joined by label")
    add("--taxonomy", metavar="FILE", help="lineages of the states, joined by label")
    add("--vocabulary", metavar="FILE", help="the words of a corpus, one a line")
    add("--layer", metavar="NAME", help="the layer of an .h5ad file to read in place of X")
    add(
        "--level",
        metavar="NAME",
        help="a rank of Kraken or MetaPhlAn, 'stratified' for HUMAnN, or a mothur label",
    )
    add("--strand", choices=STRANDS, help="which of STAR's three counts to read")
    add("--text", metavar="COLUMN", help="count the words of the documents in this column")
    add(
        "--min-df",
        type=_count_or_share,
        metavar="N",
        help="of texts, drop words that are in fewer; below 1, a share of the texts",
    )
    add("--stop-words", metavar="FILE", help="of texts, the words to drop: 'english', or a file")
    add_storage_options(add)
    add = parser.add_argument_group(
        "how a file is written", "For one file alone, put its kind first: --header metadata=2"
    ).add_argument
    for flag, value, meaning in (
        ("--sheet", "NAME", "the sheet of a workbook"),
        ("--encoding", "NAME", "such as cp1252 or utf-16 (default: UTF-8)"),
        ("--delimiter", "CHARACTER", "what stands between cells; also 'tab' or 'space'"),
        ("--decimal", "MARK", "'.' or ','; the other may then set off thousands"),
        ("--header", "LINE", "the number of the header's line, from 1, or 'none'"),
    ):
        add(flag, action=_PerFile, metavar=value, help=meaning)


def add_storage_options(add: Callable[..., Any]) -> None:
    add(
        "--storage-options",
        type=_json_object,
        metavar="JSON",
        help="what fsspec needs to reach the URLs that are read and written",
    )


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


def _paths(args: Namespace) -> Any:
    return args.inputs if len(args.inputs) > 1 else args.input


def read_input(args: Namespace) -> xr.Dataset:
    ds = tmi_xr.read(_paths(args), **given(args, *_READ))
    if limits := given(args, *_FILTER):
        ds = ds.tmi.filter(**limits)
    return ds


def read_table(args: Namespace) -> xr.Dataset:
    ds = read_input(args)
    if not table_names(ds) and (kind := describe(ds)["kind"]) != "other":
        raise InputError(f"{args.input} holds no table, only its {kind}. Pass the counts as INPUT.")
    return ds


def read_model(path: str, storage_options: dict[str, Any] | None) -> xr.Dataset:
    model = None if os.path.isfile(path) else tmi_xr.read(path, storage_options=storage_options)
    if model is None or "extensive" not in model:
        raise InputError(f"{path} is not a model. Make one with `tmi fit {path} -k K -o STORE`.")
    return model


def _info(args: Namespace) -> None:
    show(describe(read_input(args)))


def _ingest(args: Namespace) -> None:
    outputs.check_store(args)
    options = given(args, *_READ, "overwrite")
    more = f" and {len(args.inputs) - 1:,} more" if len(args.inputs) > 1 else ""
    with step(args, f"Reading {args.input}{more}"):
        ds = tmi_xr.ingest(_paths(args), args.output, progress=bars(args), **options)
    note(args, f"Wrote {args.output}: {size(ds)}")


def add_commands(command: Command) -> None:
    info = command(_info, "describe a table, a model or an embedding", "INPUT", "table.biom")
    add_input(info, "any file, folder, store or URL")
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
