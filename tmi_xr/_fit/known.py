"""Components whose λ is known: the baseline, and covariates such as batch or age."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.design import as_term, levels_of

_MOST_COLUMNS = 256  # each costs a pass as much as a component does


class Column(NamedTuple):
    """The baseline has no covariate, and a number has no level."""

    covariate: str = ""
    level: str = ""

    @property
    def label(self) -> str:
        return f"{self.covariate}={self.level}" if self.level else self.covariate or "baseline"


def choose_columns(
    coords: xr.Dataset, baseline: bool, covariates: str | Sequence[str] | None
) -> list[Column]:
    """Return the baseline, a column for each number, and one for each level of a category."""
    names = [covariates] if isinstance(covariates, str) else covariates
    names = [] if names is None else names
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError("covariates must be names of sample coords, as in ['batch', 'age'].")
    columns = [Column()] if baseline or names else []
    for name in dict.fromkeys(names):
        term = as_term(_coord(coords, name))
        _refuse_gaps(coords, name, term.isna())
        levels = sorted(set(_texts(coords, name))) if len(levels_of(term)) else [""]
        columns += [Column(name, level) for level in levels]
        if len(columns) > _MOST_COLUMNS:
            raise InputError(
                f"The covariate {name!r} brings the known components to {len(columns):,}, and the "
                f"limit is {_MOST_COLUMNS}. Merge its rare levels or, if it holds numbers as text, "
                "convert it with .astype(float)."
            )
    return columns


def known_values(coords: xr.Dataset, columns: Sequence[Column]) -> Array:
    """Return the known λ of these samples."""
    result = np.ones((coords.sizes["sample"], len(columns)))
    for name in dict.fromkeys(column.covariate for column in columns if column.covariate):
        levels = {c.level: place for place, c in enumerate(columns) if c.covariate == name}
        term = as_term(_coord(coords, name))
        if "" in levels:
            _refuse_gaps(coords, name, term.isna())
            if np.asarray(term).dtype.kind not in "iuf":
                raise InputError(
                    f"The covariate {name!r} was fitted as a number, but here it holds "
                    f"{name_some(term.unique())}. Convert it with .astype(float)."
                )
            result[:, levels[""]] = term
            continue
        values = _texts(coords, name)
        unseen = ~values.isin(levels)  # a level is no gap, however it is spelt
        _refuse_gaps(coords, name, unseen & term.isna())
        if unseen.any():
            raise InputError(
                f"The covariate {name!r} has values that the fit never saw: "
                f"{name_some(values[unseen].unique())}, in the samples "
                f"{name_some(coords.indexes['sample'][unseen])}. It knows {name_some(levels)}. "
                "To learn the effect of a new level, such as a batch, use update. Or relabel them."
            )
        for level, place in levels.items():
            result[:, place] = values == level
    return result


def _coord(coords: xr.Dataset, name: str) -> xr.DataArray:
    if name not in coords:
        raise InputError(
            f"The covariate {name!r} is not a sample coord of the data, which has "
            f"{name_some(list(coords.coords), 20)}. Add it with .assign_coords or metadata=."
        )
    return coords[name]


def _texts(coords: xr.Dataset, name: str) -> pd.Index:
    return pd.Index([str(value) for value in np.asarray(coords[name].values)])


def _refuse_gaps(coords: xr.Dataset, name: str, gaps: pd.Series) -> None:
    if gaps.any():
        raise InputError(
            f"The covariate {name!r} is missing for the samples "
            f"{name_some(coords.indexes['sample'][gaps.to_numpy()])}. Fill it in, or leave them "
            "out with .drop_sel(sample=...)."
        )


def standard_basis(known: Array) -> Array:
    """Return B such that known·B is the baseline and then centred, uncorrelated unit columns.

    The fit works in that basis, so units and confounded covariates make no difference to it.
    """
    if known.shape[1] <= 1:
        return np.eye(known.shape[1])
    mean = known[:, 1:].mean(axis=0)
    centred = np.where(np.ptp(known[:, 1:], axis=0) > 0, known[:, 1:] - mean, 0)
    spread = centred.std(axis=0)
    spread[spread == 0] = 1
    centred /= spread
    values, vectors = np.linalg.eigh(centred.T @ centred / len(known))
    varying = values > 1e-10  # less is rounding, in a matrix of correlations
    whiten = vectors[:, varying] / np.sqrt(values[varying]) / spread[:, None]
    return np.block([[np.ones((1, 1)), -mean[None] @ whiten], [np.zeros((len(mean), 1)), whiten]])


def in_basis(extensive: Array, known: Array, standard: Array) -> Array:
    """Turn the Y of the λ `known` into that of `standard`, the same in the standard basis."""
    return (standard.T @ known / len(known)) @ extensive


def column_coords(columns: Sequence[Column]) -> dict[str, xr.Variable]:
    parts = {
        "known": [column.label for column in columns],
        "known_covariate": [column.covariate for column in columns],
        "known_level": [column.level for column in columns],
    }
    return {name: xr.Variable("known", np.array(part, object)) for name, part in parts.items()}


def columns_of(model: xr.Dataset) -> list[Column]:
    if "known_extensive" not in model:
        return []
    pairs = zip(model["known_covariate"].values, model["known_level"].values, strict=True)
    return [Column(str(covariate), str(level)) for covariate, level in pairs]
