"""Embeddings from the distances of pairs: of all pairs, or of all points to some landmarks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.scheduler import compute, shared
from tmi_xr._blocks.table import Block, gathered
from tmi_xr._embed import spectrum as kernel
from tmi_xr._embed.divergences import Divergence, other_zeros, support_of_first
from tmi_xr._embed.eigen import leading_modes, worth_iterating
from tmi_xr._embed.factored import modes_of_features, need_memory
from tmi_xr._embed.inertia import positive_sum
from tmi_xr._embed.modes import Modes
from tmi_xr._errors import InputError, name_some
from tmi_xr._samples.samples import Samples

TILE_ROWS = 1024
_HELD_CELLS = 2**25
_SMALL_CELLS = 2**18
_MOST_JOINED = 8
_SPARE_MODES = 20


def infinite_distance(kind: str, first: Any, second: Any) -> InputError:
    pair = f"The samples {name_some([first])} and {name_some([second])}"
    cause = {
        "bhattacharyya": "share no state, so their Bhattacharyya distance is infinite",
        "skl": "have their zeros in different states, so their symmetrised KL is infinite",
        "euclidean": "",
    }[kind]
    if not cause:
        return InputError(f"{pair} are so far apart that the square overflows. Rescale the table.")
    return InputError(
        f"{pair} {cause}. Embed a fitted model, which has no zeros: data.tmi.fit(10). Or add to "
        "every cell of the table with pseudocount=, as in pseudocount=0.5."
    )


def check_zeros(samples: Samples, reference: Samples) -> None:
    """Refuse rows whose zeros are not those of the reference's first row."""
    if all(s.model is not None or s.reading.pseudocount for s in (samples, reference)):
        return
    [support] = compute(reference.tasks(reference.blocks()[:1], support_of_first))
    if (odd := samples.map(other_zeros, support)).any():
        raise infinite_distance("skl", reference.labels[0], samples.labels[np.argmax(odd)])


def first_infinite(distances: Array) -> tuple[int, int] | None:
    if np.isfinite(distances.max()):
        return None
    return divmod(int(np.argmin(np.isfinite(distances))), distances.shape[1])


def _tile(rows: Rows, reading: Reading, divergence: Divergence, held: Any) -> Array:
    return divergence.between(held, divergence.features(rows, reading))


