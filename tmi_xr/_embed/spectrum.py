"""The signed spectrum of W = −½·JDJ, and the coordinates that it gives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._embed.divergences import FormMatrix, euclidean
from tmi_xr._embed.inertia import estimated_negative_sum, positive_sum

_WHOLE_SPECTRUM_UP_TO = 1_000  # points
_ROUNDING = 1e-14  # an eigenvalue under this share of the largest is zero


class Spectrum(NamedTuple):
    values: Array  # signed, by falling size
    vectors: Array  # in columns
    rest: float  # the sum of the other eigenvalues' squares
    inertia: float  # the sum of all the positive ones


def by_size(values: Array) -> Array:
    """Return the order of falling |e|. Of a pair ±e, the space-like one comes first."""
    return np.argsort(-np.abs(values) * (1 + 1e-10 * (values > 0)), kind="stable")


def without_rounding(values: Array) -> Array:
    return np.where(np.abs(values) > _ROUNDING * np.abs(values).max(), values, 0.0)


def leading(matrix: Array, n_modes: int) -> Spectrum:
    """Return the largest modes of a symmetric matrix, of which the upper triangle is read."""
    values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
    order = by_size(values)
    values = without_rounding(values[order])
    return _cut(values, vectors[:, order[:n_modes]])


def _cut(values: Array, vectors: Array) -> Spectrum:
    """Keep as many of all the eigenvalues as there are vectors."""
    kept = vectors.shape[1]
    return Spectrum(values[:kept], vectors, np.sum(values[kept:] ** 2), positive_sum(values))


def signature(values: Array) -> Array:
    return np.where(values < 0, -1, 1)


def coordinates(spectrum: Spectrum) -> Array:
    """Return v·√|e|, so that Σ signature·Δ² = D at full rank."""
    return spectrum.vectors * np.sqrt(np.abs(spectrum.values))


def duals(spectrum: Spectrum) -> Array:
    """Return sign(e)·v/√|e|: a point with centred distances b lands at b times this."""
    values = spectrum.values
    return spectrum.vectors * (np.sign(values) / np.sqrt(np.abs(np.where(values, values, 1))))


def explained_stress(values: Array, rest: float) -> Array:
    """Return 1 − √(1 − Σe²/‖W‖²) for the first mode, the first two, and so on."""
    left = np.cumsum(np.append(values**2, rest)[::-1])[::-1]
    return 1 - np.sqrt(left[1:] / left[0]) if left[0] else np.ones(len(values))


class Distances:
    """A symmetric D, held as bands of rows that run from the diagonal to the right edge."""

    def __init__(self, bands: Sequence[Array]) -> None:
        self.size = bands[0].shape[1]
        self._bands = [(self.size - band.shape[1], band) for band in bands]
        self.row_means = self._times(np.ones((self.size, 1)))[:, 0] / self.size

    def _times(self, vectors: Array) -> Array:
        result = np.zeros(vectors.shape)
        for start, band in self._bands:
            stop = start + len(band)
            result[start:stop] += band @ vectors[start:]
            result[stop:] += (vectors[start:stop].T @ band[:, len(band) :]).T
        return result

    def centred_times(self, vectors: Array) -> Array:
        """Return W·vectors."""
        result = self._times(vectors - vectors.mean(axis=0))
        return (result - result.mean(axis=0)) / -2

    def _centred_band(self, start: int, band: Array) -> Array:
        means = self.row_means - self.row_means.mean() / 2
        result = band - means[start:]
        result -= means[start : start + len(band), None]
        result *= -0.5
        return result

    def centred(self) -> Array:
        """Return W's upper triangle."""
        result = np.zeros((self.size, self.size))
        for start, band in self._bands:
            result[start : start + len(band), start:] = self._centred_band(start, band)
        return result

    def inertia(self) -> float:
        """Return the sum of W's positive eigenvalues, which for a large W is an estimate."""
        if self.size <= _WHOLE_SPECTRUM_UP_TO:
            return positive_sum(np.linalg.eigvalsh(self.centred(), UPLO="U"))
        trace = self.row_means.sum() / 2
        return trace + estimated_negative_sum(self.centred_times, self.size)

    def centred_square_sum(self) -> float:
        """Return ‖W‖²."""
        parts = (self._centred_band(start, band) for start, band in self._bands)
        return float(sum(2 * np.vdot(w, w) - np.sum(w[:, : len(w)] ** 2) for w in parts))


def triangle(features: Rows) -> Array:
    """Return R of the QR of [1, F]. Less its first row and column, it is R of the centred F."""
    return joined_triangle(np.column_stack([np.ones(features.shape[0]), dense(features)]))


def joined_triangle(*triangles: Array) -> Array:
    return np.asarray(np.linalg.qr(np.vstack(triangles), mode="r"))


def factored_modes(r: Array, metric: FormMatrix, n_modes: int) -> tuple[Spectrum, Array, Array]:
    """Solve W = F·M·Fᵀ, for centred F, from `triangle(F)`: an eigenproblem as small as F is wide.

    Returns the spectrum, and the A and mean with coordinates (F − mean)·A.
    """
    mean, r = r[0, 1:] / r[0, 0], r[1:, 1:]
    if metric is euclidean:  # the SVD resolves widths whose squares would be lost to rounding
        left, widths, axes = np.linalg.svd(r, full_matrices=False)
        return _cut(widths**2, left[:, :n_modes]), axes[:n_modes].T, mean
    lowered = metric(r.T)
    spectrum = leading(r @ lowered, n_modes)
    return spectrum, lowered @ duals(spectrum), mean
