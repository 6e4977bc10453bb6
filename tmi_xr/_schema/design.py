"""Coords and formulas as the terms of a design, for the covariates of a fit and for every test."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.coords import category_attrs, is_gap

_CONTROL = re.compile(
    r"(\w+[ _-])?(controls?|ctrl)([ _-]?(group|diet))?|healthy|hc|normal|untreated|unstimulated"
    r"|uninfected|baseline|before|pre|placebo|vehicle|dmso|mock|sham|wt|wild[ _-]?type|none",
    re.IGNORECASE,
)
REST = "rest"  # as a reference, all the other levels, unless one has this name
_NAME = re.compile(r"`[^`]+`|\w[\w.]*")
_MOST_NAMES = 10  # in a formula, since n names can make 2ⁿ terms


def formula_terms(formula: str) -> list[tuple[str, ...]]:
    """Return the names in each term of a formula such as "diet * time". Nothing is evaluated."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    operators, n_names = _NAME.subn("", formula)
    if re.fullmatch(r"[\s+*:()]*", operators) and "**" not in formula and n_names <= _MOST_NAMES:
        with suppress(FormulaicError, SyntaxError):
            terms = [tuple(factor.expr for factor in term.factors) for term in Formula(formula)]
            if terms := [names for names in terms if names != ("1",)]:
                return terms
    raise InputError(
        f"{name_some([formula])} is neither a coord nor a formula. A formula joins up to "
        f"{_MOST_NAMES} names with +, * and :, as in 'diet * time + sex'. Put a name that has "
        "spaces or signs in backticks, as in `body-site`."
    )


def as_term(coord: xr.DataArray, reference: object = None) -> pd.Series:
    """Return numbers, with dates in days, or a pandas category whose first level is the reference.

    Every gap is NaN. Giving a `reference` makes categories of numbers too.
    """
    declared = (category_attrs(coord.dtype) or coord.attrs).get("categories")
    values = np.asarray(coord.values)
    if values.dtype.kind in "mM" and declared is None:
        values = (values - np.zeros(1, values.dtype)) / np.timedelta64(1, "D")
    term = pd.Series(values, name=str(coord.name))
    texts = term.unique() if values.dtype.kind in "OUT" else ()
    gaps = {t for t in texts if isinstance(t, str) and is_gap(t, declared=declared is not None)}
    term = term.mask(term.isin([*gaps, np.inf, -np.inf])).infer_objects()
    # Numbers may be text only because of their gaps. But "nan" comes from a user's astype(str).
    if declared is None and gaps - {"", "nan"}:
        with suppress(ValueError, TypeError):
            term = pd.to_numeric(term)
    if term.dtype.kind not in "iuf":
        term = term.astype(str).where(term.notna())
    elif declared is None and reference is None:
        return term.astype(np.float64)
    levels = sorted(term.dropna().unique())
    first = [level for level in levels if _CONTROL.fullmatch(str(level))]
    first = [*np.ravel(() if declared is None else declared), *first]
    if reference is not None:
        if _key(reference) not in (*map(_key, levels), REST):
            raise InputError(
                f"reference must be a value of {term.name!r}, not {reference!r}. The choices are "
                f"{name_some(levels, 20)}."
            )
        first.insert(0, reference)
    places = {key: place for place, key in enumerate(dict.fromkeys(map(_key, first)))}
    levels.sort(key=lambda level: places.get(_key(level), len(places)))
    return term.astype(pd.CategoricalDtype(levels))


def _key(level: object) -> str:
    """Whole numbers become floats beside a gap, and are still the same level."""
    return str(level).removesuffix(".0")


def levels_of(term: pd.Series) -> pd.Index:
    """Return a category's levels. A number has none."""
    return term.cat.categories if term.dtype == "category" else pd.Index([])
