"""The mean shares of topics in groups of samples, or in periods of time."""

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._errors import InputError
from tmi_xr._schema.arguments import one_of, values_along
from tmi_xr._schema.design import as_term, levels_of
from tmi_xr._schema.results import described

_PERIODS = ("s", "min", "h", "D", "W", "M", "Q", "Y")
_MOST_PERIODS = 30  # by default, which a small plot shows apart
_FEWEST_A_PERIOD = 20  # samples on average, by default, which give a share to about 0.05


def as_topics(obj: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Check that `obj` is the result of `topics`, and undo the selection of one topic."""
    if not isinstance(obj, xr.Dataset) or not {"topic", "prevalence", "share"} <= {*obj.variables}:
        raise InputError("This needs the result of topics: topics = model.tmi.topics().")
    if "topic" in obj.dims:
        return obj
    names = {"name": ("topic", [obj["name"].item()])} if "name" in obj.coords else {}
    return obj.expand_dims("topic").assign_coords(names)


def prevalence(
    obj: xr.Dataset | xr.DataArray, by: str | xr.DataArray, period: str | float | None
) -> xr.Dataset:
    found = as_topics(obj)
    if (share := found["share"].transpose(..., "topic")).ndim != 2:
        raise InputError("These topics have only one sample. Check the selection before this.")
    coord = values_along(found, by, str(share.dims[0]), "by")
    taken = None, "topic", "name", "prevalence", "standard_error", "n_samples"
    dim = "by" if coord.name in taken else coord.name
    if (keys := _keys(coord, period)).isna().all():
        raise InputError(f"No sample has a value for {dim!r}. Check the metadata's labels.")
    groups = pd.DataFrame(share.values).groupby(keys, observed=True)
    variables = described(
        dim,
        "topic",
        prevalence=(groups.mean().to_numpy(), "mean share"),
        standard_error=(groups.sem().to_numpy(), "standard error of the mean share"),
        n_samples=(groups.size().to_numpy(), "number of samples"),
    )
    marks: dict[str, list[str]] = {"categories": []} if keys.dtype == "category" else {}
    coords = {dim: (dim, np.asarray(groups.size().index), marks)}
    return xr.Dataset(variables, coords).assign_coords(found["topic"].coords)


def _keys(coord: xr.DataArray, period: str | float | None) -> pd.Series:
    """Return each sample's category, or the start of its period."""
    term = as_term(coord)
    if len(levels_of(term)) or term.isna().all():
        if period is not None:
            raise InputError(f"{coord.name!r} holds categories, so leave period= out.")
        return term
    most = int(np.clip(term.count() // _FEWEST_A_PERIOD, 4, _MOST_PERIODS))
    if coord.dtype.kind == "M":
        return _dated(pd.Series(coord.values), period, most)
    if period is None and term.nunique() <= _MOST_PERIODS:
        return term if coord.dtype.kind not in "iu" else term.astype(coord.dtype)
    if period is None:
        period = _round_width(term, most)
    if not isinstance(period, int | float | np.number) or not 0 < period < np.inf:
        raise InputError(f"{coord.name!r} holds numbers, so period= is a width, not {period!r}.")
    return np.floor((term / period).round(9)) * period


def _dated(dates: pd.Series, period: str | float | None, most: int) -> pd.Series:
    if period is None:
        period = next((p for p in _PERIODS if dates.dt.to_period(p).nunique() <= most), None)
    if period is None:
        years = int(_round_width(dates.dt.year, most))
        return pd.to_datetime({"year": dates.dt.year // years * years, "month": 1, "day": 1})
    return dates.dt.to_period(one_of("period", period, _PERIODS)).dt.start_time


def _round_width(values: pd.Series, most: int) -> float:
    """Return the least of 1, 2 or 5 times a power of ten that makes `most` bins or fewer."""
    least = (values.max() - values.min()) / (most - 1)
    widths = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
    return float(widths[widths >= least][0])
