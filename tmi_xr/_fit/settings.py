"""The arguments of a fit, and the problem that they make of a table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd
import xarray as xr
from scipy.sparse.csgraph import laplacian

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError
from tmi_xr._fit.building import build_problem
from tmi_xr._fit.learning import Learner
from tmi_xr._fit.plan import METHODS, Plan, Shape
from tmi_xr._fit.weights import RULES, count_weight, sample_weights
from tmi_xr._model import FAMILIES, PRIORS, Family, with_dispersion
from tmi_xr._model.overdispersed import MOST_DISPERSION, first_dispersion
from tmi_xr._model.prior import USUAL_RIDGE, Ridge
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import Seed, non_negative, one_of, seed_of, whole_number
from tmi_xr._schema.graph import as_graph
from tmi_xr._schema.model import as_model
from tmi_xr._store import Location, StorageOptions

# Draws are too noisy for a finer tol, and for the wild logits under a ridge of fewer counts.
_LEAST_SAMPLED_TOL, _LEAST_SAMPLED_RIDGE = 1e-4, 1.0
_MOST_COMPONENTS = 1000  # each sample's curvature then takes 8 MB
_MOST_CHOSEN = 50  # past it, fits take longer and neighbours are no better
_FEWEST_FREE_CELLS = 10  # from which a variance is known to within a half
_MOST_SMOOTH_ENTRIES = 2**27  # d·K², which a smoothness term holds at once


@dataclass
class Settings:
    """As `fit` documents them."""

    n_components: int | str
    family: str
    weights: str | xr.DataArray = "total"
    ridge: float | str = "auto"
    pseudocount: float = 0
    baseline: bool = True
    covariates: str | Sequence[str] | None = None
    graph: Rows | None = None
    smoothness: float = 0
    init: xr.Dataset | None = None
    dispersion: float | str = "auto"
    missing: xr.DataArray | str | None = None
    method: str = "auto"
    tol: float | None = None
    max_iter: int = 1000
    rng: Seed = 0
    checkpoint: str | os.PathLike[str] | Location | None = None
    storage_options: StorageOptions = None
    progress: bool | None = None

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> "Settings":
        """Pick the settings out of a method's arguments."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        if not _is_auto(self.n_components):
            self.n_components = whole_number("n_components, if not 'auto',", self.n_components)
        self.max_iter = whole_number("max_iter", self.max_iter)
        self.pseudocount = non_negative("pseudocount", self.pseudocount)
        self.smoothness = non_negative("smoothness", self.smoothness)
        self.plain = FAMILIES[one_of("family", self.family, FAMILIES)]
        if not _is_auto(self.dispersion):
            self.dispersion = non_negative("dispersion, if not 'auto',", self.dispersion)
            if self.dispersion > MOST_DISPERSION:
                raise InputError(
                    f"dispersion is φ, and may be {MOST_DISPERSION:,.0f} at most. If "
                    f"{self.dispersion:g} is 1/φ, pass its inverse. Or pass 'auto'."
                )
            if self.dispersion and self.pseudocount:
                raise InputError(
                    "dispersion describes the counts as they were observed, so it cannot be used "
                    "with a pseudocount. Leave pseudocount= out: the prior keeps the model finite."
                )
        if not (isinstance(self.ridge, str) and self.ridge in PRIORS):
            self.ridge = non_negative("ridge, if not 'auto',", self.ridge)
        if self.tol is not None:
            self.tol = non_negative("tol", self.tol)
        one_of("method", self.method, ("auto", *METHODS))
        if self.method == "sampled" and self.smoothness:
            raise InputError("method='sampled' cannot be used with smoothness. Use method='exact'.")
        if self.smoothness and self.graph is None:
            raise InputError("smoothness needs a graph: pass graph=tmi_xr.state_graph(ds, ...).")
        if self.smoothness and self.ridge == 0:
            raise InputError(
                "smoothness needs a ridge above 0, or Y would escape it by shrinking while λ "
                "grows. Use ridge='auto'."
            )

    @property
    def chooses_size(self) -> bool:
        return _is_auto(self.n_components) and self.init is None

    def first_size(self, n_samples: int, n_states: int) -> int:
        """Return the number of components that a fit begins with, or refuse it."""
        free_states = n_states - self.plain.normalised
        if not free_states:
            raise InputError(
                "With one state every distribution is the same, so no n_components can be fitted. "
                "Check that the table is not transposed or filtered too far."
            )
        most = min(n_samples, free_states, _MOST_COMPONENTS)
        if isinstance(self.n_components, str):
            if self.init is not None:
                return len(as_model(self.init).extensive)
            return max(1, min(most, n_samples - 1, _MOST_CHOSEN))
        if self.n_components > most:
            raise InputError(
                f"n_components={self.n_components} is more than a table of {n_samples:,} samples "
                f"and {n_states:,} states allows. Use {most} or fewer."
            )
        return self.n_components

    def tolerance(self, cells: int) -> float:
        """By default a small table, where passes cost little, is fitted more closely."""
        if self.tol is not None:
            return self.tol
        # A learned prior holds the rare states, whose slow drift a fit under a ridge must follow.
        looser = 10 if isinstance(self.ridge, str) else 1
        return min(looser * max(2.5e-11 * cells, 1e-6), 5e-4)

    def recipe(self, mean_weight: float) -> dict[str, str | float]:
        """Return the attrs by which a model treats new samples as it did its own."""
        recipe: dict[str, str | float] = {"tmi_pseudocount": self.pseudocount}
        if not isinstance(self.weights, str):
            return {**recipe, "tmi_weights": "given", "tmi_mean_weight": mean_weight}
        rule = self.weights if self.weights in RULES else f"coord:{self.weights}"
        return {**recipe, "tmi_weights": rule}

    def likelihood(self, samples: Samples) -> Family:
        """Return the family, with the φ that a fit begins at."""
        if not isinstance(self.dispersion, str):
            samples.check_likelihood(family := with_dispersion(self.plain, self.dispersion))
            return family
        # Factors that leave hardly a cell free would do all that φ does, and so it has no meaning.
        size = 1 + (1 if isinstance(self.n_components, str) else self.n_components)
        n_left = max(len(samples) - size, 0) * max(samples.width - size, 0)
        if self.pseudocount or not samples.survey.of_counts or n_left < _FEWEST_FREE_CELLS:
            return self.plain
        given = 0 if self.init is None else as_model(self.init).likelihood.dispersion
        return with_dispersion(
            self.plain, given or first_dispersion(self.plain, samples.totals, samples.n_entries)
        )

    def learner(self, samples: Samples, known: Array) -> Learner:
        n_free, family = self.first_size(len(samples), samples.width), self.likelihood(samples)
        if self.chooses_size and not samples.survey.of_counts:
            half = min(len(samples), samples.width) // 2  # the rest shows the noise
            n_free = max(1, min(n_free, half))
        size, weight = n_free + known.shape[1], sample_weights(self.weights, samples, family)
        one_count, least = count_weight(samples, family.mass(weight, samples.totals))
        graph = self._laplacian(samples.states, size)
        # A learned scale would escape the smoothness term.
        kind = PRIORS[self.ridge] if isinstance(self.ridge, str) and graph is None else Ridge
        ridge = USUAL_RIDGE * one_count if isinstance(self.ridge, str) else self.ridge
        plan = self.plan(Shape.of(samples), size, ridge / one_count)
        prior, seed = kind.of(n_free, ridge, one_count, graph), seed_of(self.rng, 2**62)
        problem = build_problem(samples, family, weight, known, prior, plan, seed)
        return Learner(
            problem,
            learns_dispersion=_is_auto(self.dispersion) and family is not family.plain,
            chooses_size=self.chooses_size,
            least_count_weight=least and least / problem.unit,
        )

    def plan(self, shape: Shape, size: int, ridge_in_counts: float = USUAL_RIDGE) -> Plan:
        method = self.method
        if method == "auto":
            suits = (
                not (self.smoothness or self.pseudocount)
                and ridge_in_counts >= _LEAST_SAMPLED_RIDGE
                and (self.tol is None or self.tol >= _LEAST_SAMPLED_TOL)
            )
            method = "sampled" if suits and shape.sampling_pays else "exact"
        return Plan.of(method, shape, size, smooth=bool(self.smoothness))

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


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"