def tile_blocks(samples: Samples) -> list[Block]:
    """Return blocks for tiles. A dense table's features are several times its size, so few fit."""
    if samples.model is not None or samples.table.view is not None:
        return samples.blocks(TILE_ROWS)
    rows = max(1, len(samples) // (4 * _MOST_JOINED), _SMALL_CELLS // samples.width)
    return samples.blocks(min(rows, TILE_ROWS))


def _held_blocks(samples: Samples, blocks: list[Block], most_rows: int) -> list[Block]:
    """Return the blocks to hold in turn. All others are prepared anew for each, so few are best."""
    return gathered(
        blocks, min(most_rows, _HELD_CELLS // samples.width, _MOST_JOINED * blocks[0].rows.stop)
    )


def distance_bands(samples: Samples, divergence: Divergence) -> list[Array]:
    """Compute D from the diagonal rightwards.

    Each band is a computation of its own, so that Dask never holds all blocks of the table.
    """
    blocks, bands = tile_blocks(samples), []
    for block in _held_blocks(samples, blocks, TILE_ROWS):
        [held] = samples.tasks([block], divergence.features)
        rightwards = [other for other in blocks if other.rows.start >= block.rows.start]
        band = np.hstack(compute(samples.tasks(rightwards, _tile, divergence, held)))
        if pair := first_infinite(band):
            raise infinite_distance(
                divergence.kind, *samples.labels[block.rows.start :][list(pair)]
            )
        np.fill_diagonal(band, 0)
        bands.append(band)
    return bands


def modes_of_bands(bands: Sequence[Array], n_modes: int) -> Modes:
    """Classical scaling, with the negative eigenvalues kept."""
    distances = kernel.Distances(bands)
    if worth_iterating(distances.size, n_modes):
        values, vectors = leading_modes(distances.centred_times, distances.size, n_modes)
        rest = max(0.0, distances.centred_square_sum() - np.sum(values**2))
        spectrum = kernel.Spectrum(values, vectors, rest, distances.inertia())
    else:
        spectrum = kernel.leading(distances.centred(), n_modes)
    # Centred distances are b = −½·J(D − row means).
    duals = kernel.duals(spectrum)
    projection = (duals - duals.mean(axis=0)) / -2
    return Modes(
        kernel.coordinates(spectrum),
        spectrum.values,
        spectrum.rest,
        spectrum.inertia,
        projection,
        -distances.row_means @ projection,
        np.arange(distances.size),
        {"reference_check": checksum(bands[0][0])},
    )


def checksum(values: Array) -> float:
    """Return a number that changes with the values, and with their order."""
    return float(values @ np.linspace(1, 2, len(values)))


def check_size(n_points: int, n_modes: int, fix: str, held: int = 0) -> None:
    """Refuse what memory cannot take, beside `held` whole copies of D."""
    copies = held + (0.5 if worth_iterating(n_points, n_modes) else 4)
    need_memory(copies * n_points**2, f"The distances among {n_points:,} samples", fix)


def exact_modes(samples: Samples, divergence: Divergence, n_modes: int) -> Modes:
    check_size(len(samples), n_modes, "Ask for fewer modes, or for fewer landmarks=.")
    return modes_of_bands(distance_bands(samples, divergence), n_modes)


def landmark_modes(samples: Samples, divergence: Divergence, n_modes: int, chosen: Array) -> Modes:
    """Embed the landmarks, place every point among them, and turn to the axes of all points.

    The landmarks' own axes are tilted by the luck of the draw. Spare modes leave room to undo that.
    """
    landmarks = samples.take(chosen)
    few = exact_modes(landmarks, divergence, min(n_modes + _SPARE_MODES, len(chosen) - 1))
    placed = place(samples, landmarks, divergence, few.projection)
    placed += few.shift
    signs = kernel.signature(few.values)[:, None]
    turned = modes_of_features(placed, lambda z: signs * z, n_modes)
    growth = len(samples) / len(chosen)  # of the eigenvalues that were left out
    return replace(
        turned,
        rest=turned.rest + few.rest * growth**2,
        inertia=turned.inertia + (few.inertia - positive_sum(few.values)) * growth,
        projection=few.projection @ turned.projection,
        shift=few.shift @ turned.projection + turned.shift,
        anchors=chosen,
        attrs={**few.attrs, "method": "landmarks", "n_landmarks": len(chosen)},
    )


def place(samples: Samples, anchors: Samples, divergence: Divergence, projection: Array) -> Array:
    """Return D(samples, anchors)·projection, a tile at a time."""
    blocks = tile_blocks(samples)
    result = np.zeros((len(samples), projection.shape[1]))
    for group in _held_blocks(anchors, tile_blocks(anchors), 2 * TILE_ROWS):
        [held] = anchors.tasks([group], divergence.features)
        weights = shared(projection[group.rows])
        parts = compute(samples.tasks(blocks, _weighted_tile, divergence, held, weights))
        for block, part in zip(blocks, parts, strict=True):
            if isinstance(part, tuple):
                pair = anchors.labels[group.rows][part[0]], samples.labels[block.rows][part[1]]
                raise infinite_distance(divergence.kind, *pair)
            result[block.rows] += part
    return result


def _weighted_tile(
    rows: Rows, reading: Reading, divergence: Divergence, held: Any, weights: Array
) -> Array | tuple[int, int]:
    distances = _tile(rows, reading, divergence, held)
    return first_infinite(distances) or distances.T @ weights


def distances_from(samples: Samples, position: int, divergence: Divergence) -> Array:
    """Return one row of D."""
    one = samples.take(np.array([position]))
    [held] = one.tasks(one.blocks(), divergence.features)
    return np.hstack(compute(samples.tasks(samples.blocks(), _tile, divergence, held)))[0]
