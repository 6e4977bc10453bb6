"""Samples in time order, of which neighbours are alike and so are no independent evidence."""

from collections.abc import Iterator

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._compare.comparison import Comparison
from tmi_xr._compare.least_squares import Design
from tmi_xr._errors import InputError

FEWEST_SERIES = 6  # groups, whose 2⁶ changes of sign are the fewest that can give p < 0.05
_SHUFFLES, _LEVEL = 99, 0.05  # the usual level, and enough shuffles to find that quantile
# Errors grow by about the product of the two autocorrelations, of `by` and of the residuals.
_HARMLESS = 0.05


def refuse_series(comparison: Comparison, points: Array, enough: int = FEWEST_SERIES) -> None:
    """Refuse a test that takes its rows as independent, if they and `by` both drift in time.

    Inside `enough` groups, the test takes each group as one piece of evidence instead.
    """
    for design, name, time in _orders(comparison, enough):
        order = np.lexsort((time, design.strata))  # each stratum is a series
        pairs = np.stack([order[:-1], order[1:]])[:, np.diff(design.strata[order]) == 0]
        if 2 * np.sum(time[pairs[0]] == time[pairs[1]]) > pairs.shape[1]:
            continue  # where most samples share their time, they are replicates and no series
        drift = _autocorrelation(design.centred(design.columns @ design.bases[1]), pairs)
        if drift > _HARMLESS and drift * _excess(design, design.merge @ points, pairs) > _HARMLESS:
            raise InputError(
                f"Samples that are neighbours in {name} are alike, and {comparison.by.name!r} goes "
                "with that order, so drift alone would pass for an effect. Pass groups= with "
                f"{FEWEST_SERIES} or more subjects or, in a long series, with stretches of time "
                "that are long enough to be independent."
            )


def _orders(comparison: Comparison, enough: int) -> Iterator[tuple[Design, str, Array]]:
    """Yield each known time of each design's rows. Groups have one only if they do not overlap."""
    times = [time for time in comparison.times if not time.hasnans]
    for design in (part for part in comparison.parts if part.n_strata < enough):
        if design.compares == "inside" and not times:
            yield design, "the table's order", comparison.rows
        for time in times:
            if design.compares == "between":
                spans = time.groupby(comparison.group_codes).agg(["min", "max"]).sort_values("min")
                if (spans["min"] <= spans["max"].shift()).any():
                    continue
            yield design, repr(time.name), design.merge @ time.to_numpy()


def _excess(design: Design, points: Array, pairs: Array) -> float:
    """Return by how much the residuals' autocorrelation passes that of shuffled ones, or 0."""
    left, rng = design.unexplained(points), np.random.default_rng(0)
    places = np.argsort(np.argsort(design.strata, kind="stable"))
    orders = (np.lexsort((rng.random(len(left)), design.strata))[places] for _ in range(_SHUFFLES))
    shuffled = [_autocorrelation(design.unexplained(left[order]), pairs) for order in orders]
    found = _autocorrelation(left, pairs)
    return found - float(np.mean(shuffled)) if found > np.quantile(shuffled, 1 - _LEVEL) else 0.0


def _autocorrelation(values: Array, pairs: Array) -> float:
    return float(np.vdot(*values[pairs]) / (np.vdot(values, values) or 1))
