"""How the passes over a table of some size are computed."""

from typing import NamedTuple, Self

import numpy as np

from tmi_xr._samples.samples import Samples

METHODS = ("exact", "sampled")
_EXACT_CURVATURE_WORK = 2**30  # cells × K², up to which a fit takes less time than compiling would
_DOUBLE_BELOW_CELLS = 2**16  # so small that float64 costs nothing
_CURVATURE_ENTRIES = 2**23  # of the samples' curvature, which a task holds at once
_SETUP_ROWS = 100  # laying out Y's pairs costs as much as this many rows of cells do
_CELLS_PER_FACTOR = 600  # that a sampled pass visits for each sample and each state, at first
_FEWEST_CELLS, _LEAST_SAVING, _CELLS_PER_ENTRY = 2**25, 4, 50  # from which sampling pays
_WHOLE_CELLS_PER_ENTRY = 256  # up to which the last passes can afford every cell
_CLOSING_STATES = 8192  # that a sample meets when it is placed, which puts its KL within about 0.02


class Shape(NamedTuple):
    n_samples: int
    n_states: int
    n_entries: int

    @classmethod
    def of(cls, samples: Samples) -> Self:
        return cls(len(samples), samples.width, samples.n_entries)

    @property
    def affords_every_cell(self) -> bool:
        return self.cells <= _WHOLE_CELLS_PER_ENTRY * self.n_entries

    @property
    def cells(self) -> int:
        return self.n_samples * self.n_states

    @property
    def sampling_pays(self) -> bool:
        least = _LEAST_SAVING * _CELLS_PER_FACTOR * (self.n_samples + self.n_states)
        return self.cells >= max(_FEWEST_CELLS, least, _CELLS_PER_ENTRY * self.n_entries)


class Stage(NamedTuple):
    """Passes of one kind, which go on until the objective falls by less than `looseness`·tol."""

    n_met: float = 0  # states that a usual sample meets; 0 for all, or else losses are estimates
    scale: float = 1.0  # of the steps; shorter ones average the noise of more passes
    most_momentum: float = 0.9
    looseness: float = 1.0


class Plan(NamedTuple):
    method: str
    exact_curvature: bool  # see `Pass`
    stages: list[Stage]
    closing_states: float  # 0 for all
    double: bool = False  # whether cells are worked out in float64

    @classmethod
    def of(cls, method: str, shape: Shape, size: int, *, smooth: bool = False) -> Self:
        """Plan for `size` components, free and known. A smoothness term needs exact curvature."""
        work = (shape.n_samples + _SETUP_ROWS) * shape.n_states * size**2
        n_met = _CELLS_PER_FACTOR * (shape.n_samples + shape.n_states) / shape.n_samples
        if method == "exact" or shape.n_states <= _CELLS_PER_FACTOR / 2:
            exact = smooth or work <= _EXACT_CURVATURE_WORK
            return cls(method, exact, [Stage()], 0, exact and shape.cells < _DOUBLE_BELOW_CELLS)
        n_met = min(n_met, shape.n_states / 2)
        # The last stage averages the noise of the draws, in shorter steps, or has none.
        stages = [Stage(n_met, 1, 0.7, 4), Stage(1.5 * n_met, 0.4, 0.7, 1.5)]
        if shape.affords_every_cell:
            stages = [Stage(n_met, 1, 0.7, 16), Stage(0, 1, 0.7, 1)]
        return cls(method, False, stages, _CLOSING_STATES * (shape.n_states > 2 * _CLOSING_STATES))

    @property
    def dtype(self) -> type[np.floating]:
        """The type of the factors in a pass, which is float32 for compiled code."""
        return np.float64 if self.double or self.exact_curvature else np.float32

    def most_rows(self, size: int) -> int:
        """Return how many samples a block may have."""
        return max(1, _CURVATURE_ENTRIES // max(size, 1) ** (1 + self.exact_curvature))
