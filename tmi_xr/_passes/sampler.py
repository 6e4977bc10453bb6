"""Which cells a sampled pass visits, beside the table's own entries.

Samples fall into groups, and all of a group meet the same states, in one dense product. The groups
stand in a ring. Each state meets a run of them, which starts at random and is the longer the
commoner the state is. Deep samples stand in smaller rings, so they meet more states.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tmi_xr._arrays import Array, Rows, at_entries
from tmi_xr._passes import Uncached

_FLATTENING = 0.8  # a state's chance goes as this power of its mass, since rare ones vary more
_SHRINK = 4  # of the ring, for samples that many times deeper
_RINGS = 16, 2**13  # a smaller ring gives coarse chances, and a larger one overflows int16


class Group(NamedTuple):
    """Some rows, and the states that they meet."""

    rows: Array
    states: Array
    weights: Array  # one over each state's chance, in float32


@dataclass(frozen=True)
class StateSampler(Uncached):
    ring: int  # a power of two
    runs: Array
    starts: Array
    usual_mass: float  # of a sample
    one_group: bool  # all samples of a depth meet the same states, whatever their ranks

    @cached_property
    def _met(self) -> dict[int, tuple[Array, Array]]:
        """The states and weights of each group so far."""
        return {}

    @classmethod
    def of(
        cls, state_mass: Array, n_met: float, usual_mass: float, uniform: Array, one_group: bool
    ) -> Self:
        """Choose runs so that a sample of the usual mass meets about `n_met` states."""
        ring = int(2 ** np.ceil(np.log2(np.clip(1.4 * len(state_mass) / n_met, *_RINGS))))
        lengths = (np.maximum(state_mass, 0) / state_mass.sum() + 1e-12) ** _FLATTENING
        lengths *= ring * n_met / lengths.sum()
        for _ in range(4):
            lengths *= ring * n_met / np.clip(lengths + 0.5, 1, ring).sum()
        runs = np.clip(np.ceil(lengths), 1, ring).astype(np.int16)
        return cls(ring, runs, (uniform * ring).astype(np.int16), usual_mass, one_group)

    def _keys(self, mass: Array, ranks: Array) -> tuple[Array, Array]:
        """Return each sample's ring, and its group, which is numbered from the ring's size on."""
        depth = np.floor(np.log(np.maximum(mass / self.usual_mass, 1)) / np.log(_SHRINK) + 0.4999)
        rings = np.maximum(self.ring / _SHRINK**depth, 1).astype(np.int16)
        return rings, rings if self.one_group else (rings + ranks % rings).astype(np.int16)

    def groups(self, mass: Array, ranks: Array) -> list[Group]:
        """Return the groups that these samples fall into."""
        rings, keys = self._keys(mass, ranks)
        order, found = np.argsort(keys, kind="stable"), []
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            ring, key = int(rings[rows[0]]), int(keys[rows[0]])
            if key not in self._met:
                states = np.flatnonzero((key - self.starts) & (ring - 1) < self.runs)
                self._met[key] = states, np.maximum(np.float32(ring) / self.runs[states], 1)
            found.append(Group(rows, *self._met[key]))
        return found

    def own_shares(self, entries: Rows, mass: Array, ranks: Array) -> Array:
        """Return what each entry lacks of the weight 1, after what its being drawn gave it."""
        rings, keys = (at_entries(entries, each) for each in self._keys(mass, ranks))
        runs = self.runs.take(entries.indices)
        drawn = (keys - self.starts.take(entries.indices)) & (rings - 1) < runs
        return 1 - drawn * np.maximum(rings.astype(np.float32) / runs, 1)
