"""Which cells a sampled pass visits, beside the table's own entries.

Samples fall into groups, and all of a group meet the same states, in one dense product. The groups
stand in a ring. Each state meets a run of them, which starts at random and is the longer the
commoner the state is. Deep samples stand in smaller rings, so they meet more states.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array

_FLATTENING = 0.8  # a state's chance goes as this power of its mass
_SHRINK = 4  # of the ring, for samples that many times deeper


class Drawn(NamedTuple):
    """Some rows, and the states that they meet."""

    rows: Array
    states: Array
    weights: Array  # one over each state's chance


class Staircase(NamedTuple):
    ring: int  # a power of two
    runs: Array
    starts: Array
    usual_mass: float  # of a sample

    @classmethod
    def of(cls, state_mass: Array, n_states: float, usual_mass: float) -> "Staircase":
        """Choose runs so that a sample of the usual mass meets about `n_states` states."""
        if n_states >= len(state_mass):
            ones = np.ones(len(state_mass), np.int16)
            return cls(1, ones, ones, usual_mass)
        ring = int(2 ** np.ceil(np.log2(np.clip(1.4 * len(state_mass) / n_states, 16, 2**13))))
        shares = (state_mass / state_mass.sum()) ** _FLATTENING
        low, high = 0.0, 50.0
        for _ in range(16):
            middle = (low + high) / 2
            runs = np.clip(np.ceil(np.exp(middle) * shares), 1, ring).astype(np.int16)
            low, high = (middle, high) if runs.sum() < ring * n_states else (low, middle)
        return cls(ring, runs, 0 * runs, usual_mass)

    def shuffled(self, state_ranks: Array, rng: np.random.Generator) -> "Staircase":
        """Lay runs of one length end to end, so that every group meets as many of them."""
        order = np.argsort(
            self.runs * np.int64(len(state_ranks)) + rng.permutation(len(state_ranks))[state_ranks]
        )
        starts = np.empty_like(self.runs)
        starts[order] = (np.cumsum(self.runs[order]) + rng.integers(self.ring)) % self.ring
        return self._replace(starts=starts)

    def turned(self) -> "Staircase":
        """Move each run on by its own length."""
        return self._replace(starts=(self.starts + self.runs) % self.ring)

    def groups(self, mass: Array, ranks: Array) -> Iterator[Drawn]:
        """Yield the groups that these samples fall into."""
        depth = np.floor(np.log(np.maximum(mass / self.usual_mass, 1)) / np.log(_SHRINK) + 0.4999)
        rings = np.maximum(self.ring / _SHRINK**depth, 1).astype(np.int64)
        keys = rings + ranks % rings
        order = np.argsort(keys, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            ring, group = int(rings[rows[0]]), int(keys[rows[0]])
            states = np.flatnonzero((group - self.starts) & (ring - 1) < self.runs)
            yield Drawn(rows, states, np.maximum(np.float32(ring) / self.runs[states], 1))
