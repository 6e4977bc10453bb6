"""Embeddings from the distances of pairs: of all pairs, or of all points to some landmarks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array, Rows, dense
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.scheduler import compute, shared
from tmi_xr._blocks.table import Block
from tmi_xr._embed.divergences import Divergence, Features
from tmi_xr._embed.eigen import worth_iterating
from tmi_xr._embed.factored import need_memory
from tmi_xr._embed.scaling import Bands, Modes, modes_of_features
from tmi_xr._errors import InputError, name_some
from tmi_xr._samples.samples import Samples

TILE_ROWS = 1024  # enough for BLAS to reach its speed, in 8 MB
_HELD_CELLS = 2**25  # of the rows whose features are held while all others pass by
_SMALL_CELLS = 2**18  # below this a task costs more than its block's features do
_MOST_JOINED, _FEWEST_BLOCKS = 6, 32  # so that what is held takes about three times the table
_SPARE_MODES = 20  # of the landmarks, in which the axes of all points are sought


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
    held: Features,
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
    own, blocks = _blocks(anchors), _blocks(samples)
    most_rows = min(TILE_ROWS, _HELD_CELLS // anchors.width, _MOST_JOINED * own[0].rows.stop)
    step = max(1, most_rows // max(block.rows.stop - block.rows.start for block in own))
    for first in range(0, len(own), step):
        band = slice(own[first].rows.start, own[first : first + step][-1].rows.stop)
        held = Block(band, anchors.table.block(anchors.rows[band]))
        [features], tiles = anchors.tasks([held], divergence.features), []
        part = shared(None if weights is None else weights[held.rows])
        for block in blocks:
            if weights is not None or block.rows.start >= held.rows.start:
                labels = anchors.labels[held.rows], samples.labels[block.rows]
                tiles += samples.tasks([block], tile, divergence, features, labels, part)
        yield compute(tiles)


def _blocks(samples: Samples) -> list[Block]:
    """A dense table's features are several times its size, so only a part of them fits."""
    if samples.model is not None or samples.is_sparse:
        return samples.blocks(TILE_ROWS)
    rows = max(1, len(samples) // _FEWEST_BLOCKS, _SMALL_CELLS // samples.width)
    return samples.blocks(min(rows, TILE_ROWS))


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
    turned = modes_of_features(placed, lambda z: np.sign(values)[:, None] * z, n_modes)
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
