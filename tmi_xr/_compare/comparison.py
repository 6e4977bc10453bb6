"""What `by`, `covariates` and `groups` mean to a test, and the comparisons that cannot be made."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._compare.least_squares import Compares, Design, averaging, summing
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._samples.samples import Samples, check_table
from tmi_xr._schema.arguments import Coord, Coords, values_along
from tmi_xr._schema.data import as_data
from tmi_xr._schema.design import REST, as_term, formula_terms, levels_of

Term: TypeAlias = tuple[pd.Series, ...]  # a coord, or those of an interaction
_MOST_COLUMNS = 2000  # the design's products are dense, and are decomposed in a second or so
_TIME = re.compile(
    r"(\w+[ _-])?(time|timepoint|date|hour|day|week|month|year|visit)s?([ _-]\w+)?|t", re.IGNORECASE
)


@dataclass(frozen=True)
class Comparison:
    """The test of one term.

    Coords are as `as_term` gives them, indexed by the positions of the samples in use.
    """

    factors: Term
    covariates: list[Term]
    groups: pd.Series | None
    times: tuple[pd.Series, ...] = ()  # coords that may put the samples in time order

    @cached_property
    def by(self) -> pd.Series:
        """The tested coord. For an interaction it is its cells, with numbers cut at the median."""
        if len(self.factors) == 1:
            return self.factors[0]
        sides = [(f if len(levels_of(f)) else f > f.median()).astype(str) for f in self.factors]
        return sides[0].str.cat(sides[1:], ":").astype("category").rename(_name(self.factors))

    @property
    def rows(self) -> Array:
        return self.by.index.to_numpy()

    @property
    def group_codes(self) -> Array:
        return np.arange(len(self.by)) if self.groups is None else pd.factorize(self.groups)[0]

    def take(self, mask: pd.Series) -> "Comparison":
        def cut(term: pd.Series) -> pd.Series:
            return term[mask].cat.remove_unused_categories() if len(levels_of(term)) else term[mask]

        groups = None if self.groups is None else cut(self.groups)
        factors, *known = (tuple(map(cut, term)) for term in (self.factors, *self.covariates))
        return Comparison(factors, known, groups, tuple(map(cut, self.times)))

    def of_coord(self, by: pd.Series) -> "Comparison":
        """Test this in the term's place, without the covariates that are parts of the term."""
        known = [term for term in self.covariates if not _within(term, self.factors)]
        return replace(self, factors=(by,), covariates=known)

    def of_level(self, level: object) -> "Comparison":
        """Compare one level with the reference.

        The samples of other levels are used only if nothing else links the two, as across batches.
        """
        reference = levels_of(self.by)[0]
        in_pair = self.by.isin([reference, level])
        if (pair := self.take(in_pair)).parts:
            return pair
        by, others = (self.by.where(own, reference) for own in (in_pair, ~in_pair))
        linked = replace(self, factors=(by,), covariates=[*self.covariates, (others,)])
        return linked.take(by.notna())

    def design(self, compares: Compares = "samples", weights: Array | None = None) -> Design:
        """Return the design that ignores the groups, or one of a split-plot analysis."""
        terms, groups = [_columns(t) for t in (*self.covariates, self.factors)], self.group_codes
        columns, merge = sparse.hstack(terms, format="csr"), sparse.eye_array(len(groups)).tocsr()
        weights = np.ones(len(groups)) if weights is None else weights
        if compares == "between":
            merge = averaging(groups, weights)
            columns, weights = merge @ columns, np.bincount(groups, weights) / np.bincount(groups)
        strata = groups if compares == "inside" else np.zeros(len(weights), int)
        return Design(columns, terms[-1].shape[1], strata, weights, merge, compares)

    @cached_property
    def _designs(self) -> list[Design]:
        if self.groups is None:
            return [self.design()]
        return [self.design("inside"), self.design("between")]

    @property
    def parts(self) -> list[Design]:
        """The designs in which `by` varies, and some noise is left to judge it by."""
        return [d for d in self._designs if d.tested_freedom and d.residual_freedom > 0]

    def check_testable(self) -> None:
        if not any(design.tested_freedom for design in self._designs):
            raise InputError(
                f"{self.by.name!r} is fully explained by {self.others}, so no test can tell their "
                "effects apart. Leave out the covariate that goes with it."
            )
        if not self.parts:
            raise InputError(
                f"{self.by.name!r} cannot be tested: its values, with any covariates, fit every "
                f"{self.unit} exactly, which leaves no noise to judge them by. Compare values that "
                "several share, or use fewer covariates."
            )

    @property
    def others(self) -> str:
        """Name what is allowed for."""
        groups = [] if self.groups is None else [self.groups.name]
        return name_some([*map(_name, self.covariates), *groups], 20)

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


