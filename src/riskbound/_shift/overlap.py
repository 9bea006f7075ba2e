"""How far the target rows lie from the calibration rows."""

from dataclasses import dataclass, field

import numpy as np

from riskbound._shift.bound import unsupported
from riskbound._stats.tally import Tally
from riskbound._tables.frames import evenly_spaced
from riskbound._types import Floats

_POOR_OVERLAP = 0.25
_UNSUPPORTED_RISK = 0.02  # the risk that target rows add by their own weight alone
_KEPT_WEIGHTS = 4000


@dataclass(frozen=True)
class DriftedFeature:
    """A column whose values differ between calibration and target rows by more than chance."""

    name: str | int
    distance: float
    """From 0 for the same distribution to 1 for no value in common."""
    change: str
    """The difference in words."""
    responsible: bool = False
    """Whether it is among the columns that most set apart the target rows that are hardest to speak for."""


@dataclass(frozen=True)
class ShiftReport:
    """What the weights had to bridge."""

    effective_n: float
    """How many equally weighted calibration rows the weighted ones are worth."""
    overlap: float
    """The share of probability that the two populations have in common, from 0 to 1."""
    poor_overlap: bool
    """Whether the risk is driven up by target rows that few calibration rows resemble."""
    features: tuple[DriftedFeature, ...] = ()
    """Those responsible first, then the furthest moved."""
    ignored: tuple[str | int, ...] = field(default=(), kw_only=True)
    """The columns that the user declared irrelevant to the errors. Nothing checks that claim."""
    n_target: int = field(kw_only=True)
    unsupported_share: float = field(kw_only=True)
    """The share of target rows that each outweigh all calibration rows together."""
    weights: Floats = field(kw_only=True, repr=False, compare=False)
    """Evenly spaced order statistics of the calibration rows' weights, for plots."""
    target_weights: Floats = field(kw_only=True, repr=False, compare=False)


def describe_shift(
    tally: Tally, weights: Floats, target_weights: Floats, features: tuple[DriftedFeature, ...]
) -> ShiftReport:
    """A likelihood ratio is the best statistic to tell two populations apart, so its overlap is theirs."""
    ours, theirs = _thin(weights), _thin(target_weights)
    overlap = 1 - largest_gap(ours, theirs)
    added_risk = tally.own_share(target_weights) - 1 / (tally.n + 1)
    return ShiftReport(
        tally.effective_n,
        overlap,
        overlap < _POOR_OVERLAP or added_risk > _UNSUPPORTED_RISK,
        features,
        n_target=len(target_weights),
        unsupported_share=float(unsupported(tally, target_weights).mean()),
        weights=ours,
        target_weights=theirs,
    )


def largest_gap(first: Floats, second: Floats) -> float:
    """The Kolmogorov–Smirnov distance between two sorted samples."""
    values = np.concatenate([first, second])
    shares = [np.searchsorted(sample, values, "right") / len(sample) for sample in (first, second)]
    return float(np.abs(shares[0] - shares[1]).max())


def _thin(weights: Floats) -> Floats:
    kept = np.sort(weights)[evenly_spaced(len(weights), _KEPT_WEIGHTS)]
    kept.flags.writeable = False
    return kept
