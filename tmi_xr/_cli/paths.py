"""What a command reads and writes, and how its flags reach a Python call."""

import inspect
import os
import tempfile
from argparse import Namespace
from collections.abc import Callable
from typing import TypeVar

import xarray as xr

import tmi_xr
from _tmi_cli.flags import InputPath, OutputFile, OutputStore
from tmi_xr import InputError
from tmi_xr._cli.console import note
from tmi_xr._cli.describe import describe, table_names
from tmi_xr._report.settings import REPORT
from tmi_xr._store import Location, check_writable, location_of, note_input
from tmi_xr._store.outputs import check_apart, check_file

_T = TypeVar("_T")


def flags_for(function: Callable[..., object], args: Namespace) -> dict[str, object]:
    """Return the typed flags that name its arguments, so that its defaults stay the only ones."""
    names = inspect.signature(function).parameters
    return {name: v for name, v in vars(args).items() if name in names and v is not None}


def call(function: Callable[..., _T], args: Namespace, /, *first: object, **more: object) -> _T:
    return function(*first, **flags_for(function, args) | more)


def place(path: str, args: Namespace) -> Location:
    return location_of(path, args.storage_options)


def check_outputs(args: Namespace) -> None:
    """Refuse an output that cannot be written, or that overlaps an input, before any work."""
    for name, value in vars(args).items():
        for path in value if isinstance(value, list) else [value]:
            if not isinstance(path, InputPath):
                continue
            found = place(path, args)
            # A fit may take the place of the model that it continues.
            continued = (args.command, name) == ("fit", "init") and found == place(
                args.output, args
            )
            if not continued and (found.is_url or os.path.exists(found.address)):
                note_input(found)
    outputs = [path for path in vars(args).values() if isinstance(path, OutputStore | OutputFile)]
    checkpoint = vars(args).get("checkpoint")
    check_apart(place(path, args) for path in [*outputs, *filter(None, [checkpoint])])
    for path in outputs:
        if isinstance(path, OutputStore):
            check_writable(place(path, args), overwrite=bool(args.overwrite))
        else:
            kind = REPORT if args.command == "report" else None
            check_file(place(path, args), bool(args.overwrite), kind)


def inputs(args: Namespace) -> str | list[str]:
    return args.input if len(args.input) > 1 else args.input[0]


def read_input(args: Namespace) -> xr.Dataset:
    ds = call(tmi_xr.read, args, inputs(args))
    limits = flags_for(tmi_xr.DatasetAccessor.filter, args)
    return collapsed(ds.tmi.filter(**limits) if limits else ds, args)


def collapsed(ds: xr.Dataset, args: Namespace) -> xr.Dataset:
    return ds.tmi.collapse(args.collapse) if vars(args).get("collapse") else ds


def read_table(args: Namespace) -> xr.Dataset:
    return as_table(read_input(args), args)


def as_table(ds: xr.Dataset, args: Namespace) -> xr.Dataset:
    if not table_names(ds) and (kind := describe(ds)["kind"]) != "other":
        raise InputError(f"{inputs(args)} holds no table, only its {kind}. Pass the counts.")
    return ds


def read_plain(path: str, args: Namespace) -> xr.Dataset:
    """Read a store, or a file that needs no flags."""
    return tmi_xr.read(path, storage_options=args.storage_options)


def read_store(path: str, args: Namespace) -> xr.Dataset:
    if os.path.isfile(path):
        raise InputError(f"{path} is a file. Pass a store that a command's -o wrote.")
    return read_plain(path, args)


def read_model(path: str, args: Namespace, or_topics: bool = False) -> xr.Dataset:
    marks = {"extensive", "share"} if or_topics else {"extensive"}
    if os.path.isfile(path) or marks.isdisjoint(model := read_plain(path, args)):
        raise InputError(f"{path} is not a model. Make one with `tmi fit {path} -o STORE`.")
    return model


def save(result: xr.Dataset, args: Namespace) -> xr.Dataset:
    """Save the result if -o asks for that. If the write fails, the work is not lost."""
    result = result.compute()  # workers may not see the client's folders
    if args.output is not None:
        try:
            call(result.tmi.save, args, args.output)
        except (InputError, OSError) as error:
            elsewhere = os.path.join(tempfile.mkdtemp(prefix="tmi-"), "result.zarr")
            try:
                result.tmi.save(elsewhere)
            except InputError:
                raise error from None
            raise InputError(f"{error} The result is saved at {elsewhere} instead.") from error
        note(args, f"Wrote {args.output}")
    return result
