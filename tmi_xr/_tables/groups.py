"""Which states `collapse` adds up, and what it calls the sums."""

import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._schema.coords import storable
from tmi_xr._schema.names import RANKS, coords_over

_UNASSIGNED = "unassigned"


def group_states(data: xr.DataArray, by: str) -> tuple[Array, dict[str, xr.Variable]]:
    """Return each state's group, and the groups' coords, in the order of their labels."""
    coords = coords_over(data, "state")
    if not isinstance(by, str) or by not in coords:
        choices = [name for name in coords if name != "state"]
        raise InputError(
            f"by must name a coord over state, not {by!r}. "
            + (f"The choices are {name_some(choices, 20)}. " if choices else "There is none. ")
            + "Add one with read(path, taxonomy=...) or .assign_coords(name=('state', values))."
        )
    columns = {name: _column(coord) for name, coord in coords.items()}
    lineage = pd.DataFrame({name: columns[name] for name in _lineage_of(by, columns)})
    group = lineage.groupby(list(lineage), dropna=False, sort=False).ngroup().to_numpy()
    first = np.unique(group, return_index=True)[1]
    labels = _labels(lineage.iloc[first])
    order = np.argsort(labels, kind="stable")
    group, first = np.argsort(order)[group], first[order]
    result = {"state": xr.Variable("state", labels[order])}
    for name, column in columns.items():
        codes = pd.factorize(column)[0]
        if name != "state" and (codes == codes[first][group]).all():
            result[name] = coords[name][first]
    return group, result


def _column(coord: xr.Variable) -> pd.Series:
    column = pd.Series(values := storable(coord.to_index()), dtype=values.dtype)
    return column.mask(column == "") if column.dtype == object else column


def _lineage_of(by: str, columns: dict[str, pd.Series]) -> list[str]:
    """Return the coords of the ranks above `by`, highest first, and then `by`."""
    names = {str(name).lower(): name for name in columns}
    above = RANKS[: RANKS.index(by.lower())] if by.lower() in RANKS else ()
    return [*(names[rank] for rank in above if rank in names), by]


def _labels(lineages: pd.DataFrame) -> Array:
    """Label distinct lineages by their last names, and by as many parents as tell them apart."""
    if lineages.shape[1] == 1 and lineages.notna().all(axis=None):
        return lineages.iloc[:, 0].to_numpy()
    names, parents = [], []
    for *ranks, last in lineages.to_numpy():
        above = [str(name) for name in ranks if pd.notna(name)]
        names.append(" ".join([_UNASSIGNED, *above[-1:]]) if pd.isna(last) else str(last))
        parents.append(above[:-1] if pd.isna(last) else above)
    labels = pd.Series(names, dtype=object)
    for n_parents in range(1, lineages.shape[1]):
        for at in np.flatnonzero(labels.duplicated(keep=False)):
            if parents[at]:
                labels[at] = f"{names[at]} ({'; '.join(parents[at][-n_parents:])})"
    # What is still alike differs only in where its gaps are.
    while (repeats := labels.groupby(labels).cumcount()).any():
        labels = labels.where(repeats == 0, labels + " #" + (repeats + 1).astype(str))
    return labels.to_numpy(dtype=object)
