"""Checks of arguments: numbers, choices, seeds, and those that name a coord."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real

import numpy as np
import psutil
import xarray as xr

from tmi_xr._errors import InputError, name_some

Labelled = xr.Dataset | xr.DataArray
Coord = str | xr.DataArray  # a coord's name, or values to match by label
Coords = Coord | Sequence[Coord]
Seed = int | np.random.Generator | None


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def need_memory(n_floats: float, what: str, fix: str) -> None:
    """Refuse at once what this machine cannot hold."""
    needed, available = 8 * n_floats, psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"{what} would take {needed / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free. "
            f"{fix}"
        )


def non_negative(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of 0 or more, not {value!r}.")
    return float(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {name_some(choices, 20)}, not {value!r}.")
    return value


def seed_of(rng: Seed, below: int = 2**63) -> int:
    try:
        return int(np.random.default_rng(rng).integers(below))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"rng must be a whole number of 0 or more, or a NumPy Generator, not {rng!r}."
        ) from error


def check_fraction(fraction: object) -> None:
    if not 0 < non_negative("fraction", fraction) < 1:
        raise InputError(
            f"fraction is the share that is kept for training, and must lie between 0 and 1, "
            f"not {fraction!r}. Try 0.8."
        )


def values_along(
    obj: xr.Dataset | xr.DataArray, what: object, dim: str, argument: str
) -> xr.DataArray:
    """Return the DataArray along `dim` that an argument names or is, matched by label."""
    if isinstance(what, xr.DataArray):
        if what.dims != (dim,):
            raise InputError(f"{argument}= must lie along {dim!r} alone, not {what.dims}.")
        if dim in what.indexes and dim in obj.indexes:
            if len(lacking := obj.indexes[dim].difference(what.indexes[dim], sort=False)):
                raise InputError(f"{argument}= has no value for {name_some(lacking)}. Add them.")
            return what.sel({dim: obj.indexes[dim]})
        if what.size != obj.sizes[dim]:
            raise InputError(f"{argument}= has {what.size} values, and needs {obj.sizes[dim]}.")
        return what
    variables = obj.variables if isinstance(obj, xr.Dataset) else obj.coords
    choices = [name for name in variables if obj[name].dims == (dim,)]
    if not isinstance(what, str) or what not in [*choices, dim]:
        raise InputError(
            f"{argument}= must name a coord along {dim!r}, or be a DataArray, but it is "
            f"{name_some([what])}. The choices are {name_some(choices, 30)}."
        )
    return obj[what]
