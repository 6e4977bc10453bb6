"""A manifold as the path solvers see it: plain arrays, in a basis that no gauge affects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._geometry.arc import projected_arc
from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._geometry.fisher import independent_directions
from tmi_xr._geometry.friction import Friction, Rates
from tmi_xr._geometry.metric import tensor_of
from tmi_xr._geometry.path_energy import (
    FisherEnergy,
    FrictionEnergy,
    PathEnergy,
    QuickFisherEnergy,
)
from tmi_xr._geometry.relaxation import FIRST_SEGMENTS, Path, easy_path, relax, shortest_path
from tmi_xr._model import Manifold
from tmi_xr._schema.model import Model

_WARMINGS = np.array([0, 0.15, 0.3, 0.5, 0.7, 0.9])[:, None, None]
_QUICK_CELLS = 2**22  # bounds the compiled solver's table of products, and its weights


@dataclass(frozen=True, eq=False)
class Surface:
    """Its methods take the points λ·`to_basis`."""

    manifold: Manifold  # with orthonormal rows for Y
    rates: Rates | None
    to_basis: Array

    @classmethod
    def of(cls, model: Model, dynamics: Dynamics | None) -> "Surface":
        tensor = tensor_of(model, dynamics)
        basis, to_basis = independent_directions(model.extensive.values, model.family)
        rates = tensor.rates if isinstance(tensor, Friction) else None
        return cls(replace(model.manifold, extensive=basis), rates, to_basis)

    @property
    def cost(self) -> int:
        """The work to measure one segment, in cells of a table."""
        return self.manifold.offset.size if self.rates is None else self.rates.cost

    def energy(self) -> PathEnergy:
        if self.rates is None:
            return FisherEnergy(self.manifold)
        return FrictionEnergy(self.manifold, self.rates)

    def geodesics(self, ends: Array, n_segments: int | None = None) -> Iterator[Path]:
        """Yield the geodesic for each pair of `ends`, which have the shape (pair, 2, K)."""
        basis, quick = self.manifold.extensive, None
        if self.rates is None and 0 < basis.size * (len(basis) + 20) <= _QUICK_CELLS:
            quick = QuickFisherEnergy(self.manifold)
        for pair in ends:
            if np.array_equal(*pair):
                count = n_segments or 1
                yield Path(np.tile(pair[0], (count + 1, 1)), np.zeros(count), True)
                continue
            if quick and (path := easy_path(quick, pair, n_segments)):
                yield path
                continue
            energy: PathEnergy
            energy, nodes = self._first_guess(*pair)
            if self.rates is not None:
                energy, nodes = self._friction_guess(relax(energy, nodes).nodes)
            yield shortest_path(energy, partial(relax, energy), nodes, n_segments)

    def _first_guess(self, start: Array, end: Array) -> tuple[FisherEnergy, Array]:
        basis, offset, family = self.manifold.extensive, self.manifold.offset, self.manifold.family
        roots = FisherEnergy(self.manifold).amplitudes(np.stack([start, end]))
        middle = np.square(roots).mean(axis=0)
        flattest = -basis @ (offset + np.log(middle.mean()))
        # Moments about a mean near the path lose fewer digits.
        near = Manifold(family.centred(basis, middle), offset, family)
        energy = FisherEnergy(near)
        guesses = np.stack([np.linspace(start, end, FIRST_SEGMENTS + 1)] * 2)
        guesses[1, 1:-1] = projected_arc(roots, flattest, near, FIRST_SEGMENTS)
        # Between very close ends, the line is the better.
        return energy, guesses[energy.squares(guesses).sum(axis=1).argmin()]

    def _friction_guess(self, fisher_path: Array) -> tuple[PathEnergy, Array]:
        """Warm the Fisher geodesic between its ends, which opens bottlenecks, as far as pays."""
        energy, flattest = self.energy(), -self.manifold.extensive @ self.manifold.offset
        times = np.linspace(0, 1, len(fisher_path))[:, None]
        warmth = _WARMINGS * (4 * times * (1 - times)) ** 0.25
        guesses = fisher_path + warmth * (flattest - fisher_path)
        return energy, guesses[energy.squares(guesses).sum(axis=1).argmin()]
