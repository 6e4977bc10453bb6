"""Sums over very many states, or over a draw of them, in float32."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from tmi_xr._arrays import Array, Rows
from tmi_xr._cpu.partition import partition_sums
from tmi_xr._cpu.products import padded
from tmi_xr._model import Family, Tile
from tmi_xr._model.missing import Missing
from tmi_xr._passes.staircase import Drawn

_NONE_MISSING = Missing(sparse.csr_array((0, 1)), np.zeros(0, np.int64))


class WideManifold:
    """A fixed Y, laid out for `partition_sums`."""

    def __init__(self, extensive: Array, family: Family) -> None:
        self.family, self.size, self._centre = family, len(extensive), extensive.mean(axis=1)
        self.points = padded(extensive.T, spare=2)
        self.points[:, self.size] = 1

    def sums(
        self,
        intensive: Array,
        weight: Array,
        n_means: int = 0,
        draws: tuple[Iterable[Drawn], Rows] | None = None,
        moments: Array | None = None,
        missing: Missing | None = None,
    ) -> Tile:
        """Return the rows' tile, with ⟨Y⟩ for `n_means` components in place of its cells.

        `draws` are the groups and the rows' entries; without them every state counts. Each state's
        Σ w·q·(λ, 1) is added to `moments`, if given.
        """
        (n_states, width), count = self.points.shape, len(intensive)
        groups, entries = draws or (
            [Drawn(np.arange(count), np.arange(n_states), np.ones(n_states, np.float32))],
            sparse.csr_array((count, n_states)),
        )
        logits = padded(-intensive, spare=2)
        saturation, missing = np.float32(self.family.saturation), missing or _NONE_MISSING
        logits[:, self.size] = 0 if saturation else intensive @ self._centre
        logits[:, self.size + 1] = 1
        parts = missing.patterns.indptr, missing.patterns.indices, missing.of_rows
        gaps = tuple(part.astype(np.int64, copy=False) for part in parts)  # one compiled form
        sums, pattern = np.zeros((count, width), np.float32), (entries.indptr, entries.indices)
        by_state = sums[:0] if moments is None else moments, weight, self.family.normalised
        for rows, states, weights in groups:
            drawn = states, weights, np.log(weights)
            partition_sums(
                logits,
                rows,
                self.points,
                drawn,
                pattern,
                self.size,
                sums,
                n_means,
                by_state,
                gaps,
                saturation,
            )
        z = sums[:, self.size]
        # All states act as one, whose energy is −ln Z.
        tile = self.family.plain.tile(
            (logits[:, self.size] - np.log(z, dtype=np.float64))[:, None], weight
        )
        if saturation:
            tile = tile._replace(free_energy=tile.mass * sums[:, self.size + 1] / z)
        return tile._replace(cells=sums[:, :n_means] / z[:, None])