def attrs_of(comparisons: list[Comparison]) -> dict[str, object]:
    """Describe the tests of one call."""
    first, names = comparisons[0], [str(each.by.name) for each in comparisons]
    attrs: dict[str, object] = {"by": " + ".join(names), "n_samples": len(first.by)}
    if len(comparisons) == len(first.factors) == 1:
        attrs["n_levels"] = len(levels_of(first.by))
    if known := [name for name in map(_name, first.covariates) if name not in names]:
        attrs["covariates"] = ", ".join(known)
    if first.groups is not None:
        ways = [" and ".join(d.compares for d in c.parts) + " groups" for c in comparisons]
        compared = ways[0] if len(ways) == 1 else "; ".join(map("{} {}".format, names, ways))
        attrs |= {"groups": first.groups.name, "compared": compared}
    return attrs


def _name(term: Term) -> str:
    return ":".join(str(factor.name) for factor in term)


def _within(term: Term, other: Term) -> bool:
    return len(term) < len(other) and {f.name for f in term} <= {f.name for f in other}


def _columns(term: Term) -> Rows:
    """Return the products of the factors' columns."""

    def products(a: Rows, b: Rows) -> Rows:
        return sparse.hstack([a * b[:, [j]] for j in range(b.shape[1])] or [b], format="csr")

    return reduce(products, map(_factor_columns, term))


def _factor_columns(factor: pd.Series) -> Rows:
    """Return an indicator of each level but the first, or a number in standard units."""
    if len(levels_of(factor)):
        indicators = summing(factor.cat.codes.to_numpy(), np.ones(len(factor)))
        return sparse.csr_array(indicators.T)[:, 1:]
    centred = (factor.to_numpy() - factor.mean()) * (factor.nunique() > 1)
    return sparse.csr_array(centred[:, None] / (centred.std() or 1))


@dataclass(frozen=True)
class Question:
    """A test's arguments, which name coords or are DataArrays."""

    by: Coords
    covariates: Coords | None = None
    groups: Coord | None = None
    reference: object = None  # of the first coord in `by`

    def has_terms(self, comparisons: list[Comparison]) -> bool:
        """Tell whether `by` was a list or a formula, so that results lie over `term`."""
        lone = len(comparisons) == len(comparisons[0].factors) == 1
        return isinstance(self.by, list | tuple) or not lone

    def of_table(self, obj: xr.Dataset | xr.DataArray) -> tuple[Samples, list[Comparison]]:
        """Return a table's samples that are not empty, and their comparisons."""
        data = as_data(obj)
        metadata = xr.Dataset(coords=data["sample"].coords)
        if isinstance(obj, xr.Dataset):
            metadata.update({n: v.variable for n, v in obj.items() if v.dims == ("sample",)})
        samples = check_table(data).filled()
        return samples, self.comparisons(metadata.isel(sample=samples.rows), "sample")

    def comparisons(self, ds: xr.Dataset, dim: str) -> list[Comparison]:
        """Return a test of each term, given the others but for the interactions that hold it."""
        tested = _terms(ds, dim, "by", self.by, self.reference)
        known = _terms(ds, dim, "covariates", self.covariates)
        groups = None if self.groups is None else as_term(_coord(ds, dim, "groups", self.groups))
        names = [_name(term) for term in tested]
        if not names or len(set(names)) < len(names):
            raise InputError(
                f"by= must name one or more different terms, not [{name_some(names)}]. "
                "Give a DataArray a name of its own with .rename."
            )
        used = [factor for term in (*tested, *known) for factor in term]
        gaps = _gaps(used if groups is None else [*used, groups], ds[dim].values)
        for factor in (factor[~gaps] for term in tested for factor in term):
            if factor.nunique() < 2:
                raise InputError(
                    f"{factor.name!r} has only one value, {name_some(factor.unique())}, so there "
                    "is nothing to compare. Choose another coord, or check what was selected."
                )
        first = tested[0][0]
        if self.reference not in (None, REST) and not (first[~gaps] == levels_of(first)[0]).any():
            raise InputError(
                f"Every sample of the reference {self.reference!r} has a gap. Choose another."
            )
        found, terms, known, times = [], _with_parts(tested), _with_parts(known), _times(ds, dim)
        for term in tested:
            others = [t for t in terms if t is not term and not _within(term, t)]
            _check_width([term, *others, *known], ~gaps)
            found.append(Comparison(term, [*others, *known], groups, times).take(~gaps))
        return found


