"""The sum of W's positive eigenvalues, of which PCoA gives each axis its share."""

from collections.abc import Callable

import numpy as np

from tmi_xr._arrays import Array

_PROBES, _STEPS = 12, 10
_SETTLED = 0.05  # a residual, as a share of its Ritz value


def positive_sum(values: Array) -> float:
    return float(np.maximum(values, 0).sum())


def estimated_negative_sum(times: Callable[[Array], Array], size: int) -> float:
    """Return Σ|e| over the negative eigenvalues of a large matrix, by block Lanczos quadrature.

    A Ritz value that has settled is one eigenvalue. Another stands for as many as the random
    probes say that it does.
    """
    width = _PROBES * _STEPS
    basis, small = np.empty((size, width), order="F"), np.zeros((width, width))
    block = np.random.default_rng(0).standard_normal((size, _PROBES))
    for start in range(0, width, _PROBES):
        known, new = basis[:, :start], slice(start, start + _PROBES)
        for _ in range(2):
            block = np.linalg.qr(block - known @ (known.T @ block))[0]
        basis[:, new], block = block, times(block)
        small[: new.stop, new] = basis[:, : new.stop].T @ block
    values, vectors = np.linalg.eigh(small, UPLO="U")
    outside = np.linalg.qr(block - basis @ small[:, -_PROBES:], mode="r")
    settled = np.linalg.norm(outside @ vectors[-_PROBES:], axis=0) < _SETTLED * np.abs(values)
    counts = np.where(settled, 1, size * np.mean(vectors[:_PROBES] ** 2, axis=0))
    return positive_sum(-counts * values)
