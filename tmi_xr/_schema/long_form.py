"""Tables in long form, which have a row for each sample, state and value."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some


def three_columns(columns: Sequence[Hashable] | None) -> list[Hashable]:
    listed = columns is not None and pd.api.types.is_list_like(columns, allow_sets=False)
    names = list(columns) if columns is not None and listed else []
    if isinstance(columns, dict) or len(names) != 3 or len(set(map(str, names))) != 3:
        raise InputError(
            "columns must name three different columns, which hold the sample, the state and the "
            f"value, in that order. It is {columns!r}."
        )
    return names


class LongForm:
    """Numbers the samples and the states as they first appear, a batch of rows at a time.

    Another column describes the samples, or else the states, if it has one value for each.
    """

    def __init__(
        self,
        names: Sequence[Hashable],
        header: list[str],
        error: Callable[[str], InputError] = InputError,
    ) -> None:
        if wrong := [name for name in names if header.count(name) != 1]:  # type: ignore[arg-type]
            raise error(
                f"columns= names {name_some(wrong)}, but each name must be that of one column, and "
                f"the columns are {name_some(header, 20)}."
            )
        self.others = [name for name in header if name not in names and header.count(name) == 1]
        self._sides = _Side(names[0], self.others), _Side(names[1], self.others)

    def positions(self, batch: pd.DataFrame) -> tuple[Array, Array]:
        return self._sides[0].positions(batch), self._sides[1].positions(batch)

    def described(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the labels and the columns of the samples, and of the states, as objects."""
        samples, states = (side.frame() for side in self._sides)
        return samples, states.drop(columns=samples.columns, errors="ignore")


class _Side:
    def __init__(self, name: Hashable, others: list[str]) -> None:
        self._name = name
        self._places: dict[Hashable, int] = {}
        self._columns: dict[str, dict[Hashable, object]] = {other: {} for other in others}

    def positions(self, batch: pd.DataFrame) -> Array:
        self._columns = {n: known for n, known in self._columns.items() if self._agrees(batch, n)}
        codes, labels = pd.factorize(batch[self._name])
        places = [self._places.setdefault(label, len(self._places)) for label in labels.tolist()]
        return np.array(places, np.int64)[codes]

    def _agrees(self, batch: pd.DataFrame, name: str) -> bool:
        """Note the values of new labels in a column, and tell whether each label still has one."""
        try:
            pairs = batch[[self._name, name]].drop_duplicates().astype(object)
        except TypeError:  # cells that are lists
            return False
        known, rows = self._columns[name], pairs.where(pairs.notna(), None).values
        return all(known.setdefault(label, value) == value for label, value in rows)

    def frame(self) -> pd.DataFrame:
        columns = {name: list(known.values()) for name, known in self._columns.items()}
        return pd.DataFrame(columns, pd.Index(list(self._places), object), dtype=object)
