"""A problem whose passes follow the table's entries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._blocks.kept import Kept
from tmi_xr._blocks.scheduler import persist, shared
from tmi_xr._fit.intensive import Intensive
from tmi_xr._fit.problem import Placed, Problem
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.curvature import side_by_side
from tmi_xr._passes.extensive import StateProblem
from tmi_xr._passes.passes import Pass
from tmi_xr._passes.ranks import mixed
from tmi_xr._passes.sampled import ROUGH_GAIN, SampledPass
from tmi_xr._passes.staircase import Staircase
from tmi_xr._solvers.alternating import Descent, Stage

_CELLS_PER_FACTOR = 1000  # that a pass visits for each sample and each state, at first
_WARM_UP = 6  # passes over which that is reached, since early steps dwarf the noise
_CALM_COMPONENTS = 20  # past which a step's noise, which grows as K, ends the long steps sooner
_WHOLE_CELLS_PER_ENTRY = 256  # up to which the last passes can afford every cell
_ENTRIES_PER_STATE = 128  # that stand in for its curvature
_FINEST_GAIN, _GAIN_PER_CELL = 1e-7, 2e-11
_FEWEST_CELLS, _LEAST_SAVING, _CELLS_PER_ENTRY = 2**25, 4, 50  # from which sampling pays


def sampling_pays(n_samples: int, n_states: int, n_entries: int) -> bool:
    least = _LEAST_SAVING * _CELLS_PER_FACTOR * (n_samples + n_states)
    return n_samples * n_states >= max(_FEWEST_CELLS, least, _CELLS_PER_ENTRY * n_entries)


def affords_every_cell(cells: int, n_entries: int) -> bool:
    return cells <= _WHOLE_CELLS_PER_ENTRY * n_entries


@dataclass(frozen=True)
class SampledProblem(Problem):
    method = "sampled"
    has_double = False

    @cached_property
    def stages(self) -> list[Stage]:
        share = min(0.5, _CELLS_PER_FACTOR * (len(self.weight) + self.n_states) / self.cells)
        if affords_every_cell(self.cells, self.n_entries):
            return [Stage(share, 1, 0.7, haste=16), Stage(1, 0.8, 0.7, haste=0.4)]
        noisier = max(1, self.n_free / _CALM_COMPONENTS)
        return [
            Stage(share, 1, 0.7, 3 * noisier),
            Stage(1.4 * share, 0.5, 0.7, 1.2 * noisier),
            Stage(1.9 * share, 0.25, 0.7, 1),
        ]

    @cached_property
    def _entries(self) -> tuple[Any, Kept]:
        """Some of the table's entries for each state, and which samples they belong to."""
        common = [self.state_mass / _ENTRIES_PER_STATE]
        cells, used = zip(*self.sweep.gather(_drawn_entries, [self.ranks], common), strict=True)
        entries = persist([shared(side_by_side(cells))])[0]
        return entries, Kept.of(self.sweep.blocks, np.concatenate(used))

    def pass_at(self, state: Descent, *, drawing: bool = True) -> Pass:
        stage = self.stages[state.stage]
        share = stage.share * (
            min(1, (2 + len(state.losses)) / _WARM_UP) if state.best and not state.stage else 1
        )
        stairs = Staircase.of(self.state_mass, share * self.n_states, self.sample_mass.mean())
        rng = np.random.default_rng([self.seed, len(state.losses)])
        both = stairs.shuffled(self.state_ranks, rng), stairs.shuffled(self.state_ranks, rng)
        return SampledPass(
            state.extensive.astype(np.float32) if drawing else state.extensive,
            self.family,
            self.prior,
            self.state_mass,
            both,
            stage.scale * state.step_length,
        )

    def settle(
        self, intensive: Intensive, extensive: Array, *, gain: float, **limits: Any
    ) -> Placed:
        """Each step is an exact sweep, so a larger table takes fewer."""
        gain = max(gain, float(np.clip(_GAIN_PER_CELL * self.cells, _FINEST_GAIN, ROUGH_GAIN)))
        return super().settle(intensive, extensive, gain=gain, **limits)

    @property
    def marks(self) -> Kept:
        return self._entries[1]

    def steps(self, states: Any) -> list[tuple[Any, ...]]:
        entries = self._entries[0]
        return [(StateProblem.step_from_entries, states, s, entries) for s in self.state_blocks()]


def _drawn_entries(counts: Counts, ranks: Array, least: Array) -> tuple[Rows, Array]:
    """Keep an entry of w·x that is less than its state's `least` by chance, raised to that.

    A sample's entries share their luck, so that few samples serve all states, however many there
    are. Return the entries over (state, sample that has any), and which samples those are.
    """
    cells = sparse.coo_array(counts.rows)
    values, least = cells.data * counts.scale[cells.row], least[cells.col]
    kept = values > (mixed((ranks + 1).astype(np.uint64)) * 2.0**-64)[cells.row] * least
    used = np.bincount(cells.row[kept], minlength=len(ranks)) > 0
    places = cells.col[kept], (np.cumsum(used, dtype=cells.row.dtype) - 1)[cells.row[kept]]
    values = np.maximum(values, least)[kept].astype(np.float32)
    return sparse.csr_array((values, places), (cells.shape[1], used.sum())), used
