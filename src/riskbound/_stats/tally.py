"""What a set of hits and misses says about the risk: a small summary that can be merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv

from riskbound._tables.labels import as_codes
from riskbound._types import Flags, Floats, Indices

_OVERWHELMING = 1e150  # a weight this many times all others settles the matter, and can still be squared


class Sums(NamedTuple):
    """The total of some weights, and of their squares."""

    total: float
    squares: float

    @classmethod
    def of(cls, weights: Floats) -> "Sums":
        return cls(float(weights.sum()), float(np.einsum("i,i", weights, weights)))

    def plus(self, other: "Sums") -> "Sums":
        return Sums(self.total + other.total, self.squares + other.squares)

    def scaled(self, factor: float) -> "Sums":
        return Sums(self.total * factor, self.squares * factor * factor)

    @property
    def effective_count(self) -> float:
        """Also the shape of the gamma law that matches Σ wE, over Exp(1) draws E, in mean and variance."""
        return self.total / self.squares * self.total if self.squares else 0.0


class GroupTotals(NamedTuple):
    ids: np.ndarray
    missed: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Tally:
    """Weights are kept as multiples of `unit`, the largest of them, so that their scale never matters."""

    n: int
    misses: int
    unit: float
    missed: Sums
    hit: Sums
    groups: GroupTotals | None = None

    @classmethod
    def of_counts(cls, n: int, misses: int) -> "Tally":
        return cls(n, misses, 1.0, Sums(misses, misses), Sums(n - misses, n - misses))

    @classmethod
    def of(
        cls,
        missed: Flags,
        weights: Floats | None = None,
        groups: Indices | None = None,
        ids: np.ndarray | None = None,
    ) -> "Tally":
        """`ids` names each group code, for tallies that will be merged."""
        n, misses = len(missed), int(np.count_nonzero(missed))
        if weights is None and groups is None:
            return cls.of_counts(n, misses)
        unit = 1.0 if weights is None else float(weights.max(initial=0))
        weights = np.ones(n) if weights is None else weights / (unit or 1)
        missed_weights, totals = weights * missed, None
        if groups is not None:
            present, groups = as_codes(groups, "groups")
            named = np.array(present, np.intp) if ids is None else ids[present]
            totals = GroupTotals(named, np.bincount(groups, missed_weights), np.bincount(groups, weights))
        return cls(n, misses, unit, Sums.of(missed_weights), Sums.of(weights - missed_weights), totals)

    @classmethod
    def merge(cls, tallies: Sequence["Tally"]) -> "Tally":
        """The tally of all their rows. A group may lie in several of them."""
        if len(tallies) == 1:
            return tallies[0]
        unit = max(tally.unit for tally in tallies)
        missed, hit, grouped = Sums(0, 0), Sums(0, 0), []
        for tally in tallies:
            factor = tally.unit / (unit or 1)
            missed, hit = missed.plus(tally.missed.scaled(factor)), hit.plus(tally.hit.scaled(factor))
            if tally.groups is not None:
                grouped.append(
                    (tally.groups.ids, tally.groups.missed * factor, tally.groups.weights * factor)
                )
        groups = None
        if grouped:
            all_ids, *totals = map(np.concatenate, zip(*grouped, strict=True))
            ids, codes = as_codes(all_ids, "groups")
            groups = GroupTotals(np.fromiter(ids, object), *(np.bincount(codes, each) for each in totals))
        n, misses = sum(tally.n for tally in tallies), sum(tally.misses for tally in tallies)
        return cls(n, misses, unit, missed, hit, groups)

    @property
    def total(self) -> float:
        return self.missed.total + self.hit.total

    @property
    def effective_n(self) -> float:
        """How many equal, independent rows these are worth."""
        sums = self.missed.plus(self.hit) if self.groups is None else Sums.of(self.groups.weights)
        return sums.effective_count

    def own_share(self, target_weights: Floats | None) -> float:
        """The mean part of the total that a target row's own weight makes up. It counts as a miss."""
        if self.total == 0:
            return 1.0
        own = self._relative(target_weights)
        return _mean(own / (self.total + own))

    def risk(self, target_weights: Floats | None = None) -> float:
        """The mean over target rows of (Σ w L + w_x) / (W + w_x). Unweighted, (k + 1) / (n + 1).

        A sample of unequal groups usually lacks the largest, so its miss rate is too low on average if those
        miss more. To first order it is short by at most the variance of the groups' weights over their mean.
        """
        if self.total == 0:
            return 1.0
        own = self._relative(target_weights)
        if self.groups is not None:
            own = np.maximum(own, self.groups.weights.var() / self.groups.weights.mean())
        return _mean((self.missed.total + own) / (self.total + own))

    def upper(self, level: float, target_weights: Floats | None = None) -> float:
        """The `level` quantile of the miss rate under Exp(1) reweighting, with one more, heaviest, miss.

        Unweighted and without groups, this is the Clopper–Pearson bound.
        """
        if self.hit.squares == 0:
            return 1.0
        heaviest = 1.0 if target_weights is None else max(1.0, float(np.max(self._relative(target_weights))))
        if self.groups is not None:
            return _grouped_upper(self.groups, max(heaviest, self.groups.weights.max()), level)
        missed = self.missed.plus(Sums(heaviest, heaviest * heaviest))
        share = betaincinv(missed.effective_count, self.hit.effective_count, level)
        against = share * missed.squares / missed.total
        towards = (1 - share) * self.hit.squares / self.hit.total
        return float(against / (against + towards))

    def _relative(self, target_weights: Floats | None) -> Floats | float:
        if target_weights is None:
            return 1.0
        return np.minimum(target_weights, self.unit * _OVERWHELMING) / self.unit


