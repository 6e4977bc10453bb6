"""The penalty on λ and Y. Here each factor is a list of points, with its free components first."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from tmi_xr._arrays import Array, Rows
from tmi_xr._model.gauge import balancing

USUAL_RIDGE = 3.0  # in counts; of fixed ridges it suits the most tables, so learning starts there
KNOWN_SHARE = 1e-3  # of a ridge: enough to keep a known component's Y finite


class Moments(NamedTuple):
    """All that a prior needs to know of one factor's points p, each with its information i."""

    count: int  # type: ignore[assignment]
    plain: Array  # Σ (1, p)(1, p)ᵀ
    weighted: Array  # Σ i·(1, p)(1, p)ᵀ

    @classmethod
    def of(cls, points: Array, information: Array) -> Self:
        rows = np.column_stack([np.ones(len(points), points.dtype), points])
        plain = rows.T @ rows
        rows *= np.sqrt(information)[:, None]
        return cls(len(points), plain.astype(np.float64), (rows.T @ rows).astype(np.float64))

    def __add__(self, other: "Moments") -> "Moments":  # type: ignore[override]
        return Moments(
            self.count + other.count, self.plain + other.plain, self.weighted + other.weighted
        )

    def mapped(self, change: Array, shift: Array | float = 0) -> "Moments":
        """Return the moments of (p − shift)·change."""
        both = block_diag(1, change)
        both[0, 1:] = -(np.zeros(len(change)) + shift) @ change
        return Moments(self.count, both.T @ self.plain @ both, both.T @ self.weighted @ both)

    def spread(self, size: int, *, centred: bool) -> Array:
        """Return the weighted covariance or second moment of the first components."""
        scaled = self.weighted[: size + 1, : size + 1] / self.weighted[0, 0]
        return scaled[1:, 1:] - centred * np.outer(scaled[0, 1:], scaled[0, 1:])


class Penalty(NamedTuple):
    """½·pᵀ(base + i·slope)p on each point p of one factor, given its information i."""

    base: Array
    slope: Array

    @classmethod
    def even(cls, size: int, strength: float) -> Self:
        return cls(strength * np.eye(size), np.zeros((size, size)))

    def gradient(self, points: Array, information: Array) -> Array:
        points = points[:, : len(self.base)]
        base, slope = (part.astype(points.dtype) for part in self)
        return points @ base + information[:, None].astype(points.dtype) * (points @ slope)

    def total(self, moments: Moments) -> float:
        own = slice(1, 1 + len(self.base))
        plain, weighted = moments.plain[own, own], moments.weighted[own, own]
        return 0.5 * float(np.vdot(self.base, plain) + np.vdot(self.slope, weighted))

    def precisions(self, information: Array) -> Array:
        return self.base + information[:, None, None] * self.slope

    def centre(self, moments: Moments) -> Array:
        """Return the point whose removal from every point lowers the penalty the most."""
        own = slice(1, 1 + len(self.base))
        whole = moments.count * self.base + moments.weighted[0, 0] * self.slope
        if not whole.any():
            return moments.plain[0, own] / moments.count
        pull = self.base @ moments.plain[0, own] + self.slope @ moments.weighted[0, own]
        return np.linalg.solve(whole, pull)

    def mapped(self, back: Array) -> "Penalty":
        """Return the same penalty on points p′, where p = p′·back."""
        return Penalty(*(back @ part @ back.T for part in self))


class Factors(NamedTuple):
    """What a prior sees of a fit."""

    of_samples: Moments
    of_states: Moments
    sample_information: Array  # a few values, each of which stands for as many samples
    state_information: Array
    normalised: bool  # see `Family`


