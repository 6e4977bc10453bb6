"""The arguments of a fit, and the objective that they make of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse.csgraph import laplacian

from tmi_xr._errors import InputError
from tmi_xr._fit.objective import Objective, sweep_of
from tmi_xr._fit.weights import automatic_ridge, sample_weights
from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._kernels.families import FAMILIES, Family
from tmi_xr._kernels.fit.prior import Prior
from tmi_xr._kernels.fit.ranks import ranks_of, refined_keys
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import non_negative, one_of, whole_number
from tmi_xr._schema.graph import as_graph

_MOST_COMPONENTS = 1000
_MOST_SMOOTH_ENTRIES = 2**27  # d·K², which a smoothness term holds at once


@dataclass
class Settings:
    """As `fit` documents them."""

    n_components: int
    family_name: str
    weights: Any
    ridge: float | str
    pseudocount: float
    baseline: bool
    covariates: str | Sequence[str] | None
    graph: Any
    smoothness: float
    init: xr.Dataset | None
    tol: float | None
    max_iter: int
    rng: Any
    progress: bool | None

    def __post_init__(self) -> None:
        self.n_components = whole_number("n_components", self.n_components)
        self.max_iter = whole_number("max_iter", self.max_iter)
        self.pseudocount = non_negative("pseudocount", self.pseudocount)
        self.smoothness = non_negative("smoothness", self.smoothness)
        self.family: Family = FAMILIES[one_of("family", self.family_name, FAMILIES)]
        if not (isinstance(self.ridge, str) and self.ridge == "auto"):
            self.ridge = non_negative("ridge, if not 'auto',", self.ridge)
        if self.tol is not None:
            self.tol = non_negative("tol", self.tol)
        if self.smoothness and self.graph is None:
            raise InputError("smoothness needs a graph: pass graph=tmi_xr.state_graph(ds, ...).")
        if self.smoothness and self.ridge == 0:
            raise InputError(
                "smoothness needs a ridge above 0, or Y would escape it by shrinking while λ "
                "grows. Use ridge='auto'."
            )

    def check_size(self, n_samples: int, n_states: int) -> None:
        free_states = n_states - self.family.normalised
        if not free_states:
            raise InputError(
                "With one state every distribution is the same, so no n_components can be fitted. "
                "Check that the table is not transposed or filtered too far."
            )
        most = min(n_samples, free_states, _MOST_COMPONENTS)
        if self.n_components > most:
            raise InputError(
                f"n_components={self.n_components} is more than a table of {n_samples:,} samples "
                f"and {n_states:,} states allows. Use {most} or fewer."
            )

    def seed(self) -> int:
        try:
            return int(np.random.default_rng(self.rng).integers(2**62))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"rng must be a whole number of 0 or more or a NumPy Generator, not {self.rng!r}."
            ) from error

    def tolerance(self, cells: int) -> float:
        """By default a small table, where passes cost little, is fitted more closely."""
        return float(np.clip(2.5e-11 * cells, 1e-6, 5e-4)) if self.tol is None else self.tol

    def objective(
        self, samples: Samples, states: pd.Index, known: Array
    ) -> tuple[Objective, float]:
        """Return the objective, and the unit in which it counts."""
        weight = sample_weights(self.weights, samples, self.family)
        unit = float(self.family.mass(weight, samples.totals).mean())
        ridge = automatic_ridge(samples, unit) if isinstance(self.ridge, str) else self.ridge
        size = self.n_components + known.shape[1]
        prior = Prior.even(self.n_components, ridge, self._laplacian(states, size))
        sweep = sweep_of(samples, weight / unit, self.family, repeated=True)
        keys = np.ones(len(states), np.uint64)
        for _ in range(2):
            common = samples.survey.smallest.min(), keys
            sample_keys, keys = sweep.rows_and_total(refined_keys, lambda *p: sum(p), [], common)
        objective = Objective(
            sweep=sweep,
            totals=samples.totals,
            weight=weight / unit,
            known=known,
            n_states=samples.width,
            n_entries=int(samples.survey.n_positive.sum()),
            family=self.family,
            prior=prior.times(1 / unit),
            seed=self.seed(),
            ranks=ranks_of(sample_keys, samples.labels),
            state_ranks=ranks_of(keys, states),
        )
        return objective, unit

    def _laplacian(self, states: pd.Index, size: int) -> Rows | None:
        graph = None if self.graph is None else as_graph(self.graph, states)
        if not self.smoothness:
            return None
        if len(states) * size**2 > _MOST_SMOOTH_ENTRIES:
            raise InputError(
                f"With smoothness, states × components² may be {_MOST_SMOOTH_ENTRIES:,} at most, "
                f"and here it is {len(states) * size**2:,}. Use fewer of either."
            )
        return self.smoothness * laplacian(graph).tocsr()
