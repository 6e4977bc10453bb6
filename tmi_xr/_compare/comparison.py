"""What `by`, `covariates` and `groups` mean to a test, and the comparisons that cannot be made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._compare.least_squares import Design, averaging, summing
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.along import values_along
from tmi_xr._schema.data import as_data
from tmi_xr._schema.design import as_term, levels_of

Coord: TypeAlias = str | xr.DataArray
_MOST_COLUMNS = 2000  # the design's products are dense, and are decomposed in a second or so


@dataclass(frozen=True)
class Comparison:
    """Terms are as `as_term` gives them, indexed by the positions of the samples in use."""

    by: pd.Series
    covariates: list[pd.Series]
    groups: pd.Series | None

    @property
    def rows(self) -> Array:
        return self.by.index.to_numpy()

    @property
    def group_codes(self) -> Array:
        return np.arange(len(self.by)) if self.groups is None else pd.factorize(self.groups)[0]

    @property
    def attrs(self) -> dict[str, object]:
        attrs = {"by": self.by.name, "n_samples": len(self.by), "n_levels": len(levels_of(self.by))}
        if self.covariates:
            attrs["covariates"] = ", ".join(str(term.name) for term in self.covariates)
        if self.groups is not None:
            compared = " and ".join(part.compares for part in self.parts())
            attrs |= {"groups": self.groups.name, "compared": compared.replace("groups and", "and")}
        return attrs

    def take(self, mask: pd.Series) -> "Comparison":
        def cut(term: pd.Series) -> pd.Series:
            return term[mask].cat.remove_unused_categories() if len(levels_of(term)) else term[mask]

        groups = None if self.groups is None else cut(self.groups)
        return Comparison(cut(self.by), [cut(term) for term in self.covariates], groups)

    def of_level(self, level: object) -> "Comparison":
        """Compare one level with the reference.

        The samples of other levels are used only if nothing else links the two, as across batches.
        """
        reference = levels_of(self.by)[0]
        in_pair = self.by.isin([reference, level])
        if (pair := self.take(in_pair)).parts():
            return pair
        by, others = (self.by.where(own, reference) for own in (in_pair, ~in_pair))
        return Comparison(by, [*self.covariates, others], self.groups).take(by.notna())

    def of_samples(self, weights: Array | None = None) -> Design:
        """Return the design that ignores the groups."""
        n, parts = len(self.by), [_columns(term) for term in (*self.covariates, self.by)]
        weights = np.ones(n) if weights is None else weights
        columns, each = sparse.hstack(parts, format="csr"), sparse.eye_array(n, format="csr")
        return Design(columns, parts[-1].shape[1], np.zeros(n, int), weights, each, "samples")

    def designs(self, weights: Array | None = None) -> list[Design]:
        """Return the design, split as in a split-plot analysis if there are groups."""
        plain, groups = self.of_samples(weights), self.group_codes
        if self.groups is None:
            return [plain]
        merge = averaging(groups, plain.weights)
        means = np.bincount(groups, plain.weights) / np.bincount(groups)
        between = merge @ plain.columns, plain.n_tested, np.zeros(len(means), int), means, merge
        inside = replace(plain, strata=groups, compares="inside groups")
        return [inside, Design(*between, "between groups")]

    @cached_property
    def _unweighted(self) -> list[Design]:
        return self.designs()

    def parts(self, weights: Array | None = None) -> list[Design]:
        """Return the designs in which `by` varies, and some noise is left to judge it by."""
        plain = self._unweighted
        pairs = zip(plain, plain if weights is None else self.designs(weights), strict=True)
        return [own for d, own in pairs if d.tested_freedom and d.residual_freedom > 0]

    def checked_parts(self) -> list[Design]:
        if parts := self.parts():
            return parts
        if not any(design.tested_freedom for design in self._unweighted):
            raise InputError(
                f"{self.by.name!r} is fully explained by {self.others}, so no test can tell their "
                "effects apart. Leave out the covariate that goes with it."
            )
        raise InputError(
            f"{self.by.name!r} cannot be tested: its values, with any covariates, fit every "
            f"{self.unit} exactly, which leaves no noise to judge them by. Compare values that "
            "several share, or use fewer covariates."
        )

    @property
    def others(self) -> str:
        """Name what is allowed for."""
        return name_some([t.name for t in (*self.covariates, self.groups) if t is not None], 20)

    @property
    def unit(self) -> str:
        """Name what counts as one observation: a group, if each has one value of `by`."""
        if self.groups is None or self.by.groupby(self.group_codes).nunique().max() > 1:
            return "sample"
        return f"group of {self.groups.name!r}"

    def lone_levels(self) -> pd.Index:
        """Return the levels that one observation alone has."""
        by = self.by if self.unit == "sample" else self.by.groupby(self.group_codes).first()
        return levels_of(by).intersection(by.drop_duplicates(keep=False))


def _columns(term: pd.Series) -> Rows:
    """Return an indicator of each level but the first, or a number in standard units."""
    if len(levels_of(term)):
        return sparse.csr_array(summing(term.cat.codes.to_numpy(), np.ones(len(term))).T)[:, 1:]
    centred = (term.to_numpy() - term.mean()) * (term.nunique() > 1)
    return sparse.csr_array(centred[:, None] / (centred.std() or 1))


def as_comparison(
    holder: xr.Dataset,
    dim: str,
    by: Coord,
    covariates: Coord | Sequence[Coord] | None,
    groups: Coord | None,
    reference: object = None,
) -> Comparison:
    """Read the arguments, which name coords of `holder` or are DataArrays along `dim`."""

    def term(argument: str, what: object, reference: object = None) -> pd.Series:
        coord = values_along(holder, what, dim, argument)
        return as_term(coord.rename(argument) if coord.name is None else coord, reference)

    if not isinstance(covariates, list | tuple):
        covariates = [] if covariates is None else [covariates]  # type: ignore[list-item]
    known, tested = [term("covariates", each) for each in covariates], term("by", by, reference)
    whole = Comparison(tested, known, None if groups is None else term("groups", groups))
    terms = [each for each in (tested, *known, whole.groups) if each is not None]
    gaps = pd.concat(terms, axis=1).isna().any(axis=1)
    if names := name_some([each.name for each in terms if each.hasnans]):
        if gaps.all():
            raise InputError(f"No sample has a value for {names}. Check the metadata's labels.")
        warn(
            f"{gaps.sum():,} sample(s) have no value for {names}, and are left out of the test: "
            f"{name_some(holder[dim].values[gaps])}."
        )
    comparison = whole.take(~gaps)
    if comparison.by.nunique() < 2:
        raise InputError(
            f"{tested.name!r} has only one value, {name_some(comparison.by.unique())}, so there is "
            "nothing to compare. Choose another coord, or check the selection before this."
        )
    if reference is not None and levels_of(comparison.by)[0] != levels_of(tested)[0]:
        raise InputError(f"Every sample of the reference {reference!r} has a gap. Choose another.")
    widths = {
        t.name: max(1, len(levels_of(t)) - 1) for t in (comparison.by, *comparison.covariates)
    }
    if sum(widths.values()) > _MOST_COLUMNS:
        raise InputError(
            f"The test would have {sum(widths.values()):,} terms, most of them levels of "
            f"{max(widths, key=widths.__getitem__)!r}, and the limit is {_MOST_COLUMNS:,}. Pass "
            "subjects as groups=, merge rare levels, or convert numbers that are held as text with "
            ".astype(float)."
        )
    return comparison


def of_table(
    obj: xr.Dataset | xr.DataArray,
    by: Coord,
    covariates: Coord | Sequence[Coord] | None,
    groups: Coord | None,
    reference: object = None,
) -> tuple[Samples, Comparison]:
    """Return a table's samples that are not empty, and their comparison."""
    data = as_data(obj)
    metadata = xr.Dataset(coords=data["sample"].coords)
    if isinstance(obj, xr.Dataset):
        metadata = metadata.assign({n: v.variable for n, v in obj.items() if v.dims == ("sample",)})
    samples = check_table(data).filled()
    metadata = metadata.isel(sample=samples.rows)
    return samples, as_comparison(metadata, "sample", by, covariates, groups, reference)
