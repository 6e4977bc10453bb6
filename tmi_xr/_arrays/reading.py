"""From the rows that are stored to the rows that are meant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows, dense

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Reading:
    """What the numbers in a row mean."""

    # Counts and logits are normalised. Log rates are those of independent Poisson counts.
    form: Literal["counts", "logits", "log_rates"] = "counts"
    n_factors: int = 1  # a row is this many independent distributions, end to end
    pseudocount: float = 0.0


@dataclass(frozen=True)
class Reader:
    """Turns a stored block into rows over the wanted states. It travels to the workers."""

    reading: Reading
    expand: Callable[[Array], Array] | None = None  # from λ to logits
    columns: Array | None = None  # the stored column of each wanted one, or −1

    def rows(self, stored: Rows) -> Rows:
        if self.reading.form != "counts":
            logs = self.expand(dense(stored)) if self.expand else dense(stored)
            wanted = self.columns
            return logs if wanted is None else np.where(wanted < 0, -np.inf, logs[:, wanted])
        if self.columns is None:
            return stored
        places = np.flatnonzero(self.columns >= 0)
        rows = sparse.csr_array(stored)[:, self.columns[places]].sorted_indices()
        parts = rows.data, places.astype(rows.indices.dtype)[rows.indices], rows.indptr
        return sparse.csr_array(parts, shape=(rows.shape[0], len(self.columns)))

    def __call__(self, stored: Rows, function: Callable[..., _Result], *args: object) -> _Result:
        """Return `function(rows, reading, *args)`, with the rows in float64."""
        return function(self.rows(stored).astype(np.float64, copy=False), self.reading, *args)
