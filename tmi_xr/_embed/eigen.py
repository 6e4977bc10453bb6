"""The eigenvalues, of either sign, of a symmetric matrix: a small one, or one known by products."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from tmi_xr._arrays import Array
from tmi_xr._errors import ConvergenceWarning, warn

Product: TypeAlias = Callable[[Array], Array]  # of the matrix with some columns
_ROUNDING = 1e-14  # an eigenvalue under this share of the largest is zero
_SPARE = 5  # vectors in a block beyond those asked for, which speed up the last of them
_BLOCKS_HELD = 8  # before a restart; more would take memory and save few products
_MOST_PRODUCTS = 500  # a dozen is usual
_PROBES, _STEPS = 12, 10  # they estimate the sum of the negative eigenvalues to a few percent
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
    return size > 2 * _BLOCKS_HELD * (n_modes + _SPARE)


def _orthonormal(block: Array, basis: Array) -> Array:
    for _ in range(2):  # once leaves too much of the basis in a block that it nearly spans
        block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return block


def leading_modes(times: Product, size: int, n_modes: int) -> tuple[Array, Array]:
    """Return eigenvalues by falling size, and their vectors, by block Lanczos with thick restarts.

    A product costs one pass over the data however many vectors it takes, so blocks need far fewer
    passes than ARPACK's single vectors. They also find both members of a symmetric pair.
    """
    width = n_modes + _SPARE
    basis, images = (np.empty((size, _BLOCKS_HELD * width), order="F") for _ in range(2))
    block, used = np.random.default_rng(0).standard_normal((size, width)), 0
    for _ in range(_MOST_PRODUCTS):
        block = _orthonormal(block, basis[:, :used])
        basis[:, used : used + width], images[:, used : used + width] = block, times(block)
        used += width
        values, rotation = np.linalg.eigh(basis[:, :used].T @ images[:, :used])
        order = _by_size(values)
        values, rotation = values[order[:width]], rotation[:, order]
        vectors = basis[:, :used] @ rotation[:, :width]
        block = images[:, :used] @ rotation[:, :width] - vectors * values
        allowed = 1e-10 * np.abs(values) + 1e-13 * abs(values[0])
        if (np.linalg.norm(block, axis=0) <= allowed)[:n_modes].all():
            break
        if used == basis.shape[1]:
            used = 3 * width
            for held in (basis, images):
                held[:, :used] = held @ rotation[:, :used]
    else:
        warn(
            f"The modes did not settle in {_MOST_PRODUCTS} passes, because many have nearly the "
            "same eigenvalue. The last of them are a mixture: ask for fewer with n_modes.",
            ConvergenceWarning,
        )
    return _without_rounding(values[:n_modes]), vectors[:, :n_modes]


def estimated_negative_sum(times: Product, size: int) -> float:
    """Return Σ|e| over the negative eigenvalues of a large matrix, by block Lanczos quadrature.

    A Ritz value that has not settled stands for as many eigenvalues as the random probes say.
    """
    width = _PROBES * _STEPS
    basis, small = np.empty((size, width), order="F"), np.zeros((width, width))
    block = np.random.default_rng(0).standard_normal((size, _PROBES))
    for start in range(0, width, _PROBES):
        new = slice(start, start + _PROBES)
        basis[:, new] = _orthonormal(block, basis[:, :start])
        block = times(basis[:, new])
        small[: new.stop, new] = basis[:, : new.stop].T @ block
    values, vectors = np.linalg.eigh(small, UPLO="U")
    outside = np.linalg.qr(block - basis @ small[:, -_PROBES:], mode="r")
    settled = np.linalg.norm(outside @ vectors[-_PROBES:], axis=0) < _SETTLED * np.abs(values)
    counts = np.where(settled, 1, size * np.mean(vectors[:_PROBES] ** 2, axis=0))
    return float(counts @ np.maximum(-values, 0))
