"""Cells that say nothing. Samples often lack the same states, so each pattern is kept once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows

_PROFILE_ROUNDS = 30  # of a fixed point, which is slow only where panels hardly overlap


class Missing(NamedTuple):
    patterns: Rows  # boolean CSR over (pattern, state)
    of_rows: Array  # each row's pattern

    @classmethod
    def of(cls, mask: Rows) -> "Missing":
        mask = sparse.csr_array(mask).astype(bool)
        mask.eliminate_zeros()
        keys = np.random.default_rng(0).integers(2**64, size=mask.shape[1], dtype=np.uint64)
        _, first, of_rows = np.unique(mask @ keys, return_index=True, return_inverse=True)
        return cls(mask[first], of_rows)

    @classmethod
    def joined(cls, parts: Sequence["Missing"]) -> "Missing":
        starts = np.cumsum([0, *(part.patterns.shape[0] for part in parts[:-1])])
        rows = np.concatenate([part.of_rows + n for part, n in zip(parts, starts, strict=True)])
        return cls.of(sparse.vstack([part.patterns for part in parts])).take(rows)

    def take(self, rows: Array | slice) -> "Missing":
        return self._replace(of_rows=self.of_rows[rows])

    def compact(self) -> "Missing":
        """Drop the patterns that no row has."""
        used, of_rows = np.unique(self.of_rows, return_inverse=True)
        return Missing(self.patterns[used], of_rows)

    def on_states(self, states: Array) -> "Missing":
        """Keep these states, which are in rising order."""
        if len(states) == self.patterns.shape[1]:
            return self
        used = self.compact()
        return used._replace(patterns=used.patterns[:, states])

    def inverted(self) -> "Missing":
        return self._replace(patterns=sparse.csr_array(~self.patterns.toarray()))

    def united(self, other: "Missing") -> "Missing":
        pairs, of_rows = np.unique([self.of_rows, other.of_rows], axis=1, return_inverse=True)
        return Missing(self.patterns[pairs[0]] + other.patterns[pairs[1]], of_rows.ravel())

    @property
    def counts(self) -> Array:
        """How many cells each row lacks."""
        return np.diff(self.patterns.indptr)[self.of_rows]

    def times(self, of_states: Array) -> Array:
        """Add up, for each row, the values of the states that it lacks."""
        return (self.patterns @ of_states)[self.of_rows]

    def transposed_times(self, of_rows: Array) -> Array:
        """Add up, for each state, the values of the rows that lack it."""
        pooled = np.zeros((self.patterns.shape[0], *of_rows.shape[1:]))
        np.add.at(pooled, self.of_rows, of_rows)
        return self.patterns.T @ pooled

    def mask(self) -> Array:
        """Return, over (row, state), whether each cell is missing."""
        if self.patterns.shape[0] <= len(self.of_rows):
            return self.patterns.toarray()[self.of_rows]
        return self.patterns[self.of_rows].toarray()

    def removed_from(self, rows: Rows) -> Rows:
        """Return the rows with 0 in the missing cells, whatever was there."""
        if not sparse.issparse(rows):
            return np.where(self.mask(), rows.dtype.type(0), rows)
        rows = rows.copy()
        if rows.nnz:
            owners = np.repeat(self.of_rows, np.diff(rows.indptr))
            rows.data[self.patterns[owners, rows.indices]] = 0
            rows.eliminate_zeros()
        return rows

    def profile(self, state_totals: Array, row_totals: Array) -> Array:
        """Return the one distribution that fits all rows best, each over the states that it has."""
        profile = state_totals / state_totals.sum()
        for _ in range(_PROFILE_ROUNDS):
            whole = row_totals / np.maximum(1 - self.times(profile), 1e-9)
            exposure = np.maximum(whole.sum() - self.transposed_times(whole), 1e-9 * whole.sum())
            profile = state_totals / exposure
            profile /= profile.sum()
        return profile
