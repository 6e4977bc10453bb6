"""From samples to modes, by the distances of pairs or, where D = Δf·M·Δf, by the features f."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import matmul

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.scheduler import added, compute, shared, tree
from tmi_xr._blocks.table import Block
from tmi_xr._embed import scaling
from tmi_xr._embed.divergences import Divergence, Roots, quadratic_form
from tmi_xr._embed.scaling import KEPT_UP_TO, Bands, Modes, Spectrum, worth_iterating
from tmi_xr._errors import InputError, name_some
from tmi_xr._samples.samples import Samples
from tmi_xr._schema.arguments import need_memory

TILE_ROWS = 1024  # enough for BLAS to reach its speed, in 8 MB
_HELD_CELLS = 2**25  # of the rows whose features are held while all others pass by
_SMALL_CELLS = 2**18  # below this a task costs more than its block's features do
_MOST_JOINED, _FEWEST_BLOCKS = 6, 32  # so that what is held takes about three times the table
_SPARE_MODES = 20  # of the landmarks, in which the axes of all points are sought
_NARROW = 512  # features, up to which a QR beats iterating
_SHORT = 2_000  # samples, up to which all pairs beat iterating
_PROBES = 32  # they estimate the explained stress to about 0.01


def _infinite_distance(kind: str, first: object, second: object) -> InputError:
    pair = f"The samples {name_some([first])} and {name_some([second])}"
    if kind == "euclidean":
        return InputError(f"{pair} are so far apart that the square overflows. Rescale the table.")
    cause = {
        "bhattacharyya": "share no state, so their Bhattacharyya distance is infinite",
        "skl": "have their zeros in different states, so their symmetrised KL is infinite",
    }[kind]
    return InputError(
        f"{pair} {cause}. Embed a fitted model, which has no zeros: data.tmi.fit(10). Or add to "
        "every cell of the table with pseudocount=, as in pseudocount=0.5."
    )


def check_zeros(samples: Samples, reference: Samples) -> None:
    """Refuse rows whose zeros are not those of the reference's first row: their sKL is infinite."""
    if all(s.model is not None or s.reading.pseudocount for s in (samples, reference)):
        return
    support = reference.take(np.arange(1)).map(_positive)[0]
    if (odd := samples.map(_other_zeros, support)).any():
        raise _infinite_distance("skl", reference.labels[0], samples.labels[np.argmax(odd)])


def _positive(rows: Rows, reading: Reading) -> Array:
    return dense(rows) + reading.pseudocount > (0 if reading.form == "counts" else -np.inf)


def _other_zeros(rows: Rows, reading: Reading, support: Array) -> Array:
    if reading.pseudocount:
        return np.full(rows.shape[0], not support.all())
    positive = rows > 0 if reading.form == "counts" else _positive(rows, reading)
    return (positive.sum(axis=1) != support.sum()) | (positive @ ~support)


def tile(
    rows: Rows,
    reading: Reading,
    divergence: Divergence,
    held: Roots | Rows,
    labels: tuple[pd.Index, pd.Index],
    weights: Array | None = None,
) -> Array:
    """Return D(held, rows), or its transpose times `weights`. Refuse an infinite distance."""
    result = divergence.between(held, divergence.features(rows, reading))
    if not np.isfinite(result.max()):
        i, j = np.argwhere(~np.isfinite(result))[0]
        raise _infinite_distance(divergence.kind, labels[0][i], labels[1][j])
    return result if weights is None else result.T @ weights


