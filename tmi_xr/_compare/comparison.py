"""What `by`, `covariates` and `groups` mean to a test, and the comparisons that cannot be made."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._compare.design import Design
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._schema.along import values_along

_MOST_COLUMNS = 2000


class Term(NamedTuple):
    """A coord as numbers, or as codes of its sorted `levels`."""

    name: str
    values: Array
    levels: Array | None

    def columns(self) -> Rows:
        """Return a number in standard units, or an indicator of each level but the first."""
        if self.levels is None:
            centred = (self.values - self.values.mean()) * bool(np.ptp(self.values))
            return sparse.csr_array(centred[:, None] / (centred.std() or 1))
        rows = np.arange(len(self.values))
        return sparse.csr_array((np.ones(len(rows)), (rows, self.values)))[:, 1:]

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels) - 1


@dataclass(frozen=True)
class Comparison:
    rows: Array  # the samples that have every value
    by: Term
    covariates: list[Term]
    groups: Term | None

    @property
    def is_between(self) -> bool:
        """Whether there are groups, and each has one value of `by`."""
        if self.groups is None:
            return False
        last = np.empty(self.groups.values.max() + 1, self.by.values.dtype)
        last[self.groups.values] = self.by.values
        return bool((last[self.groups.values] == self.by.values).all())

    @property
    def attrs(self) -> dict[str, Any]:
        attrs = {"by": self.by.name, "n_samples": len(self.rows)}
        attrs["n_levels"] = 0 if self.by.levels is None else len(self.by.levels)
        if self.covariates:
            attrs["covariates"] = ", ".join(term.name for term in self.covariates)
        if self.groups is not None:
            attrs["groups"] = self.groups.name
            attrs["compared"] = "between groups" if self.is_between else "inside groups"
        return attrs

    def of_samples(self, weights: Array | None = None) -> Design:
        """Return the design that ignores the groups."""
        columns = sparse.hstack([t.columns() for t in (*self.covariates, self.by)], format="csr")
        weights = np.ones(len(self.rows)) if weights is None else weights
        return Design(columns, self.by.width, np.zeros(len(self.rows), int), weights)

    def design(self, weights: Array | None = None) -> Design:
        """Return the design at the level where `by` varies, if there is anything to test in it."""
        design, name = self.of_samples(weights), self.by.name
        if self.groups is not None:
            design = (design.between if self.is_between else design.inside)(self.groups.values)
        if not design.tested_freedom:
            raise InputError(
                f"{name!r} is fully explained by {self.others}, so no test can tell their effects "
                "apart. Leave out the covariate that goes with it."
            )
        if design.residual_freedom < 1:
            raise InputError(
                f"{name!r} cannot be tested: its values, with any covariates, fit every "
                f"{self.unit} exactly, which leaves no noise to judge them by. Compare values "
                "that several share, or use fewer covariates."
            )
        return design

    @property
    def others(self) -> str:
        """Name what is allowed for."""
        inside = [self.groups] if self.groups is not None and not self.is_between else []
        return name_some([term.name for term in (*self.covariates, *inside)], 20)

    @property
    def unit(self) -> str:
        """Name what counts as one observation."""
        return f"group of {self.groups.name!r}" if self.groups and self.is_between else "sample"

    def lone_levels(self) -> Array:
        """Return the levels that one observation alone has."""
        if self.by.levels is None:
            return np.array([])
        codes = self.by.values
        if self.groups is not None and self.is_between:
            codes = codes[np.unique(self.groups.values, return_index=True)[1]]
        return self.by.levels[np.bincount(codes) == 1]


def as_comparison(
    holder: xr.Dataset, dim: str, by: Any, covariates: Any, groups: Any, reference: Any = None
) -> Comparison:
    """Read the arguments, which name coords of `holder` or are DataArrays along `dim`."""
    if not isinstance(covariates, list | tuple):
        covariates = [] if covariates is None else [covariates]
    asked = [("by", by), *(("covariates", name) for name in covariates)]
    asked += [] if groups is None else [("groups", groups)]
    found = [_series(holder, what, dim, argument) for argument, what in asked]
    rows = _complete_rows(found, holder[dim].values)
    first, *rest = (series.iloc[rows] for series in found)
    if first.nunique() < 2:
        raise InputError(
            f"{first.name!r} has only one value, {name_some(first.unique())}, so there is nothing "
            "to compare. Choose another coord, or check the selection before this."
        )
    repeated = None if groups is None else _groups(rest.pop())
    tested = _term(first) if reference is None else _against(first, reference)
    terms = [_term(series) for series in rest]
    if (width := sum(term.width for term in (tested, *terms))) > _MOST_COLUMNS:
        widest = max((tested, *terms), key=lambda term: term.width)
        raise InputError(
            f"The test would have {width:,} terms, most of them levels of {widest.name!r}, and the "
            f"limit is {_MOST_COLUMNS:,}. Pass subjects as groups=, merge rare levels, or convert "
            "numbers that are held as text with .astype(float)."
        )
    return Comparison(rows, tested, terms, repeated)


def _series(holder: xr.Dataset, what: Any, dim: str, argument: str) -> pd.Series:
    """Return a coord with NaN for every kind of gap, and with dates in days."""
    array = values_along(holder, what, dim, argument)
    values = np.asarray(array.values)
    if values.dtype.kind in "mM":
        values = (values - np.zeros(1, values.dtype)) / np.timedelta64(1, "D")
    series = pd.Series(values, name=argument if array.name is None else str(array.name))
    # Zarr stores a missing string as "".
    return series.mask(series.isin(["", np.inf, -np.inf])).infer_objects()


def _complete_rows(found: list[pd.Series], labels: Array) -> Array:
    complete = np.logical_and.reduce([series.notna().to_numpy() for series in found])
    if not complete.all():
        names = name_some([series.name for series in found if series.hasnans])
        if not complete.any():
            raise InputError(f"No sample has a value for {names}. Check the metadata's labels.")
        warn(
            f"{(~complete).sum():,} sample(s) have no value for {names}, and are left out of the "
            f"test: {name_some(labels[~complete])}."
        )
    return np.flatnonzero(complete)


def _term(series: pd.Series) -> Term:
    if series.dtype.kind in "iuf":
        return Term(str(series.name), series.to_numpy(np.float64), None)
    codes, levels = pd.factorize(series.astype(str), sort=True)
    return Term(str(series.name), codes, levels.to_numpy(object))


def _groups(series: pd.Series) -> Term:
    codes, levels = pd.factorize(series)
    return Term(str(series.name), codes, levels.to_numpy(object))


def _against(series: pd.Series, reference: Any) -> Term:
    """Return categories, even of numbers, with the reference first."""
    numeric = series.dtype.kind in "iuf"
    codes, levels = pd.factorize(series if numeric else series.astype(str), sort=True)
    wanted = pd.to_numeric(str(reference), errors="coerce") if numeric else str(reference)
    if wanted not in levels:
        raise InputError(
            f"reference must be a value of {series.name!r}, not {reference!r}. The choices are "
            f"{name_some(levels, 20)}."
        )
    order = np.argsort(levels != wanted, kind="stable")
    return Term(str(series.name), np.argsort(order)[codes], levels.to_numpy()[order])