def _coord(ds: xr.Dataset, dim: str, argument: str, what: object) -> xr.DataArray:
    coord = values_along(ds, what, dim, argument)
    return coord.rename(argument) if coord.name is None else coord


def _terms(
    ds: xr.Dataset, dim: str, argument: str, given: Coords | None, reference: object = None
) -> list[Term]:
    """A coord's own name is never read as a formula."""
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    terms: list[Sequence[object]] = []
    for each in listed:
        is_formula = isinstance(each, str) and each not in ds and re.search("[+*:`]", each)
        terms += formula_terms(str(each)) if is_formula else [(each,)]
    coords = [[_coord(ds, dim, argument, what) for what in term] for term in terms]
    references = {coords[0][0].name: reference} if coords else {}
    return [tuple(as_term(c, references.get(c.name)) for c in term) for term in coords]


def _with_parts(terms: list[Term]) -> list[Term]:
    """Add the lower terms of each interaction, without which it would depend on the references."""
    parts = (part for t in terms for n in range(1, len(t)) for part in combinations(t, n))
    by_names = {frozenset(f.name for f in part): part for part in parts}
    for term in terms:
        by_names.pop(frozenset(f.name for f in term), None)
    return [*terms, *by_names.values()]


def _gaps(coords: list[pd.Series], labels: Array) -> pd.Series:
    gaps = pd.concat(coords, axis=1).isna().any(axis=1)
    if names := name_some(list(dict.fromkeys(each.name for each in coords if each.hasnans))):
        if gaps.all():
            raise InputError(f"No sample has a value for {names}. Check the metadata's labels.")
        warn(
            f"{gaps.sum():,} sample(s) have no value for {names}, and are left out of the test: "
            f"{name_some(labels[gaps])}."
        )
    return gaps


def _check_width(terms: list[Term], used: pd.Series) -> None:
    widths = {
        _name(term): math.prod(max(1, f[used].nunique() - 1) for f in term if len(levels_of(f)))
        for term in terms
    }
    if sum(widths.values()) > _MOST_COLUMNS:
        raise InputError(
            f"The test would have {sum(widths.values()):,} terms, most of them levels of "
            f"{max(widths, key=widths.__getitem__)!r}, and the limit is {_MOST_COLUMNS:,}. Pass "
            "subjects as groups=, merge rare levels, or convert numbers that are held as text with "
            ".astype(float)."
        )


def _times(ds: xr.Dataset, dim: str) -> tuple[pd.Series, ...]:
    """Return the coords that hold dates, or numbers under a name such as "day"."""
    along = (ds[name] for name, v in ds.variables.items() if v.dims == (dim,))
    named = (c for c in along if c.dtype.kind in "mM" or _TIME.fullmatch(str(c.name)))
    return tuple(time for time in map(as_term, named) if not len(levels_of(time)))
