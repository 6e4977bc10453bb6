"""Tables in long form, which have a row for each sample, state and value."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some


def three_columns(columns: Any) -> tuple[Any, Any, Any]:
    names = tuple(columns) if pd.api.types.is_list_like(columns, allow_sets=False) else ()
    if isinstance(columns, dict) or len(names) != 3 or len(set(map(str, names))) != 3:
        raise InputError(
            "columns must name three different columns, which hold the sample, the state and the "
            f"value, in that order. It is {columns!r}."
        )
    return names[0], names[1], names[2]


def unmatched(names: Collection[Any], header: list[Any]) -> str | None:
    """Say which of the names are not one column each, if any."""
    if wrong := [name for name in names if header.count(name) != 1]:
        return (
            f"columns= names {name_some(wrong)}, but each name must be that of one column, and "
            f"the columns are {name_some(header, 20)}."
        )
    return None


class LongForm:
    """Numbers the samples and the states as they first appear, a batch of rows at a time.

    Another column describes the samples, or else the states, if it has one value for each.
    """

    def __init__(self, sample: Any, state: Any, others: Collection[Any]) -> None:
        self._sides = _Side(sample, others), _Side(state, others)

    def positions(self, batch: pd.DataFrame) -> tuple[Array, Array]:
        return self._sides[0].positions(batch), self._sides[1].positions(batch)

    def described(self) -> list[tuple[list[Any], dict[Any, list[Any]]]]:
        """Return the labels and the columns of the samples, and of the states. A gap is None."""
        samples, states = self._sides
        own = {name: cells for name, cells in states.columns.items() if name not in samples.columns}
        return [(list(samples.labels), samples.columns), (list(states.labels), own)]


class _Side:
    def __init__(self, name: Any, others: Collection[Any]) -> None:
        self._name = name
        self.labels: dict[Any, int] = {}
        self.columns: dict[Any, list[Any]] = {other: [] for other in others}

    def positions(self, batch: pd.DataFrame) -> Array:
        codes, distinct = pd.factorize(batch[self._name])
        labels = self.labels
        places = [labels.setdefault(label, len(labels)) for label in distinct.tolist()]
        if self.columns:
            first_rows = np.unique(codes, return_index=True)[1]
            for name in list(self.columns):
                if not self._agrees(self.columns[name], batch[name], codes, first_rows, places):
                    del self.columns[name]
        return np.array(places, np.int64)[codes]

    @staticmethod
    def _agrees(
        known: list[Any], column: pd.Series, codes: Array, first_rows: Array, places: list[int]
    ) -> bool:
        """Add the new labels' values to `known`, and tell whether each label still has one."""
        try:
            kinds, distinct = pd.factorize(column)
        except TypeError:  # cells that are lists
            return False
        if (kinds != kinds[first_rows][codes]).any():
            return False
        values = [*distinct.tolist(), None]  # a gap has the code −1
        for place, kind in zip(places, kinds[first_rows].tolist(), strict=True):
            if place == len(known):
                known.append(values[kind])
            elif known[place] != values[kind]:
                return False
        return True
