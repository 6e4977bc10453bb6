"""A stand-in for a dense array that knows only which rows and columns of a source it shows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tmi_xr._kernels.arrays import Array


class Untraceable(Exception):
    """Something other than whole rows and columns of one source was asked for."""


@dataclass(frozen=True, eq=False)
class Positions:
    """It can be indexed, joined and transposed. It has no values, so all else fails."""

    source: Any
    axes: tuple[Array, Array]  # positions in the source, along each axis as shown
    transposed: bool = False  # the first axis shows the source's columns
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.axes[0].size, self.axes[1].size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def __getitem__(self, key: Any) -> "Positions":
        key = tuple(key) if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (2 - len(key))
        if not any(isinstance(part, slice) for part in key):
            raise Untraceable  # NumPy would pair the two up
        return self.outer(key)

    def outer(self, key: tuple[Any, ...]) -> "Positions":
        """Index each axis by itself."""
        if len(key) != 2 or not all(isinstance(k, slice) or np.ndim(k) == 1 for k in key):
            raise Untraceable
        return replace(self, axes=(self.axes[0][key[0]], self.axes[1][key[1]]))

    def pointwise(self, key: tuple[Array, Array]) -> "Positions":
        """Index with two 2-D arrays, of which each must vary along an axis of its own."""
        if any(np.ndim(part) != 2 for part in key):
            raise Untraceable
        for shown, (first, second) in ((self, key), (self.transpose(), key[::-1])):
            if (first == first[:, :1]).all() and (second == second[:1]).all():
                first, second = np.broadcast_arrays(first, second)
                return shown.outer((first[:, 0], second[0]))
        raise Untraceable

    def transpose(self, axes: Any = (1, 0)) -> "Positions":
        if tuple(axes) == (0, 1):
            return self
        return Positions(self.source, (self.axes[1], self.axes[0]), not self.transposed)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise Untraceable

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "Positions":
        if function not in _FUNCTIONS:
            raise Untraceable
        return _FUNCTIONS[function](*args, **kwargs)


def join(parts: Any, axis: int = 0) -> Positions:
    first, other = parts[0], 1 - axis
    for part in parts:
        if not (
            isinstance(part, Positions)
            and part.source is first.source
            and part.transposed == first.transposed
            and _same(part.axes[other], first.axes[other])
        ):
            raise Untraceable
    if len(parts) == 1:
        return first
    joined = np.concatenate([part.axes[axis] for part in parts])
    return replace(first, axes=(first.axes[0], joined) if axis else (joined, first.axes[1]))


def _same(first: Array, second: Array) -> bool:
    # Thousands of chunks share one array of columns, which need not be read for each.
    return first.__array_interface__ == second.__array_interface__ or np.array_equal(first, second)


def _take(array: Positions, indices: Array, axis: int) -> Positions:
    return array[(slice(None),) * axis + (indices,)]


_FUNCTIONS: dict[Any, Any] = {
    np.concatenate: join,
    np.take: _take,
    np.transpose: Positions.transpose,
}
