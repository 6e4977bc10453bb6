"""What the solver asks of a pass, however that is computed."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._model.prior import Prior
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.working import Working


class Curvature(Protocol):
    """What some samples say of each state's Σ w·q·λλᵀ: the first term of equation A11."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join those of consecutive blocks."""

    def matrices(self, states: slice, moments: Array) -> Array:
        """Return some states' K×K matrices, given their `Sums.moments`."""


class Sums(NamedTuple):
    """Sums over samples, with states along the last axis."""

    cost: float
    moments: Array  # Σ w·q, and then Σ w·q·λ for each component
    data_moments: Array  # Σ w·x·λ
    curvature: Curvature | None  # a sampled pass gathers none

    @classmethod
    def joined(cls, *parts: "Sums") -> "Sums":
        *added, curvature = zip(*parts, strict=True)
        cost, moments, data_moments = (sum(each[1:], each[0]) for each in added)
        return cls(cost, moments, data_moments, curvature[0] and curvature[0].joined(curvature))


class Settled(NamedTuple):
    intensive: Array
    cost: Array  # of each sample, without the prior
    converged: Array

    @classmethod
    def joined(cls, parts: list["Settled"]) -> "Settled":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Pass(Protocol):
    """A fixed Y, and a way to visit blocks. It travels to the workers. See `ranks` for those."""

    @property
    def extensive(self) -> Array: ...

    @property
    def prior(self) -> Prior: ...

    def visit(self, counts: Counts, intensive: Array, ranks: Array) -> tuple[Array, Sums]:
        """Return a block's λ after one step, and the sums at those λ."""

    def approach(self, counts: Counts, intensive: Array, ranks: Array, gain: float) -> Array:
        """Return a block's λ near their best for this Y, at less cost than `settle`'s."""

    def settle(
        self, counts: Counts, intensive: Array, ranks: Array, gain: float, max_steps: int
    ) -> Settled:
        """Bring each λ of a block to where a step would gain less than `gain` nats of KL."""

    def weigh(self, counts: Counts, intensive: Array, ranks: Array) -> tuple[Array, Working]:
        """Return each sample's loss and working counts, under an overdispersed family."""
