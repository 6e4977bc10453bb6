"""The eigenvalues, of either sign, of a symmetric matrix: a small one, or one known by products."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from tmi_xr._arrays import Array
from tmi_xr._errors import ConvergenceWarning, warn

Product: TypeAlias = Callable[[Array], Array]  # of the matrix with some columns
_ROUNDING = 1e-14  # an eigenvalue under this share of the largest is zero
_SPARE = 5  # vectors in a block beyond those asked for, which speed up the last of them
_STEPS = 12  # products before a restart, which are usually enough
_MOST_RESTARTS = 40  # beyond this, the modes that are left are as good as degenerate
_PROBES = 12  # they estimate the sum of the negative eigenvalues to a few percent
_SETTLED = 0.05  # a Ritz value whose residual is under this share of it is one eigenvalue


class Spectrum(NamedTuple):
    values: Array  # signed, by falling size
    vectors: Array  # in columns
    rest: float  # the sum of the other eigenvalues' squares
    inertia: float  # the sum of all the positive ones

    @classmethod
    def cut(cls, values: Array, vectors: Array) -> "Spectrum":
        """Keep as many of all the eigenvalues as there are vectors."""
        kept = vectors.shape[1]
        return cls(values[:kept], vectors, np.sum(values[kept:] ** 2), values.clip(0).sum())

    @property
    def duals(self) -> Array:
        """sign(e)·v/√|e|: a point with centred distances b lands at b times this."""
        roots = np.sqrt(np.abs(np.where(self.values, self.values, 1)))
        return self.vectors * (np.sign(self.values) / roots)


def _by_size(values: Array) -> Array:
    """Return the order of falling |e|. Of a pair ±e, the space-like one comes first."""
    return np.argsort(-np.abs(values) * (1 + 1e-10 * (values > 0)), kind="stable")


def _without_rounding(values: Array) -> Array:
    return np.where(np.abs(values) > _ROUNDING * np.abs(values).max(), values, 0.0)


def dense_spectrum(matrix: Array, n_modes: int) -> Spectrum:
    """Return the largest modes of a symmetric matrix, of which the upper triangle is read."""
    values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
    order = _by_size(values)
    return Spectrum.cut(_without_rounding(values[order]), vectors[:, order[:n_modes]])


def worth_iterating(size: int, n_modes: int) -> bool:
    """Tell whether the Lanczos basis is well under the matrix in size."""
    return size > 1.5 * _STEPS * (n_modes + _SPARE)


def _lanczos(times: Product, block: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
    """After each product, yield Ritz values, their residuals, a basis, and their vectors in it.

    A product costs one pass over the data however many vectors it takes, so blocks need far fewer
    passes than ARPACK's single vectors. They also find both members of a symmetric pair.
    """
    size, width = block.shape
    basis, small = np.empty((size, _STEPS * width), order="F"), np.zeros((_STEPS * width,) * 2)
    for start in range(0, _STEPS * width, width):
        old, new, used = basis[:, :start], slice(start, start + width), slice(start + width)
        for _ in range(2):  # once leaves too much of the basis in a block that it nearly spans
            block = np.linalg.qr(block - old @ (old.T @ block))[0]
        basis[:, new], block = block, times(block)
        small[used, new] = basis[:, used].T @ block
        values, vectors = np.linalg.eigh(small[used, used], UPLO="U")
        outside = np.linalg.qr(block - basis[:, used] @ small[used, new], mode="r")
        yield values, np.linalg.norm(outside @ vectors[new], axis=0), basis[:, used], vectors


def leading_modes(times: Product, size: int, n_modes: int) -> tuple[Array, Array]:
    """Return eigenvalues by falling size, and their vectors, by restarted block Lanczos."""
    block = np.random.default_rng(0).standard_normal((size, n_modes + _SPARE))
    for _ in range(_MOST_RESTARTS):
        for values, residuals, basis, vectors in _lanczos(times, block):
            wanted = (order := _by_size(values))[:n_modes]
            if (residuals <= 1e-10 * abs(values) + 1e-13 * abs(values).max())[wanted].all():
                return _without_rounding(values[wanted]), basis @ vectors[:, wanted]
        block = basis @ vectors[:, order[: n_modes + _SPARE]]
    warn(
        f"The modes did not settle in {_MOST_RESTARTS * _STEPS} passes, because many have nearly "
        "the same eigenvalue. The last of them are a mixture: ask for fewer with n_modes.",
        ConvergenceWarning,
    )
    return _without_rounding(values[wanted]), block[:, :n_modes]


def estimated_negative_sum(times: Product, size: int) -> float:
    """Return Σ|e| over the negative eigenvalues of a large matrix, by block Lanczos quadrature.

    A Ritz value that has not settled stands for as many eigenvalues as the random probes say.
    """
    probes = np.random.default_rng(0).standard_normal((size, _PROBES))
    *_, (values, residuals, _, vectors) = _lanczos(times, probes)
    settled = residuals < _SETTLED * np.abs(values)
    counts = np.where(settled, 1, size * np.mean(vectors[:_PROBES] ** 2, axis=0))
    return float(counts @ np.maximum(-values, 0))