def _bands(
    anchors: Samples, samples: Samples, divergence: Divergence, weights: Array | None
) -> Iterator[list[Array]]:
    """Yield the tiles of each band of anchors. With no weights, they start at the diagonal.

    Each band is a computation of its own, so that Dask never holds all blocks of the table. Those
    are prepared anew for each band, so the bands are as tall as memory allows.
    """
    block_rows = anchors.blocks(_tile_rows(anchors))[0].rows.stop
    height = max(
        block_rows, min(TILE_ROWS, _HELD_CELLS // anchors.width, _MOST_JOINED * block_rows)
    )
    for start in range(0, len(anchors), height):
        band = slice(start, start + height)
        others = samples.take(np.arange(start, len(samples))) if weights is None else samples
        held = Block(band, anchors.table.block(anchors.rows[band]))
        [features], tiles = anchors.tasks([held], divergence.features), []
        part = shared(None if weights is None else weights[band])
        for block in others.blocks(_tile_rows(samples)):
            labels = anchors.labels[band], others.labels[block.rows]
            tiles += others.tasks([block], tile, divergence, features, labels, part)
        yield compute(tiles)


def _tile_rows(samples: Samples) -> int:
    """A dense table's features are several times its size, so only a part of them fits."""
    if samples.model is not None or samples.is_sparse:
        return TILE_ROWS
    return min(TILE_ROWS, max(1, len(samples) // _FEWEST_BLOCKS, _SMALL_CELLS // samples.width))


def distance_bands(samples: Samples, divergence: Divergence) -> Bands:
    return Bands([np.hstack(tiles) for tiles in _bands(samples, samples, divergence, None)])


def place(samples: Samples, anchors: Samples, divergence: Divergence, projection: Array) -> Array:
    """Return D(samples, anchors)·projection."""
    return reduce(np.add, map(np.vstack, _bands(anchors, samples, divergence, projection)))


def check_size(n_points: int, n_modes: int, fix: str, held: int = 0) -> None:
    """Refuse what memory cannot take, beside `held` whole copies of D."""
    copies = held + (0.5 if worth_iterating(n_points, n_modes) else 4)
    need_memory(copies * n_points**2, f"The distances among {n_points:,} samples", fix)


def exact_modes(samples: Samples, divergence: Divergence, n_modes: int) -> Modes:
    check_size(len(samples), n_modes, "Ask for fewer modes, or for fewer landmarks=.")
    return distance_bands(samples, divergence).modes(n_modes)


def landmark_modes(samples: Samples, divergence: Divergence, n_modes: int, chosen: Array) -> Modes:
    """Embed the landmarks, place every point among them, and turn to the axes of all points."""
    landmarks = samples.take(chosen)
    few = exact_modes(landmarks, divergence, min(n_modes + _SPARE_MODES, len(chosen) - 1))
    placed = place(samples, landmarks, divergence, few.projection)
    placed += few.shift
    values, _, rest, inertia = few.spectrum
    turned = scaling.modes_in_memory(placed, lambda z: np.sign(values)[:, None] * z, n_modes)
    growth = len(samples) / len(chosen)  # of the eigenvalues that were left out
    spectrum = turned.spectrum._replace(
        rest=turned.spectrum.rest + rest * growth**2,
        inertia=turned.spectrum.inertia + (inertia - values.clip(0).sum()) * growth,
    )
    return replace(
        turned,
        spectrum=spectrum,
        projection=few.projection @ turned.projection,
        shift=few.shift @ turned.projection + turned.shift,
        anchors=chosen,
        attrs={**few.attrs, "method": "landmarks", "n_landmarks": len(chosen)},
    )


def bilinear_modes(samples: Samples, divergence: Divergence, n_modes: int, width: int) -> Modes:
    """Take the cheapest route. A square matrix is made only if it is small or the result is big."""
    n_points, shorter = len(samples), min(len(samples), width)
    if width > _NARROW and n_points > _SHORT and worth_iterating(shorter, n_modes):
        route, n_floats = _iterated_modes, (24 * n_points + 8 * width) * (n_modes + 5)
    elif width <= max(n_points, _NARROW):
        route, n_floats = _narrow_modes, 2 * n_points * n_modes + 8 * width**2
    else:
        route, n_floats = exact_modes, 4 * n_points**2
    what = f"{n_modes:,} modes of {n_points:,} samples"
    need_memory(n_floats, what, "Ask for fewer with n_modes, or embed a fitted model.")
    modes = route(samples, divergence, n_modes)
    if modes.distances is None and modes.spectrum.rest and n_points <= KEPT_UP_TO:
        return replace(modes, distances=distance_bands(samples, divergence).whole())
    return modes


def _narrow_modes(samples: Samples, divergence: Divergence, n_modes: int) -> Modes:
    """Embed a table with few states, in two passes."""
    blocks = samples.blocks(max(2 * _SMALL_CELLS // samples.width, 8 * samples.width))
    parts = samples.tasks(blocks, _of_features, divergence, scaling.feature_triangle)
    [r] = compute([tree(scaling.triangle, parts)])
    return scaling.feature_modes(r, partial(times, samples, divergence), divergence.metric, n_modes)


def _iterated_modes(samples: Samples, divergence: Divergence, n_modes: int) -> Modes:
    """Embed a table that is both long and wide, with two passes for each product with W."""

    def weighted_sums(vectors: Array) -> Array:
        sums = transposed_times(samples, divergence, vectors - vectors.mean(axis=0))
        return divergence.metric(sums) if divergence.metric else sums

    def w_times(vectors: Array) -> Array:
        result = times(samples, divergence, weighted_sums(vectors))
        return result - result.mean(axis=0)

    values, vectors = scaling.leading_modes(w_times, len(samples), n_modes)
    # All of ‖W‖² would cost N² or d², so random probes estimate the rest of it.
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(samples), _PROBES))
    rest = np.sum(w_times(probes - vectors @ (vectors.T @ probes)) ** 2) / _PROBES
    del probes
    mean = transposed_times(samples, divergence, np.full((len(samples), 1), 1 / len(samples)))
    to_mean = shared(partial(quadratic_form, mean.T, halves=divergence.kind == "skl"))
    parts = samples.tasks(_blocks(samples), _of_features, divergence, to_mean)
    inertia = np.hstack(compute(parts)).sum()  # the trace of W
    if divergence.metric:
        inertia += scaling.estimated_negative_sum(w_times, len(samples))
    spectrum = Spectrum(values, vectors, rest, inertia)
    projection = weighted_sums(spectrum.duals)
    points = times(samples, divergence, projection)
    return Modes(points - points.mean(axis=0), spectrum, projection, -points.mean(axis=0))


def times(samples: Samples, divergence: Divergence, matrix: Array) -> Array:
    """Return F·matrix."""
    parts = samples.tasks(_blocks(samples), _of_features, divergence, matmul, shared(matrix))
    return np.vstack(compute(parts))


def transposed_times(samples: Samples, divergence: Divergence, vectors: Array) -> Array:
    """Return Fᵀ·vectors."""
    parts = [
        samples.tasks([block], _of_features, divergence, partial(matmul, vectors[block.rows].T))[0]
        for block in _blocks(samples)
    ]
    return compute([tree(added, parts)])[0].T


def _blocks(samples: Samples) -> list[Block]:
    most_rows = max(1, 2 * _SMALL_CELLS // samples.width)
    return samples.blocks() if samples.is_sparse else samples.blocks(most_rows)


def _of_features(
    rows: Rows,
    reading: Reading,
    divergence: Divergence,
    function: Callable[..., Array],
    *args: Array,
) -> Array:
    return function(divergence.features(rows, reading), *args)
