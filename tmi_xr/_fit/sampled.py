"""A problem whose passes follow the table's entries."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from tmi_xr._fit.problem import Problem
from tmi_xr._kernels.arrays import Array, Rows
from tmi_xr._kernels.fit.counts import Counts
from tmi_xr._kernels.fit.curvature import DrawnCells
from tmi_xr._kernels.fit.extensive import StateProblem
from tmi_xr._kernels.fit.passes import Pass, Settled
from tmi_xr._kernels.fit.ranks import mixed
from tmi_xr._kernels.fit.sampled import SampledPass
from tmi_xr._kernels.fit.staircase import Staircase
from tmi_xr._solvers.alternating import Descent, Stage

_CELLS_PER_FACTOR = 1000  # that a pass visits for each sample and each state, at first
_WARM_UP = 6  # passes over which that is reached, since early steps dwarf the noise
_CALM_COMPONENTS = 20  # past which a step's noise, which grows as K, ends the long steps sooner
_WHOLE_CELLS_PER_ENTRY = 256  # up to which the last passes can afford every cell
_ENTRIES_PER_STATE = 128  # that stand in for its curvature
_STATES_AT_A_TIME = 2048
_FINEST_GAIN, _GAIN_PER_CELL, _COARSEST_GAIN = 1e-7, 2e-11, 2e-2
_FEWEST_CELLS, _LEAST_SAVING, _CELLS_PER_ENTRY = 2**25, 4, 50  # from which sampling pays


def sampling_pays(n_samples: int, n_states: int, n_entries: int) -> bool:
    least = _LEAST_SAVING * _CELLS_PER_FACTOR * (n_samples + n_states)
    return n_samples * n_states >= max(_FEWEST_CELLS, least, _CELLS_PER_ENTRY * n_entries)


@dataclass(frozen=True)
class SampledProblem(Problem):
    method = "sampled"
    has_double = False

    @cached_property
    def stages(self) -> list[Stage]:
        share = min(0.5, _CELLS_PER_FACTOR * (len(self.weight) + self.n_states) / self.cells)
        if self.cells <= _WHOLE_CELLS_PER_ENTRY * self.n_entries:
            return [Stage(share, 1, 0.7, haste=16), Stage(most_momentum=0.7)]
        noisier = max(1, self.n_free / _CALM_COMPONENTS)
        return [
            Stage(share, 1, 0.7, 3 * noisier),
            Stage(1.4 * share, 0.5, 0.7, 1.2 * noisier),
            Stage(1.9 * share, 0.25, 0.7, 1),
        ]

    @cached_property
    def entries(self) -> Rows:
        """Some of the table's entries for each state, over (state, sample)."""
        common = self.state_mass / _ENTRIES_PER_STATE, self.state_ranks
        return DrawnCells.joined(self.sweep.gather(_drawn_entries, [self.ranks], common)).cells

    def pass_at(self, state: Descent, *, drawing: bool = True) -> Pass:
        stage = self.stages[state.stage]
        share = stage.share * (
            min(1, (2 + len(state.losses)) / _WARM_UP) if state.best and not state.stage else 1
        )
        stairs = Staircase.of(self.state_mass, share * self.n_states, self.sample_mass.mean())
        rng = np.random.default_rng([self.seed, len(state.losses)])
        both = stairs.shuffled(self.state_ranks, rng), stairs.shuffled(self.state_ranks, rng)
        return SampledPass(
            state.extensive,
            self.family,
            self.prior,
            self.state_mass,
            both,
            stage.scale * state.step_length,
        )

    def approach(self, intensive: Array, extensive: Array, gain: float) -> Array:
        way, n_steps = (
            self.pass_at(Descent(intensive, extensive, False)),
            4 if gain > _COARSEST_GAIN else 10,
        )
        return np.vstack(self.sweep.gather(_approach, [intensive], [way, n_steps]))

    def settle(self, intensive: Array, extensive: Array, *, gain: float, **limits: Any) -> Settled:
        """Each step is an exact sweep, so a larger table takes fewer."""
        gain = max(gain, float(np.clip(_GAIN_PER_CELL * self.cells, _FINEST_GAIN, _COARSEST_GAIN)))
        return super().settle(intensive, extensive, gain=gain, **limits)

    def step_of(self, states: StateProblem) -> Array:
        step = partial(states.step_from_entries, self.entries, states.spread(self.sample_mass))
        return self.in_parts(step, _STATES_AT_A_TIME)


def _approach(counts: Counts, intensive: Array, way: SampledPass, n_steps: int) -> Array:
    return way.approach(counts, intensive, n_steps)


def _drawn_entries(counts: Counts, ranks: Array, least: Array, state_ranks: Array) -> DrawnCells:
    """Keep an entry of w·x that is less than its state's `least` by chance, raised to that."""
    cells = sparse.coo_array(counts.rows)
    values, least = cells.data * counts.scale[cells.row], least[cells.col]
    keys = (ranks[cells.row] * len(state_ranks) + state_ranks[cells.col] + 1).astype(np.uint64)
    kept = values > mixed(keys) * 2.0**-64 * least
    parts = np.maximum(values, least)[kept].astype(np.float32), (cells.col[kept], cells.row[kept])
    return DrawnCells(sparse.csr_array(parts, cells.shape[::-1]))
