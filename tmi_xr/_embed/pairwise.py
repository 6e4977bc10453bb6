"""Embeddings from the distances of pairs: of all pairs, or of all points to some landmarks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array, Rows
from tmi_xr._arrays.reading import Reading
from tmi_xr._blocks.scheduler import compute, shared
from tmi_xr._blocks.table import Block, gathered
from tmi_xr._embed.divergences import Divergence, Features, other_zeros, support_of_first
from tmi_xr._embed.eigen import worth_iterating
from tmi_xr._embed.factored import need_memory
from tmi_xr._embed.scaling import Bands, Modes, modes_of_features
from tmi_xr._errors import InputError, name_some
from tmi_xr._samples.samples import Samples

TILE_ROWS = 1024  # enough for BLAS to reach its speed, in 8 MB
_HELD_CELLS = 2**25  # of the rows whose features are held while all others pass by
_SMALL_CELLS = 2**18  # below this a task costs more than its block's features do
_MOST_JOINED = 8  # blocks that are held together, of the 32 or more into which a table is cut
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
    """Refuse rows whose zeros are not those of the reference's first row."""
    if all(s.model is not None or s.reading.pseudocount for s in (samples, reference)):
        return
    [support] = compute(reference.tasks(reference.blocks()[:1], support_of_first))
    if (odd := samples.map(other_zeros, support)).any():
        raise _infinite_distance("skl", reference.labels[0], samples.labels[np.argmax(odd)])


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


def _tiles(
    anchors: Samples,
    held: Block,
    samples: Samples,
    blocks: list[Block],
    divergence: Divergence,
    weights: Array | None = None,
) -> list[Array]:
    """Each call is a computation of its own, so that Dask never holds all blocks of the table."""
    [features], own = anchors.tasks([held], divergence.features), shared(weights)
    labels = ((anchors.labels[held.rows], samples.labels[block.rows]) for block in blocks)
    pairs = zip(blocks, labels, strict=True)
    return compute(
        samples.tasks([b], tile, divergence, features, both, own)[0] for b, both in pairs
    )


def _blocks(samples: Samples) -> list[Block]:
    """A dense table's features are several times its size, so only a part of them fits."""
    if samples.model is not None or samples.n_entries < len(samples) * samples.width / 4:
        return samples.blocks(TILE_ROWS)
    rows = max(1, len(samples) // (4 * _MOST_JOINED), _SMALL_CELLS // samples.width)
    return samples.blocks(min(rows, TILE_ROWS))


def _held_blocks(samples: Samples, blocks: list[Block], most_rows: int) -> list[Block]:
    """Return the blocks to hold in turn. All others are prepared anew for each, so few are best."""
    fitting = min(_HELD_CELLS // samples.width, _MOST_JOINED * blocks[0].rows.stop)
    return gathered(blocks, min(most_rows, fitting))


def distance_bands(samples: Samples, divergence: Divergence) -> Bands:
    blocks, bands = _blocks(samples), []
    for held in _held_blocks(samples, blocks, TILE_ROWS):
        rightwards = [other for other in blocks if other.rows.start >= held.rows.start]
        bands.append(np.hstack(_tiles(samples, held, samples, rightwards, divergence)))
        np.fill_diagonal(bands[-1], 0)
    return Bands(bands)


def place(samples: Samples, anchors: Samples, divergence: Divergence, projection: Array) -> Array:
    """Return D(samples, anchors)·projection."""
    blocks, result = _blocks(samples), np.zeros((len(samples), projection.shape[1]))
    for held in _held_blocks(anchors, _blocks(anchors), 2 * TILE_ROWS):
        result += np.vstack(
            _tiles(anchors, held, samples, blocks, divergence, projection[held.rows])
        )
    return result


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
