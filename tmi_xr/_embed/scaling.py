"""Classical scaling of squared distances D: the modes of W = −½·JDJ, time-like ones too."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._embed import eigen
from tmi_xr._embed.eigen import Product, Spectrum

DECOMPOSED_UP_TO = 1_000  # points, all of whose modes take a fraction of a second
KEPT_UP_TO = 2_000  # points, whose D an embedding keeps for tests: 32 MB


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
        if n <= DECOMPOSED_UP_TO or not eigen.worth_iterating(n, n_modes):
            w = (means[:, None] + (means - means.mean()) - self.whole()) / 2
            spectrum = eigen.dense_spectrum(w, n_modes)
        else:
            values, vectors = eigen.leading_modes(self._centred_times, n, n_modes)
            squares = sum(2 * np.vdot(d, d) - np.sum(d[:, : len(d)] ** 2) for _, d in self._bands)
            of_w = (squares - 2 * n * means @ means + means.sum() ** 2) / 4
            inertia = means.sum() / 2 + eigen.estimated_negative_sum(self._centred_times, n)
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


def feature_triangle(features: Array) -> Array:
    """Return R of [1, F]. Less its first row and column, it is R of the centred F."""
    return triangle(np.column_stack([np.ones(len(features)), features]))


def solve_features(r: Array, metric: Product | None, n_modes: int) -> tuple[Spectrum, Array, Array]:
    """Solve W = F·M·Fᵀ, for centred F, from its `feature_triangle`. M is 1 if there is no metric.

    Return the spectrum, and the projection and shift that turn features into coordinates.
    """
    mean, r = r[0, 1:] / r[0, 0], r[1:, 1:]
    if metric is None:  # the SVD resolves widths whose squares would be lost to rounding
        left, widths, axes = np.linalg.svd(r, full_matrices=False)
        spectrum, projection = Spectrum.cut(widths**2, left[:, :n_modes]), axes[:n_modes].T
    else:
        spectrum = eigen.dense_spectrum(r @ metric(r.T), n_modes)
        projection = metric(r.T) @ spectrum.duals
    return spectrum, projection, -mean @ projection


def modes_of_features(features: Array, metric: Product, n_modes: int) -> Modes:
    """Embed a few features that are held in memory."""
    pieces = np.array_split(features, 1 + features.size // 2**18)  # that fit the cache
    r = triangle(*map(feature_triangle, pieces))
    spectrum, projection, shift = solve_features(r, metric, n_modes)
    return Modes(features @ projection + shift, spectrum, projection, shift)
