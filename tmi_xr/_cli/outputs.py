"""Checking an output before the long work, and not losing the work if the write fails."""

import os
import tempfile
from argparse import Namespace
from pathlib import Path

import xarray as xr

from tmi_xr import InputError
from tmi_xr._cli.console import note
from tmi_xr._cli.flags import given
from tmi_xr._store import check_writable, location_of

_INPUTS = ("input", "model")


def _place(path: str) -> Path:
    location = location_of(path)
    return Path(location.address if location.is_url else os.path.realpath(location.address))


def _overlap(first: str, second: str) -> bool:
    one, other = _place(first), _place(second)
    return one.is_relative_to(other) or other.is_relative_to(one)


def check_apart(args: Namespace, *written: str) -> None:
    """Refuse to write over what is read, or two things in one place."""
    paths = {name: path for name in (*_INPUTS, *written) if (path := vars(args).get(name))}
    others = [*paths.items(), *(("input", path) for path in vars(args).get("inputs", [])[1:])]
    for name in written:
        for other, path in others:
            if name in paths and other != name and _overlap(paths[name], path):
                raise InputError(
                    f"The {name} {paths[name]} would overlap the {other} {path}. "
                    "Give it a path of its own."
                )


def try_writing(path: str) -> None:
    """Permissions do not tell of read-only disks or of names that are too long."""
    if location_of(path).is_url:
        return
    place = _place(path)
    try:
        parent = next(folder for folder in place.parents if os.path.lexists(folder))
        with tempfile.TemporaryDirectory(prefix=".tmi-", dir=parent) as trial:
            Path(trial, place.relative_to(parent)).mkdir(parents=True)
    except (OSError, StopIteration) as error:
        reason = getattr(error, "strerror", "it has no parent folder")
        raise InputError(f"{path} cannot be written: {reason}. Choose another path.") from error


def check_store(args: Namespace, *others: str) -> None:
    check_apart(args, "output", *others)
    for name in ("output", *others):
        if (path := vars(args)[name]) is not None:
            try_writing(path)
    if args.output is not None:
        check_writable(args.output, overwrite=args.overwrite, **given(args, "storage_options"))


def save(result: xr.Dataset, args: Namespace) -> None:
    try:
        result.tmi.save(args.output, overwrite=args.overwrite, **given(args, "storage_options"))
    except (InputError, OSError) as error:
        refuge = os.path.join(tempfile.mkdtemp(prefix="tmi-"), "result.zarr")
        result.tmi.save(refuge)
        raise InputError(f"{error} The result is saved at {refuge} instead.") from error
    note(args, f"Wrote {args.output}")
