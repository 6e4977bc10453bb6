"""How well several φ explain the counts, once the factors have had their share of the noise."""

from collections.abc import Sequence

import numpy as np

from tmi_xr._kernels.arrays import Array
from tmi_xr._kernels.fit.counts import Counts
from tmi_xr._kernels.fit.passes import Pass


def weigh_trials(
    counts: Counts, intensive: Array, ranks: Array, ways: Sequence[Pass]
) -> tuple[Array, Array]:
    """Return two sums for each sample, and two for each state, under each φ. The first is today's.

    A sample's are its loss and information. A state's are its information, and the pull on its
    level that the change of φ brings: an overdispersed sample tells less of its common states, and
    as much of its rare ones. All are in counts, whatever the samples' weights.
    """
    of_samples, of_states, ones, first = [], [], np.ones(len(ranks)), None
    for way in ways:
        losses, working = way.weigh(counts, intensive, ranks)
        first = first or working
        entries, before = working.entries, first.entries.working
        growth = working.row_sums(entries.working) / first.row_sums(before)
        pull = working.state_sums(entries.working, ones) - first.state_sums(before, growth)
        of_samples.append([losses / counts.scale, working.row_sums(entries.information)])
        information = working.state_sums(entries.information, ones)
        of_states.append([information, working.family.normalised * pull])
    return np.transpose(of_samples), np.array(of_states)


def occam(information: Array, points: Array, ridges: Array) -> Array:
    """Return ½·Σ ln det of the curvatures, for rows of `information`, as Cox and Reid (1987) do.

    Each curvature is taken as its information times the second moments of the `points`.
    """
    scaled = points / np.sqrt(ridges)
    moments = np.maximum(np.linalg.eigvalsh(scaled.T @ scaled), 0)
    return 0.5 * np.sum([np.log1p(information * each).sum(axis=1) for each in moments], axis=0)
