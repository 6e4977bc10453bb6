"""The arguments of a fit, and the problem that they make of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse.csgraph import laplacian

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError
from tmi_xr._fit.dispersion import MOST_DISPERSION
from tmi_xr._fit.problem import Problem, build_problem
from tmi_xr._fit.sampled import SampledProblem, sampling_pays
from tmi_xr._fit.weights import RULES, automatic_ridge, sample_weights
from tmi_xr._model import FAMILIES, with_dispersion
from tmi_xr._model.prior import Prior
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import non_negative, one_of, seed_of, whole_number
from tmi_xr._schema.graph import as_graph
from tmi_xr._schema.model import as_model

KINDS = {kind.method: kind for kind in (Problem, SampledProblem)}
_LEAST_SAMPLED_TOL, _LEAST_SAMPLED_RIDGE = 1e-4, 0.3  # the second as a share of the automatic one
_MOST_COMPONENTS = 1000
_MOST_SMOOTH_ENTRIES = 2**27  # d·K², which a smoothness term holds at once


@dataclass
class Settings:
    """As `fit` documents them."""

    n_components: int
    family: str
    weights: Any = "total"
    ridge: float | str = "auto"
    pseudocount: float = 0
    baseline: bool = False
    covariates: str | Sequence[str] | None = None
    graph: Any = None
    smoothness: float = 0
    init: xr.Dataset | None = None
    dispersion: float | str = 0
    missing: Any = None
    method: str = "auto"
    tol: float | None = None
    max_iter: int = 1000
    rng: Any = 0
    checkpoint: Any = None
    storage_options: dict[str, Any] | None = None
    progress: bool | None = None

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> "Settings":
        """Pick the settings out of a method's arguments."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        self.n_components = whole_number("n_components", self.n_components)
        self.max_iter = whole_number("max_iter", self.max_iter)
        self.pseudocount = non_negative("pseudocount", self.pseudocount)
        self.smoothness = non_negative("smoothness", self.smoothness)
        self.likelihood = FAMILIES[one_of("family", self.family, FAMILIES)]
        if not (isinstance(self.dispersion, str) and self.dispersion == "auto"):
            self.dispersion = non_negative("dispersion, if not 'auto',", self.dispersion)
            if self.dispersion > MOST_DISPERSION:
                raise InputError(
                    f"dispersion is φ, and may be {MOST_DISPERSION:,.0f} at most. If "
                    f"{self.dispersion:g} is 1/φ, pass its inverse. Or pass 'auto'."
                )
        if self.dispersion and self.pseudocount:
            raise InputError(
                "dispersion describes the counts as they were observed, so it cannot be used with "
                "a pseudocount. Leave pseudocount= out: the ridge keeps the model finite."
            )
        start: Any = self.dispersion
        if isinstance(start, str):
            start = None if self.init is None else as_model(self.init).likelihood.dispersion or None
        self.likelihood = with_dispersion(self.likelihood, start)
        if not (isinstance(self.ridge, str) and self.ridge == "auto"):
            self.ridge = non_negative("ridge, if not 'auto',", self.ridge)
        if self.tol is not None:
            self.tol = non_negative("tol", self.tol)
        one_of("method", self.method, ("auto", *KINDS))
        if self.method == "sampled" and (self.smoothness or not self.likelihood.log_linear):
            clash = "smoothness" if self.smoothness else f"family={self.family!r}"
            raise InputError(f"method='sampled' cannot be used with {clash}. Use method='exact'.")
        if self.smoothness and self.graph is None:
            raise InputError("smoothness needs a graph: pass graph=tmi_xr.state_graph(ds, ...).")
        if self.smoothness and self.ridge == 0:
            raise InputError(
                "smoothness needs a ridge above 0, or Y would escape it by shrinking while λ "
                "grows. Use ridge='auto'."
            )

    def check_size(self, n_samples: int, n_states: int) -> None:
        free_states = n_states - self.likelihood.normalised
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

    def tolerance(self, cells: int) -> float:
        """By default a small table, where passes cost little, is fitted more closely."""
        return float(np.clip(2.5e-11 * cells, 1e-6, 5e-4)) if self.tol is None else self.tol

    def recipe(self, mean_weight: float) -> dict[str, Any]:
        """Return the attrs by which a model treats new samples as it did its own."""
        recipe = {"tmi_pseudocount": self.pseudocount}
        if not isinstance(self.weights, str):
            return {**recipe, "tmi_weights": "given", "tmi_mean_weight": mean_weight}
        rule = self.weights if self.weights in RULES else f"coord:{self.weights}"
        return {**recipe, "tmi_weights": rule}

    def problem(self, samples: Samples, known: Array) -> Problem:
        family, size = self.likelihood, self.n_components + known.shape[1]
        samples.check_likelihood(family)
        weight = sample_weights(self.weights, samples, family)
        mass = family.mass(weight, samples.totals).mean()
        automatic = automatic_ridge(samples, mass, self.n_components)
        ridge = automatic if isinstance(self.ridge, str) else self.ridge
        prior = Prior.even(self.n_components, ridge, self._laplacian(samples.states, size))
        kind = self.kind(len(samples), samples.width, samples.n_entries, ridge / automatic)
        seed = seed_of(self.rng, 2**62)
        return build_problem(samples, family, weight, known, prior, seed=seed, kind=kind)

    def kind(
        self, n_samples: int, n_states: int, n_entries: int, ridge_share: float = 1
    ) -> type[Problem]:
        """Draws are too noisy for a fine `tol`, and for the wild logits of a weak ridge."""
        if self.method != "auto":
            return KINDS[self.method]
        suits = (
            self.likelihood.log_linear
            and not (self.smoothness or self.pseudocount)
            and ridge_share >= _LEAST_SAMPLED_RIDGE
            and (self.tol is None or self.tol >= _LEAST_SAMPLED_TOL)
        )
        return (
            SampledProblem if suits and sampling_pays(n_samples, n_states, n_entries) else Problem
        )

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
