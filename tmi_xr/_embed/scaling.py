"""Classical scaling of squared distances D: the modes of W = −½·JDJ, time-like ones too."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._errors import ConvergenceWarning, warn

Product: TypeAlias = Callable[[Array], Array]  # of the matrix with some columns
_DECOMPOSED_UP_TO = 1_000  # points, all of whose modes take a fraction of a second
KEPT_UP_TO = 2_000  # points, whose D an embedding keeps for tests: 32 MB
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


@dataclass(frozen=True)
class Modes:
    """Coordinates, with the affine map that places a new point: inputs·projection + shift.

    The inputs are its squared distances to the `anchors` or, if there are none, its features.
    """

    points: Array
    spectrum: Spectrum
    projection: Array
    shift: Array
    anchors: Array | None = None  # positions in the source
    distances: Array | None = None  # D, if it is small
    attrs: dict[str, object] = field(default_factory=dict)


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


class Bands:
    """A symmetric D in half the memory: bands of rows from the diagonal to the right edge."""

    def __init__(self, bands: Sequence[Array]) -> None:
        self.size = bands[0].shape[1]
        for band in bands:
            np.fill_diagonal(band, 0)
        self._bands = [(self.size - band.shape[1], band) for band in bands]
        self._row_means = self._times(np.ones((self.size, 1)))[:, 0] / self.size

    def _times(self, vectors: Array) -> Array:
        result = np.zeros(vectors.shape)
        for start, band in self._bands:
            stop = start + len(band)
            result[start:stop] += band @ vectors[start:]
            result[stop:] += (vectors[start:stop].T @ band[:, len(band) :]).T
        return result

    def _centred_times(self, vectors: Array) -> Array:
        result = self._times(vectors - vectors.mean(axis=0))
        return (result - result.mean(axis=0)) / -2

    def whole(self) -> Array:
        upper = np.triu(np.vstack([np.pad(band, ((0, 0), (at, 0))) for at, band in self._bands]))
        return upper + upper.T

    def modes(self, n_modes: int) -> Modes:
        means, n = self._row_means, self.size
        if n <= _DECOMPOSED_UP_TO or not worth_iterating(n, n_modes):
            w = (means[:, None] + (means - means.mean()) - self.whole()) / 2
            spectrum = dense_spectrum(w, n_modes)
        else:
            values, vectors = leading_modes(self._centred_times, n, n_modes)
            squares = sum(2 * np.vdot(d, d) - np.sum(d[:, : len(d)] ** 2) for _, d in self._bands)
            of_w = (squares - 2 * n * means @ means + means.sum() ** 2) / 4
            inertia = means.sum() / 2 + estimated_negative_sum(self._centred_times, n)
            spectrum = Spectrum(values, vectors, max(0.0, of_w - values @ values), inertia)
        # Centred distances are b = −½·J(D − row means).
        projection = (spectrum.duals - spectrum.duals.mean(axis=0)) / -2
        return Modes(
            spectrum.vectors * np.sqrt(np.abs(spectrum.values)),
            spectrum,
            projection,
            -means @ projection,
            np.arange(n),
            self.whole() if n <= KEPT_UP_TO else None,
            {"reference_check": checksum(self._bands[0][1][0])},
        )


def checksum(values: Array) -> float:
    """Return a number that changes with the values, and with their order."""
    return float(values @ np.linspace(1, 2, len(values)))


def triangle(*parts: Array) -> Array:
    """Return R of the QR of the stacked parts, which may be such triangles themselves."""
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))


def feature_triangle(features: Rows) -> Array:
    """Return R of [1, F]. Less its first row and column, it is R of the centred F."""
    return triangle(np.column_stack([np.ones(features.shape[0]), dense(features)]))


def feature_modes(r: Array, times: Product, metric: Product | None, n_modes: int) -> Modes:
    """Solve W = F·M·Fᵀ, given F's `feature_triangle` and products. M is 1 if there is no metric."""
    mean, r = r[0, 1:] / r[0, 0], r[1:, 1:]
    if metric is None:  # the SVD resolves widths whose squares would be lost to rounding
        left, widths, axes = np.linalg.svd(r, full_matrices=False)
        spectrum, projection = Spectrum.cut(widths**2, left[:, :n_modes]), axes[:n_modes].T
    else:
        spectrum = dense_spectrum(r @ metric(r.T), n_modes)
        projection = metric(r.T) @ spectrum.duals
    shift = -mean @ projection
    return Modes(times(projection) + shift, spectrum, projection, shift)


def modes_in_memory(features: Array, metric: Product, n_modes: int) -> Modes:
    """Embed a few features that are held in memory."""
    pieces = np.array_split(features, 1 + features.size // 2**18)  # that fit the cache
    return feature_modes(triangle(*map(feature_triangle, pieces)), features.dot, metric, n_modes)
