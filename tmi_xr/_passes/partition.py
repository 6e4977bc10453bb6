"""The model's sums over cells: for each sample over its states, and for each state over samples."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._model.missing import Missing
from tmi_xr._passes.sampler import Group

_TILE_CELLS, _FEWEST_ROWS = 2**17, 64  # a tile stays in cache, but a thin one only reads Y
# Of logs, so that products are never subnormal.
_RANGE: dict[type, float] = {np.float32: 50.0, np.float64: 300.0}
_OVERFLOWED = 1e26  # just under the compiled exponential's highest value
_LOWERING, _MOST_LOWERINGS = 60, 50  # of a shift, after an overflow; that value's log


class SampleSums(NamedTuple):
    """Sums over each sample's cells c = exp(shift − λY), or c/(1 + s·c) with a saturation s."""

    shift: Array
    totals: Array
    sums: Array  # of c·features
    zero_loss: Array  # Σ ln(1 + s·c)/s


class Partition(NamedTuple):
    """The cells of a block at a fixed Y. They are in `dtype`, and compiled if Y is in float32."""

    extensive: Array
    size: int  # of the components; Y and λ may be `padded` past it
    saturation: float
    dtype: type[np.floating]
    groups: list[Group]
    missing: Missing | None

    def of_samples(self, intensive: Array, features: Array) -> SampleSums:
        """`features` are over the states. For compiled code, they are Y's first components."""
        count = len(intensive)
        shift, totals, zero_loss = np.zeros((3, count))
        sums = np.zeros((count, features.shape[1]), self.dtype)
        if self._is_compiled:
            self._compiled_sums(intensive, shift, totals, sums)
            return SampleSums(shift, totals, sums, zero_loss)
        for group in self.groups:
            whole = len(group.states) == len(features)
            weights = group.weights.astype(self.dtype)
            right = features if whole else features[group.states] * weights[:, None]
            for rows, cells in self._energies(intensive, group):
                lowest = cells.min(axis=1)
                if self.saturation:  # the cells are clipped, but a wild step must not come free
                    zero_loss[rows] = np.maximum(-_RANGE[self.dtype] - lowest, 0) / self.saturation
                else:
                    shift[rows] = lowest
                self._exponentiate(cells, shift[rows])
                if self.saturation:
                    odds = np.maximum(self.dtype(self.saturation) * cells, 1e-20)
                    zero_loss[rows] += (cells * (np.log1p(odds) / odds)) @ weights
                    cells /= 1 + odds
                totals[rows], sums[rows] = cells @ weights, cells @ right
        return SampleSums(shift, totals, sums, zero_loss)

    def of_states(
        self, intensive: Array, shift: Array, weight: Array, features: Array
    ) -> tuple[Array, Array]:
        """Return Σ weight·c and Σ weight·c·features. For compiled code, the features are λ."""
        n_states, unit = len(self.extensive), weight.max()
        totals, sums = np.zeros(n_states), np.zeros((n_states, features.shape[1]), self.dtype)
        weight = (weight / unit).astype(self.dtype)  # which keeps float32 in range
        if self._is_compiled:
            from tmi_xr._cpu.cells import Side, add_cell_sums

            offsets = shift.astype(np.float32), np.zeros(n_states, np.float32)
            for rows, *drawn in self.groups:
                inner = Side(intensive, offsets[0], rows, weight[rows])
                outer = Side(self.extensive, offsets[1], *drawn)
                add_cell_sums(inner, outer, self.size, totals, sums)
        else:
            left = np.column_stack([weight, weight[:, None] * features.astype(self.dtype)])
            for group in self.groups:
                found = np.zeros((left.shape[1], len(group.states)), self.dtype)
                for rows, cells in self._energies(intensive, group):
                    self._exponentiate(cells, shift[rows])
                    if self.saturation:
                        cells /= 1 + self.dtype(self.saturation) * cells
                    found += left[rows].T @ cells
                found *= group.weights
                totals[group.states] += found[0]
                sums[group.states] += found[1:].T
        unit = min(unit, 1e25)  # only a pass that will be rejected gets there
        return unit * totals, np.multiply(sums, unit, dtype=self.extensive.dtype)

    @property
    def _is_compiled(self) -> bool:
        return self.extensive.dtype == np.float32 and not self.missing and not self.saturation

    def _energies(self, intensive: Array, group: Group) -> Iterator[tuple[Array, Array]]:
        """Yield some rows at a time, and their λY, which is infinite in a missing cell."""
        extensive = self.extensive[group.states, : self.size].T.astype(self.dtype)
        missing = self.missing and self.missing.take(group.rows).on_states(group.states)
        height = max(_FEWEST_ROWS, _TILE_CELLS // max(1, len(group.states)))
        for start in range(0, len(group.rows) * (len(group.states) > 0), height):
            rows = group.rows[start : start + height]
            cells = intensive[rows, : self.size].astype(self.dtype) @ extensive
            if missing:
                np.putmask(cells, missing.take(slice(start, start + height)).mask(), np.inf)
            yield rows, cells

    def _exponentiate(self, energies: Array, shift: Array) -> None:
        np.subtract(shift.astype(self.dtype)[:, None], energies, out=energies)
        np.exp(energies.clip(-_RANGE[self.dtype], _RANGE[self.dtype], energies), energies)

    def _compiled_sums(self, intensive: Array, shift: Array, totals: Array, sums: Array) -> None:
        """No row's highest cell is known, so the shift starts where that is 1 or more."""
        from tmi_xr._cpu.cells import Side, add_cell_sums

        zeros = np.zeros(len(self.extensive), np.float32)
        offsets = intensive @ self.extensive[:: 1 + len(zeros) // 256].mean(axis=0)
        for rows, *drawn in self.groups:
            for _ in range(_MOST_LOWERINGS):
                outer = Side(intensive, offsets, rows, np.ones(len(rows), np.float32))
                add_cell_sums(Side(self.extensive, zeros, *drawn), outer, self.size, totals, sums)
                if not len(rows := rows[totals[rows] > _OVERFLOWED]):
                    break
                offsets[rows] -= _LOWERING
                totals[rows], sums[rows] = 0, 0
            totals[rows] = _OVERFLOWED
        shift[:] = offsets
