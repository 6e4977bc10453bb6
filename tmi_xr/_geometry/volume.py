"""The determinant of a metric whose eigenvalues may span hundreds of orders of magnitude."""

from collections.abc import Callable

import numpy as np

from tmi_xr._arrays import Array

_TRUSTED = 1e-6  # the least eigenvalue of a correlation matrix that leaves ln det ten digits


def half_log_det(metrics: Array, root_at: Callable[[int], Array]) -> Array:
    """Return ½·ln det g. `root_at(i)` gives R with g[i] = RᵀR, for a g that is nearly singular."""
    diagonal = np.einsum("nkk->nk", metrics)
    with np.errstate(all="ignore"):
        scale = 1 / np.sqrt(diagonal)
        correlations = metrics * scale[:, None] * scale[:, :, None]
        spectrum = np.linalg.eigvalsh(np.nan_to_num(correlations, posinf=0, neginf=0))
        result = 0.5 * (np.log(spectrum) + np.log(diagonal)).sum(axis=1)
    for i in np.flatnonzero(~(spectrum[:, 0] > _TRUSTED) | (diagonal < 1e-250).any(axis=1)):
        result[i] = _graded_half_log_det(root_at(int(i)))
    return result


def _graded_half_log_det(root: Array) -> float:
    """Return ½·ln det RᵀR where the rows of R differ hugely in size, by pivoted Gram-Schmidt."""
    scales = np.abs(root).max(axis=0)
    if not scales.all():
        return -np.inf
    rest, total = np.ascontiguousarray((root / scales).T), np.log(scales).sum()
    shares, noise = np.empty_like(rest), 1e-13 * np.abs(rest).max(axis=0)
    for share in shares:
        sizes = np.abs(rest).max(axis=0)
        # The rounding error left of a large row must not pass for a small row.
        spent = sizes <= noise
        rest[:, spent] = sizes[spent] = 0
        if not sizes.any():
            return -np.inf
        direction = rest[:, sizes.argmax()] / sizes.max()
        direction /= np.linalg.norm(direction)
        along = direction @ rest
        rest -= direction[:, None] * along
        share[:] = along / sizes.max()
        total += np.log(sizes.max())
    return total + 0.5 * np.linalg.slogdet(shares @ shares.T)[1]
