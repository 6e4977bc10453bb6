"""The nearest points under D = Δa·Δb, where a point's features are [a, b]."""

import numpy as np

from tmi_xr._arrays import Array, row_dots

_TILE_CELLS = 2**20


def nearest(queries: Array, points: Array, n: int, own: Array) -> tuple[Array, Array]:
    """Return the positions and divergences of each query's `n` nearest points, nearest first.

    `own` is the position that a query may not have, or −1.
    """
    k = points.shape[1] // 2
    swapped, height = -np.roll(queries, k, axis=1), max(n, _TILE_CELLS // len(queries))
    best, places = np.full((len(queries), n), np.inf), np.zeros((len(queries), n), np.intp)
    for start in range(0, len(points), height):
        tile = points[start : start + height]
        # D, less the query's own a·b.
        gaps = swapped @ tile.T
        gaps += row_dots(tile[:, :k], tile[:, k:])
        inside = np.flatnonzero((own >= start) & (own < start + height))
        gaps[inside, own[inside] - start] = np.inf
        columns = np.flatnonzero((gaps < best.max(axis=1, keepdims=True)).any(axis=0))
        best = np.hstack([best, gaps[:, columns]])
        places = np.hstack([places, np.broadcast_to(columns + start, (len(best), len(columns)))])
        kept = np.argpartition(best, n - 1)[:, :n]
        best, places = np.take_along_axis(best, kept, 1), np.take_along_axis(places, kept, 1)
    # Differences keep the digits that the product loses.
    steps = (points[column] - queries for column in places.T)
    found = np.column_stack([np.maximum(row_dots(s[:, :k], s[:, k:]), 0) for s in steps])
    order = np.lexsort((places, found))
    return np.take_along_axis(places, order, 1), np.take_along_axis(found, order, 1)
