"""The one confidence bound: on a ratio of means, over independent units of any size.

Each unit has a size b, at most a cap u, of which a part a is lost. For rows, b is a weight and a is that weight if the
row missed. For groups, b is the group's size and a its misses. The p-value for "E a / E b is at least t" is

    P(Σ Eᵢ (aᵢ − t bᵢ) + E₀ u (1 − t) ≥ 0)

over independent exponential variables E. This is Gaffke's test of the mean of u (1 − t) − (a − t b), which is never
negative. With equal units it is the Clopper–Pearson bound.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, ndtri_exp

from riskbound._kernels.exponentials import condense, log_chance_above_zero
from riskbound._types import Floats

_NUMERICAL_MARGIN = 1e-5  # of the error, several times what computing the p-value can be off by
_NEARLY_ONE = 1 - 1e-12


class Units(NamedTuple):
    lost: Floats
    sizes: Floats
    counts: Floats
    """How many units are like each. It need not be whole."""

    def capped(self, cap: float) -> "Units":
        sizes = np.minimum(self.sizes, cap)
        return Units(sizes * (self.lost / np.where(self.sizes > 0, self.sizes, 1)), sizes, self.counts)

    def condensed(self, keep: int = 0) -> "Units":
        """Few units with the same bound. Those that are lost in part stay as they are, and so do the `keep` largest."""
        whole = (self.lost == 0) | (self.lost == self.sizes)
        if keep:
            whole[np.argsort(self.sizes)[-keep:]] = False
        signed = np.where(self.lost == 0, -self.sizes, self.sizes)
        nodes, counts = condense(signed * whole, self.counts)
        rest = np.flatnonzero(~whole)
        few = np.maximum(nodes, 0), np.abs(nodes), counts
        return Units(*(np.concatenate([new, old[rest]]) for new, old in zip(few, self, strict=True)))


def upper_bound(units: Units, cap: float, level: float) -> float:
    """The ratio at which the p-value falls to 1 − level. No unit may be larger than the cap."""
    from scipy.optimize import brentq  # slow to import

    lost, sizes, counts = units.condensed()
    lost, sizes = lost / cap, sizes / cap
    if np.all((sizes == 1) & (lost % 1 == 0)):
        return binomial_upper(float(lost @ counts), counts.sum(), level)
    goal = ndtri((1 - level) * (1 - _NUMERICAL_MARGIN))

    def surplus(ratio: float) -> float:
        """As a normal score, which is nearly linear in the ratio."""
        scales, repeats = condense(lost - ratio * sizes, counts)
        if not (scales < 0).any():
            return 10.0
        chance = log_chance_above_zero(np.append(scales, 1 - ratio), np.append(repeats, 1.0))
        return float(ndtri_exp(min(chance, -1e-20)) - goal)

    estimate = min(float(lost @ counts / (sizes @ counts)), _NEARLY_ONE)
    if surplus(_NEARLY_ONE) > 0:
        return 1.0
    return float(
        brentq(surplus, estimate if surplus(estimate) > 0 else 0.0, _NEARLY_ONE, xtol=1e-13, rtol=1e-9)
    )


def binomial_upper(count: float, size: float, level: float) -> float:
    """Clopper–Pearson, for numbers that need not be whole."""
    return float(betaincinv(count + 1, size - count, level)) if count < size else 1.0


def binomial_uppers(counts: Floats, size: float, level: float) -> Floats:
    """The same for many counts, at a third of the cost for each."""
    return np.fmin(betaincinv(counts + 1, size - counts, level), 1.0)  # it is NaN where all rows count


def shared_level(level: float, count: int) -> float:
    """The level at which each of several bounds must hold for all to hold together (Bonferroni)."""
    return level if count == 1 else 1 - (1 - level) / count
