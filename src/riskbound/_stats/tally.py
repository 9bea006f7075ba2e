"""What a set of hits and misses says about the risk: a small summary that can be merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskbound._stats.bounds import Units, binomial_upper, upper_bound
from riskbound._stats.dependence import INDEPENDENT, Dependence
from riskbound._tables.labels import as_codes
from riskbound._types import Flags, Floats, Indices

_OVERWHELMING = 1e150  # a weight this many times all others settles the matter, and can still be squared
_HEAVIEST_KEPT = 256


@dataclass(frozen=True, eq=False)
class Tally:
    """Weights are kept as multiples of `unit`, the largest of them, so that their scale never matters."""

    n: int
    misses: int
    units: Units | None = None
    """The weighted rows or the groups. None stands for rows that all weigh 1."""
    unit: float = 1.0
    ids: np.ndarray | None = None
    """Of the groups."""
    dependence: Dependence = INDEPENDENT
    condensed_below: float = 0.0
    """The weight up to which rows have been condensed."""

    @classmethod
    def of(
        cls,
        missed: Flags | Floats,
        weights: Floats | None = None,
        groups: Indices | None = None,
        dependence: Dependence = INDEPENDENT,
    ) -> "Tally":
        """With weights, `missed` may be any loss between 0 and 1."""
        n, misses = len(missed), int(np.count_nonzero(missed))
        if weights is None and groups is None:
            return cls(n, misses, dependence=dependence)
        unit, ids = 1.0 if weights is None else float(weights.max(initial=0)), None
        sizes: np.ndarray = np.ones(n) if weights is None else weights / (unit or 1)
        lost: np.ndarray = sizes * missed
        if groups is not None:
            present, codes = as_codes(groups, "groups")
            ids, lost, sizes = np.array(present, np.intp), np.bincount(codes, lost), np.bincount(codes, sizes)
        return cls(n, misses, Units(lost, sizes, np.ones(len(sizes))), unit, ids, dependence)

    @classmethod
    def merge(cls, tallies: Sequence["Tally"]) -> "Tally":
        """The tally of all their rows, in little memory. A group may lie in several of them."""
        n, misses = sum(tally.n for tally in tallies), sum(tally.misses for tally in tallies)
        dependence = Dependence.merge([tally.dependence for tally in tallies])
        if tallies[0].units is None:
            return cls(n, misses, dependence=dependence)
        unit = max(tally.unit for tally in tallies)
        scaled = [tally._units_in(unit) for tally in tallies]
        units = Units(*map(np.concatenate, zip(*scaled, strict=True)))
        if tallies[0].ids is not None:
            named = [tally.ids for tally in tallies if tally.ids is not None]
            ids, codes = as_codes(np.concatenate(named), "groups")
            totals: list[np.ndarray] = [np.bincount(codes, values) for values in units[:2]]
            units = Units(totals[0], totals[1], np.ones(len(ids)))
            return cls(n, misses, units, unit, np.fromiter(ids, object), dependence)
        # The heaviest rows stay as they are, since a cap may have to be applied to them.
        units = units.condensed(_HEAVIEST_KEPT)
        below = unit * units.sizes[-_HEAVIEST_KEPT:].min() if n > _HEAVIEST_KEPT else 0.0
        return cls(n, misses, units, unit, None, dependence, below)

    @cached_property
    def total(self) -> float:
        return self.n if self.units is None else float(np.einsum("i,i", self.units.sizes, self.units.counts))

    @cached_property
    def lost(self) -> float:
        return (
            self.misses if self.units is None else float(np.einsum("i,i", self.units.lost, self.units.counts))
        )

    @property
    def heaviest(self) -> float:
        """The weight of the heaviest row or group."""
        return 1.0 if self.units is None else self.unit * float(self.units.sizes.max(initial=0))

    @cached_property
    def effective_n(self) -> float:
        """How many equal, independent rows these are worth."""
        if self.units is None or not self.total:
            return self.total / self.dependence.time
        _, sizes, counts = self.units
        return self.total**2 / float(np.einsum("i,i,i", sizes, sizes, counts)) / self.dependence.time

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
        if self.ids is not None and self.units is not None:
            own = np.maximum(own, self.units.sizes.var() / self.units.sizes.mean())
        return _mean((self.lost + own) / (self.total + own))

    def upper(self, level: float, cap: float | None = None, inflation: float = 1.0) -> float:
        """For units that weigh at most `cap`, by default the heaviest. Heavier ones count as if they weighed that.

        Rows that are worth less than independent ones count for less: by their dependence, and by `inflation`.
        """
        inflation *= self.dependence.time
        if self.units is None:
            return binomial_upper(self.misses / inflation, self.n / inflation, level)
        if self.total == 0 or cap == 0:
            return 1.0
        relative = self.units.sizes.max() if cap is None else min(cap, self.unit * _OVERWHELMING) / self.unit
        units = self.units.capped(relative) if relative < self.units.sizes.max() else self.units
        return upper_bound(units._replace(counts=units.counts / inflation), relative, level)

    def _units_in(self, unit: float) -> Units:
        assert self.units is not None
        factor = self.unit / (unit or 1)
        return Units(self.units.lost * factor, self.units.sizes * factor, self.units.counts)

    def _relative(self, target_weights: Floats | None) -> Floats | float:
        if target_weights is None:
            return 1.0
        return np.minimum(target_weights, self.unit * _OVERWHELMING) / self.unit


def _mean(values: Floats | float) -> float:
    return float(values.mean()) if isinstance(values, np.ndarray) else float(values)
