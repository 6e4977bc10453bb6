"""The loss of some samples at given λ and Y, and its derivatives in λ."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tmi_xr._arrays import Array, at_entries, pair_products, row_dots, row_sums, with_values
from tmi_xr._model import Family, Overdispersed
from tmi_xr._model.overdispersed import EntryTerms
from tmi_xr._model.prior import Moments, Prior
from tmi_xr._passes import Uncached
from tmi_xr._passes.counts import Counts
from tmi_xr._passes.partition import Partition
from tmi_xr._passes.products import entry_energies, product
from tmi_xr._passes.sampler import Group, StateSampler


class OfSamples(NamedTuple):
    loss: Array  # weighted, and without `data_term`
    log_z: Array
    mass: Array  # the sum of the cells' curvature weights, w·q under a plain family
    means: Array  # of `Pass.features` under those weights
    zero_loss: Array


class OfEntries(NamedTuple):
    log_q: Array
    share: Array  # of its sample's `mass`
    own_share: Array  # the part of that which the drawn cells lack
    working: Array  # these three are `EntryTerms`
    information: Array
    curvature_ratio: Array


class Evaluation(NamedTuple):
    counts: Counts
    samples: OfSamples
    entries: OfEntries
    sampler: StateSampler | None  # that drew the cells; without one, every cell was visited

    @property
    def working(self) -> Counts:
        """The counts whose plain gradient is the gradient."""
        if self.counts.drawn is not None:
            return self.counts
        return self.counts._replace(rows=with_values(self.counts.rows, self.entries.working))

    def take(self, keep: Array) -> "Evaluation":
        if keep.all():
            return self
        own = at_entries(self.counts.entries, keep)
        samples = OfSamples(*(part[keep] for part in self.samples))
        entries = OfEntries(*(part[own] for part in self.entries))
        return Evaluation(self.counts.take(keep), samples, entries, self.sampler)

    def put(self, where: Array, other: "Evaluation") -> None:
        own = np.flatnonzero(at_entries(self.counts.entries, where))
        for mine, theirs in zip(self.samples, other.samples, strict=True):
            mine[where] = theirs
        for mine, theirs in zip(self.entries, other.entries, strict=True):
            if mine.flags.writeable:  # the others are the table's own
                mine[own] = theirs


@dataclass(frozen=True)
class Pass(Uncached):
    """A fixed Y, and how blocks are visited. It travels to the workers."""

    extensive: Array  # in float32 for compiled code
    family: Family
    prior: Prior
    state_information: Array
    state_ranks: Array
    dtype: type[np.floating]  # of the cells
    exact_curvature: bool  # from every cell at a cost of K², or from the entries at a cost of K

    @property
    def size(self) -> int:
        return self.extensive.shape[1]

    @cached_property
    def points(self) -> Array:
        """Y, laid out for the products."""
        return self.laid_out(self.extensive)

    def laid_out(self, factor: Array) -> Array:
        if self.extensive.dtype != np.float32:
            return factor
        from tmi_xr._cpu.lanes import padded

        return padded(factor)

    @cached_property
    def features(self) -> Array:
        """Y's free components and, for exact curvature, the products of their pairs."""
        free = self.extensive[:, : self.prior.n_free].astype(self.dtype)
        return np.hstack([free, pair_products(free.T).T]) if self.exact_curvature else free

    @cached_property
    def state_moments(self) -> Moments:
        return Moments.of(self.extensive, self.state_information)

    def family_of(self, counts: Counts) -> Family:
        return self.family.plain if counts.frozen else self.family

    def partition(self, counts: Counts, sampler: StateSampler | None) -> Partition:
        if sampler:
            groups = sampler.groups(counts.mass, counts.ranks)
        else:
            n_rows, n_states = counts.rows.shape
            groups = [Group(np.arange(n_rows), np.arange(n_states), np.ones(n_states, np.float32))]
        saturation = self.family_of(counts).saturation
        return Partition(self.points, self.size, saturation, self.dtype, groups, counts.missing)

    def evaluate(
        self, counts: Counts, intensive: Array, sampler: StateSampler | None = None, *, means: bool
    ) -> Evaluation:
        """Equation 6, or B3. The gradient and the curvature need the `means`."""
        family, entries, kind = self.family_of(counts), counts.entries, self.points.dtype
        points, features = self.laid_out(intensive), self.features[:, : None if means else 0]
        partition = self.partition(counts, sampler)
        shift, totals, sums, zero_loss = partition.of_samples(points, features)
        energy = entry_energies(entries, points, self.points)
        cells = np.exp((at_entries(entries, shift.astype(kind)) - energy).clip(-50, 60))
        odds = np.maximum(kind.type(family.saturation) * cells, 1e-20) if family.saturation else 0
        own = np.broadcast_to(kind.type(0), cells.shape)
        if sampler:  # so that each entry counts once, whether it was drawn or not
            own = cells * sampler.own_shares(entries, counts.mass, counts.ranks)
            if family.saturation:
                zero_loss = zero_loss + row_sums(entries, own * (np.log1p(odds) / odds))
                own /= 1 + odds
            totals = np.maximum(totals + row_sums(entries, own), 1e-6 * totals + 1e-30)
            if means:
                sums += product(with_values(entries, own), self.points)[:, : sums.shape[1]]
        inverse = at_entries(entries, (1 / totals).astype(kind))
        log_z = np.log(totals) - shift
        log_q = -energy - at_entries(entries, log_z.astype(kind)) if family.normalised else -energy

        mass = counts.weight * family.total(log_z)
        if isinstance(family, Overdispersed):
            log_q = log_q.astype(self.dtype, copy=False)
            loss, terms = family.at_entries(entries, log_q, counts.totals)
            loss = counts.scale * (loss + zero_loss)
            if family.normalised:
                mass = counts.scale * np.maximum(row_sums(entries, terms.working), 1e-9)
        else:
            x = np.broadcast_to(entries.data, cells.shape)
            terms = EntryTerms(x, x, np.broadcast_to(kind.type(1), cells.shape))
            loss = counts.weight * family.free_energy(log_z)
            loss += row_dots(points, counts.times(self.points))
        share = cells * inverse / (1 + odds) if family.saturation else cells * inverse
        return Evaluation(
            counts,
            OfSamples(loss, log_z, mass, (sums / totals[:, None]).astype(kind), zero_loss),
            OfEntries(log_q, share, own * inverse if sampler else own, *terms),
            sampler,
        )

    def gradient(self, found: Evaluation) -> Array:
        """Equation 10, without the prior."""
        free, (_, _, mass, means, _) = slice(self.prior.n_free), found.samples
        return found.working.times(self.points)[:, free] - mass[:, None] * means[:, free]
