"""A block's entries under an overdispersed family, where the data's side depends on the model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._cpu.jit import compiled
from tmi_xr._model import Family, Tile
from tmi_xr._model.overdispersed import Entries, Overdispersed
from tmi_xr._passes.counts import Counts


class Working(NamedTuple):
    """Some rows of a block. Each row's entries are as its last `met` left them."""

    family: Overdispersed
    block: Counts  # whose rows are CSR, and hold the working counts
    entries: Entries
    points: Array  # Y, over (state, component)
    rows: Array

    @classmethod
    def of(cls, counts: Counts, extensive: Array, family: Family) -> "Working | None":
        if not isinstance(family, Overdispersed):
            return None
        table = sparse.csr_array(counts.rows)
        entries = Entries(table.indptr, table.data.astype(np.float64), *np.zeros((4, table.nnz)))
        working = sparse.csr_array((entries.working, table.indices, table.indptr), table.shape)
        working.data = entries.working  # SciPy copies a small part of a larger array
        points = np.ascontiguousarray(extensive.T, np.float64)
        return cls(
            family, counts._replace(rows=working), entries, points, np.arange(table.shape[0])
        )

    def take(self, rows: Array | slice) -> "Working":
        return self._replace(rows=self.rows[rows])

    @property
    def _pattern(self) -> tuple[Array, Array, Array]:
        return self.block.rows.indptr, self.block.rows.indices, self.rows

    def met(self, intensive: Array, tile: Tile) -> Tile:
        """Return the tile with the rows' whole loss as its free energy, and their working mass."""
        scale, normalised = self.block.scale[self.rows], self.family.normalised
        points = np.ascontiguousarray(intensive), self.points
        _log_values(*self._pattern, *points, normalised * tile.log_z, self.entries.log_values)
        loss = scale * self.family.meet(self.entries, self.rows)
        if not normalised:
            return tile._replace(free_energy=tile.free_energy + loss)
        mass = scale * np.maximum(self.row_sums(self.entries.working), 1e-9)
        return tile._replace(factor=tile.factor * mass / tile.mass, mass=mass, free_energy=loss)

    def bent(self, tile: Tile) -> Tile:
        """Give entries their own curvature. Working counts move alike, so the gradient stays."""
        unit = tile.factor / self.block.scale[self.rows]
        added = _bend(*self._pattern, self.entries.bend, self.entries.working, tile.cells, unit)
        return tile._replace(mass=tile.mass + tile.factor * added)

    def target(self) -> Array:
        """Return Σₐ w·x·Y for the working counts."""
        sums = _row_products(*self._pattern, self.entries.working, self.points)
        return self.block.scale[self.rows, None] * sums

    def state_sums(self, values: Array, of_rows: Array) -> Array:
        """Add up values of the whole block's entries by state, each times its row's factor."""
        table = self.block.rows
        return of_rows @ sparse.csr_array((values, table.indices, table.indptr), table.shape)

    def row_sums(self, values: Array) -> Array:
        return _row_products(*self._pattern, values, np.ones((len(self.points), 1)))[:, 0]


def saturated_information(counts: Counts, family: Family) -> Array:
    """Return the information about each state if every q were the cell's own value."""
    working = Working.of(counts, np.zeros((1, counts.rows.shape[1])), family)
    assert working
    entries, table = working.entries, working.block.rows
    unit = np.repeat(counts.scale / counts.weight, np.diff(table.indptr))
    entries.log_values[:] = np.log(np.maximum(entries.counts * unit, 1e-300))
    working.family.meet(entries, working.rows)
    return working.state_sums(entries.information, counts.scale)


@compiled(fastmath=True)
def _log_values(
    pointers: Array,
    indices: Array,
    rows: Array,
    intensive: Array,
    points: Array,
    log_z: Array,
    out: Array,
) -> None:
    for i, row in enumerate(rows):
        for j in range(np.uintp(pointers[row]), np.uintp(pointers[row + 1])):
            state, energy = np.uintp(indices[j]), log_z[i]
            for k in range(points.shape[1]):
                energy += intensive[i, k] * points[state, k]
            out[j] = -energy


@compiled(fastmath=True)
def _row_products(
    pointers: Array, indices: Array, rows: Array, values: Array, points: Array
) -> Array:
    sums = np.zeros((len(rows), points.shape[1]))
    for i, row in enumerate(rows):
        for j in range(np.uintp(pointers[row]), np.uintp(pointers[row + 1])):
            state, value = np.uintp(indices[j]), values[j]
            for k in range(points.shape[1]):
                sums[i, k] += value * points[state, k]
    return sums


@compiled()
def _bend(
    pointers: Array,
    indices: Array,
    rows: Array,
    bend: Array,
    working: Array,
    cells: Array,
    unit: Array,
) -> Array:
    added = np.zeros(len(rows))
    for i, row in enumerate(rows):
        for j in range(np.uintp(pointers[row]), np.uintp(pointers[row + 1])):
            state = np.uintp(indices[j])
            before = np.float64(cells[i, state])
            cells[i, state] = before * bend[j]
            change = cells[i, state] - before
            working[j] += unit[i] * change
            added[i] += change
    return added
