"""How far the target rows lie from the calibration rows."""

from dataclasses import dataclass, field

import numpy as np

from riskbound._types import Floats
from riskbound.arrays.tally import Tally

_POOR_OVERLAP = 0.25
_UNSUPPORTED_RISK = 0.02  # the risk that target rows add by their own weight alone
_KEPT_WEIGHTS = 4000


@dataclass(frozen=True)
class MovedFeature:
    """A column whose values differ between calibration and target rows by more than chance."""

    name: str | int
    distance: float
    """From 0 for the same distribution to 1 for no value in common."""
    change: str
    """The difference in words."""


@dataclass(frozen=True)
class ShiftReport:
    """What the weights had to bridge."""

    effective_n: float
    """How many equally weighted calibration rows the weighted ones are worth."""
    overlap: float
    """The share of probability that the two populations have in common, from 0 to 1."""
    poor_overlap: bool
    """Whether the risk is driven up by target rows that few calibration rows resemble."""
    features: tuple[MovedFeature, ...] = ()
    """The furthest moved first."""
    weights: Floats = field(kw_only=True, repr=False, compare=False)
    """Evenly spaced order statistics of the calibration rows' weights, for plots."""
    target_weights: Floats = field(kw_only=True, repr=False, compare=False)


def describe_shift(
    tally: Tally, weights: Floats, target_weights: Floats, features: tuple[MovedFeature, ...]
) -> ShiftReport:
    """A likelihood ratio is the best statistic to tell two populations apart, so its overlap is theirs."""
    weights, target_weights = _thin(weights), _thin(target_weights)
    overlap = 1 - largest_gap(weights, target_weights)
    unsupported = tally.own_share(target_weights) - 1 / (tally.n + 1)
    poor = overlap < _POOR_OVERLAP or unsupported > _UNSUPPORTED_RISK
    return ShiftReport(
        tally.effective_n, overlap, poor, features, weights=weights, target_weights=target_weights
    )


def largest_gap(first: Floats, second: Floats) -> float:
    """The Kolmogorov–Smirnov distance between two sorted samples."""
    values = np.concatenate([first, second])
    shares = [np.searchsorted(sample, values, "right") / len(sample) for sample in (first, second)]
    return float(np.abs(shares[0] - shares[1]).max())


def _thin(weights: Floats) -> Floats:
    kept = np.sort(weights)[np.linspace(0, len(weights) - 1, min(len(weights), _KEPT_WEIGHTS)).astype(int)]
    kept.flags.writeable = False
    return kept