def shared_level(level: float, count: int) -> float:
    """The level at which each of several bounds must hold for all to hold together (Bonferroni)."""
    return level if count == 1 else 1 - (1 - level) / count


def _mean(values: Floats | float) -> float:
    return float(values.mean()) if isinstance(values, np.ndarray) else float(values)


def _grouped_upper(groups: GroupTotals, heaviest: float, level: float) -> float:
    """The same quantile with one draw for each group.

    The reweighted rate is at most t when Σ E (missed − t × weight) ≤ 0. The positive and the negative terms
    are independent sums, and each is matched by a gamma law as in the case without groups.
    """
    from scipy.optimize import brentq  # slow to import

    missed, weights = np.append(groups.missed, heaviest), np.append(groups.weights, heaviest)

    def shortfall(rate: float) -> float:
        excess = missed - rate * weights
        over, under = Sums.of(np.maximum(excess, 0)), Sums.of(np.maximum(-excess, 0))
        if over.squares == 0 or under.squares == 0:
            return (over.squares == 0) - level
        over_scale, under_scale = over.squares / over.total, under.squares / under.total
        chance = betainc(
            over.effective_count, under.effective_count, under_scale / (over_scale + under_scale)
        )
        return float(chance) - level

    return float(brentq(shortfall, 0, 1, xtol=1e-14))


class EstimatedTally(Tally):
    """A tally whose weights were learned from a sample of target rows, and know no more than that sample."""

    def upper(self, level: float, target_weights: Floats | None = None) -> float:
        """Unsupported rows count as misses, and the bound for the rest is no tighter than their own labels'.

        Weights that balance two samples mix their sampling errors, so at worst the smaller sample's applies.
        """
        assert target_weights is not None
        supported = target_weights[~unsupported(self, target_weights)]
        size, lost = len(supported), len(target_weights) - len(supported)
        if lost >= size or self.total == 0:  # the rest may be only what the classifier failed to tell apart
            return 1.0
        as_if_labelled = binomial_upper(size * self.missed.total / self.total, size, level)
        lost_share = binomial_upper(lost, size + lost, level) if lost else 0.0
        return lost_share + (1 - lost_share) * max(super().upper(level, supported), as_if_labelled)


def unsupported(tally: Tally, target_weights: Floats) -> Flags:
    return target_weights > tally.total * tally.unit


def binomial_upper(count: float, size: int, level: float) -> float:
    """Clopper–Pearson, for a count that need not be whole."""
    return float(betaincinv(count + 1, size - count, level)) if count < size else 1.0
