"""How well several φ explain the counts, once the factors have had their share of the noise."""

from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.outline import second_moments
from tmi_xr._passes.passes import Pass


class Weighed(NamedTuple):
    """Sums under each of several φ, of which the first is today's. All are in counts.

    The pull on a state's level is that which the change of φ brings: an overdispersed sample tells
    less of its common states, and as much of its rare ones.
    """

    losses: Array
    of_states: Array  # their information
    pulls: Array
    plain: Array  # the `second_moments` of λ
    informed: Array  # the same under today's information

    @classmethod
    def joined(cls, *parts: "Weighed") -> "Weighed":
        return cls(*(np.sum(each, axis=0) for each in zip(*parts, strict=True)))


def weigh_trials(
    counts: Counts, intensive: Array, ranks: Array, *ways: Pass
) -> tuple[Array, Weighed]:
    """Return each sample's information under each φ, and the sums."""
    of_samples, sums, ones, first = [], [], np.ones(len(ranks)), None
    for way in ways:
        losses, working = way.weigh(counts, intensive, ranks)
        first = first or working
        entries, before = working.entries, first.entries.working
        growth = working.row_sums(entries.working) / first.row_sums(before)
        pull = working.state_sums(entries.working, ones) - first.state_sums(before, growth)
        of_samples.append(working.row_sums(entries.information))
        information = working.state_sums(entries.information, ones)
        sums.append([np.sum(losses / counts.scale), information, working.family.normalised * pull])
    moments = (second_moments(intensive, mass) for mass in (ones, of_samples[0]))
    return np.array(of_samples), Weighed(*map(np.array, zip(*sums, strict=True)), *moments)


def occam(information: Array, moments: Array, ridges: Array) -> Array:
    """Return ½·Σ ln det of the curvatures, for rows of `information`, as Cox and Reid (1987) do.

    Each curvature is taken as its information times the mean of these `second_moments`.
    """
    scaled = moments[1:, 1:] / (moments[0, 0] * np.sqrt(np.outer(ridges, ridges)))
    values = np.maximum(np.linalg.eigvalsh(scaled), 0)
    return 0.5 * np.sum([np.log1p(information * each).sum(axis=1) for each in values], axis=0)