@dataclass(frozen=True)
class Prior:
    """A `Penalty` on each factor. Known λ bear none.

    With a Laplacian, Y also bears equation 9's (smoothness/2)·Σ n_ab‖Y_a − Y_b‖².
    """

    on_samples: Penalty
    on_free_states: Penalty
    known_ridge: float = 0.0  # on the Y of the known components
    count_weight: float = 1.0  # what one count weighs in the loss
    laplacian: Rows | None = None  # of the graph, times the smoothness
    constant: float = 0.0  # makes the objectives under two learned priors comparable
    is_fixed: ClassVar[bool] = False  # whether `learned` leaves it alone
    prunes: ClassVar[bool] = False  # whether it shrinks to nothing what the data do not support

    @classmethod
    def of(
        cls, n_free: int, ridge: float, count_weight: float = 1.0, laplacian: Rows | None = None
    ) -> Self:
        """Return the prior that a fit begins with."""
        even = Penalty.even(n_free, ridge)
        return cls(even, even, KNOWN_SHARE * ridge, count_weight, laplacian)

    @property
    def n_free(self) -> int:
        return len(self.on_samples.base)

    @property
    def strength(self) -> float:
        """The ridge that is about as strong, in a component of middling strength."""
        products = np.linalg.eigvals(self.on_samples.base @ self.on_free_states.base)
        return float(np.sqrt(np.median(np.abs(products))))

    def on_states(self, size: int) -> Penalty:
        """Return the penalty on Y's free and known components together."""
        known = Penalty.even(size - self.n_free, self.known_ridge)
        return Penalty(*map(block_diag, self.on_free_states, known))

    def shares(self, size: int) -> Array:
        """Return how much of the smoothness term each component bears."""
        return np.where(np.arange(size) < self.n_free, 1.0, KNOWN_SHARE)

    def roughness(self, extensive: Array) -> Array:
        """Return Yᵀ·L·Y, or zeros without a Laplacian L."""
        if self.laplacian is None:
            return np.zeros((extensive.shape[1],) * 2)
        return extensive.T @ (self.laplacian @ extensive)

    def total(self, of_samples: Moments, of_states: Moments, roughness: Array) -> float:
        size = len(roughness)
        ridges = self.on_samples.total(of_samples) + self.on_states(size).total(of_states)
        return ridges + 0.5 * float(self.shares(size) @ roughness.diagonal()) + self.constant

    def times(self, factor: float) -> Self:
        """Return the prior for a loss that is multiplied by this, as the information then is."""
        return replace(
            self,
            on_samples=self.on_samples._replace(base=factor * self.on_samples.base),
            on_free_states=self.on_free_states._replace(base=factor * self.on_free_states.base),
            known_ridge=factor * self.known_ridge,
            count_weight=factor * self.count_weight,
            laplacian=None if self.laplacian is None else factor * self.laplacian,
            constant=factor * self.constant,
        )

    def with_count_weight(self, weight: float) -> Self:
        """Return the prior for a new estimate of what a count weighs."""
        return replace(self, count_weight=weight)

    def in_gauge(self, change: Array, back: Array) -> Self:
        """Return the prior after λ → λ·change and Y → back·Y, which may drop components."""
        return replace(
            self,
            on_samples=self.on_samples.mapped(back),
            on_free_states=self.on_free_states.mapped(change.T),
        )

    def best_gauge(self, factors: Factors, roughness: Array) -> Array:
        """Return the T, for λ → λ·T, that the next pass should work in."""
        return np.eye(len(roughness))

    def learned(self, factors: Factors) -> Self:
        """Return the prior that suits these factors better."""
        return self

    def _without_known(self, factors: Factors, roughness: Array, penalty: Penalty) -> Array:
        """Return the T that moves what the known components can explain out of the free ones."""
        change, free, known = np.eye(len(roughness)), slice(self.n_free), slice(self.n_free, None)
        plain, weighted = (part[1:, 1:] for part in factors.of_samples[1:])
        of_known = self.known_ridge * factors.of_states.plain[1:, 1:] + KNOWN_SHARE * roughness
        pull = plain[known, free] @ penalty.base + weighted[known, free] @ penalty.slope
        # Known λ have the identity as their plain second moment, so this basis parts them.
        values, vectors = np.linalg.eigh(weighted[known, known])
        systems = factors.of_samples.count * penalty.base + values[:, None, None] * penalty.slope
        right = vectors.T @ (pull - of_known[known, free])
        shifts = np.linalg.solve(systems + of_known[free, free], right[..., None])[..., 0]
        change[known, free] = -vectors @ shifts
        return change


@dataclass(frozen=True)
class Ridge(Prior):
    """(ridge/2)·(‖λ‖² + ‖Y‖²), in whichever gauge makes that least."""

    is_fixed = True

    def in_gauge(self, change: Array, back: Array) -> Self:
        even = Penalty.even(len(back), self.strength)
        return replace(self, on_samples=even, on_free_states=even)

    def best_gauge(self, factors: Factors, roughness: Array) -> Array:
        ridge, free = self.strength or 1.0, slice(self.n_free)  # without one, any T would do
        change = self._without_known(factors, roughness, Penalty.even(self.n_free, ridge))
        of_samples = ridge * factors.of_samples.mapped(change).plain[1:, 1:]
        of_states = ridge * factors.of_states.plain[1:, 1:] + roughness
        change[:, free] = change[:, free] @ balancing(of_samples[free, free], of_states[free, free])
        return change
