"""A manifold as the path solvers see it: plain arrays, in a basis that no gauge affects."""

from dataclasses import dataclass

import numpy as np

from tmi_xr._geometry.dynamics import Dynamics
from tmi_xr._geometry.metric import tensor_of
from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.fisher import Fisher, independent_directions
from tmi_xr._kernels.friction import Friction, Rates
from tmi_xr._kernels.path_energy import FisherEnergy, FrictionEnergy, PathEnergy
from tmi_xr._schema.model import Model
from tmi_xr._solvers.arc import projected_arc
from tmi_xr._solvers.geodesic import Path, relax, shortest_path, with_steps

_FIRST_SEGMENTS = 16


@dataclass(frozen=True, eq=False)
class Surface:
    """Its methods take the points λ·`to_basis`."""

    fisher: Fisher  # with orthonormal rows for Y
    rates: Rates | None
    to_basis: Array

    @classmethod
    def of(cls, model: Model, dynamics: Dynamics | None) -> "Surface":
        tensor = tensor_of(model, dynamics)
        basis, to_basis = independent_directions(tensor.extensive, model.family)
        rates = tensor.rates if isinstance(tensor, Friction) else None
        return cls(Fisher(basis, model.offset, model.family), rates, to_basis)

    @property
    def cost(self) -> int:
        """The work to measure one segment, in cells of a table."""
        return self.fisher.offset.size if self.rates is None else self.rates.cost

    def energy(self) -> PathEnergy:
        basis, offset = self.fisher.extensive, self.fisher.offset
        if self.rates is None:
            return FisherEnergy(basis, offset, self.fisher.family)
        return FrictionEnergy(basis, offset, self.rates)

    def geodesic(self, start: Array, end: Array, n_segments: int | None = None) -> Path:
        if np.array_equal(start, end):
            count = n_segments or 1
            return Path(np.tile(start, (count + 1, 1)), np.zeros(count), True)
        energy: PathEnergy
        energy, nodes = self._first_guess(start, end)
        if self.rates is not None:
            # The Fisher geodesic is cheap, and a better guess still.
            nodes, energy = relax(energy, nodes).nodes, self.energy()
        path = shortest_path(energy, nodes)
        return path if n_segments is None else with_steps(energy, path, n_segments)

    def _first_guess(self, start: Array, end: Array) -> tuple[FisherEnergy, Array]:
        basis, offset, family = self.fisher.extensive, self.fisher.offset, self.fisher.family
        roots = FisherEnergy(basis, offset, family).amplitudes(np.stack([start, end]))
        middle = np.square(roots).mean(axis=0)
        flattest = -basis @ (offset + np.log(middle.mean()))
        if family == "gibbs":
            # Moments about a mean near the path lose fewer digits.
            basis = basis - (basis @ middle)[:, None]
        energy = FisherEnergy(basis, offset, family)
        guesses = np.stack([np.linspace(start, end, _FIRST_SEGMENTS + 1)] * 2)
        guesses[1, 1:-1] = projected_arc(roots, flattest, basis, offset, family, _FIRST_SEGMENTS)
        # Between very close ends, the line is the better.
        return energy, guesses[energy.squares(guesses).sum(axis=1).argmin()]
