"""The tasks of a fit. Each returns a block's λ, which stay where they are, and what may travel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.extensive import StateProblem
from tmi_xr._passes.outline import Outline
from tmi_xr._passes.passes import Pass, Sums

Total = tuple[Sums, Outline]


def visit(
    counts: Counts, intensive: Array, ranks: Array, way: Pass, whiten: Array, marks: Array | None
) -> tuple[Array, Total]:
    moved, sums = way.visit(counts, intensive, ranks)
    return moved, (sums, Outline.of(moved, counts.mass, ranks, whiten, marks))


def approach(
    counts: Counts, intensive: Array, ranks: Array, way: Pass, gain: float
) -> tuple[Array, tuple[Array]]:
    moved = way.approach(counts, intensive, ranks, gain)
    return moved, (moved.T @ moved,)


def settle(
    counts: Counts, intensive: Array, ranks: Array, way: Pass, gain: float, max_steps: int
) -> tuple[Array, tuple[Array, Array, Array]]:
    moved, cost, converged = way.settle(counts, intensive, ranks, gain, max_steps)
    return moved, (moved.T @ moved, cost, converged)


def first(counts: Counts, intensive: Array, ranks: Array, way: Pass, width: int) -> Array:
    return intensive[:, :width]


def joined(*parts: Total) -> Total:
    sums, outlines = zip(*parts, strict=True)
    return Sums.joined(*sums), Outline.joined(outlines)


def cost_and_gram(states: StateProblem) -> tuple[float, Array]:
    return states.cost, states.outline.gram


def state_problem(way: Pass, held: Array | None, double: bool, *parts: Total) -> StateProblem:
    """`held` is the Σ w·x·λ of samples whose counts are gone."""
    sums, outline = joined(*parts)
    if held is not None:
        sums = sums._replace(data_moments=sums.data_moments + held)
    return StateProblem(
        sums, outline, way.extensive, way.prior, np.float64 if double else np.float32
    )


def beside(_: Any, function: Callable[..., Array], *args: Any) -> Array:
    return function(*args)
