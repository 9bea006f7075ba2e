"""The bound under estimated weights, which know no more than the target rows that they were learned from."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from riskbound._shift.stacking import fit_logistic
from riskbound._stats.bounds import binomial_upper
from riskbound._stats.tally import Tally
from riskbound._tables.frames import evenly_spaced
from riskbound._types import Flags, Floats

_FITTED_ROWS = 20_000


class DoublyRobust(NamedTuple):
    """The target rows' mean chance of a miss, plus the weighted mean of what that chance gets wrong.

    It is right if either the weights or the chances are. Weights alone overlook a slight shift, and chances alone
    a strong one.
    """

    residuals: Tally
    """Of (miss − chance − lowest) / span, which lies between 0 and 1."""
    lowest: float
    span: float
    target_chances: Floats

    @classmethod
    def of(
        cls, tally_of: Callable[[Floats], Tally], missed: Flags, chances: Floats, target_chances: Floats
    ) -> "DoublyRobust":
        least, most = (float(end(np.concatenate([chances, target_chances]))) for end in (np.min, np.max))
        span = 1 - least + most
        return cls(tally_of(((missed - chances + most) / span).clip(0, 1)), -most, span, target_chances)

    def estimate(self, supported: Flags) -> float:
        correction = self.lowest + self.span * self.residuals.lost / self.residuals.total
        return float(self.target_chances[supported].mean()) + correction

    def upper(self, supported: Flags, level: float, cap: float, inflation: float) -> float:
        """The two samples are independent, so their margins add in squares."""
        residuals, chances = self.residuals, self.target_chances[supported]
        margin = self.span * (residuals.upper(level, cap, inflation) - residuals.lost / residuals.total)
        return self.estimate(supported) + math.hypot(
            margin, ndtri(level) * chances.std() / math.sqrt(len(chances))
        )


def miss_chances(missed: Flags, scores: Floats, target_scores: Floats) -> tuple[Floats, Floats]:
    """For the calibration and the target rows, from cross-fitted scores that rise with the chance of a miss."""
    rows = evenly_spaced(len(missed), _FITTED_ROWS)
    slopes, intercept, _ = fit_logistic(scores[rows], missed[rows])
    return expit(scores @ slopes + intercept), expit(target_scores @ slopes + intercept)


def unsupported(tally: Tally, target_weights: Floats) -> Flags:
    """Target rows that each outweigh all calibration rows together."""
    return target_weights > tally.total * tally.unit


def estimated_risk(tally: Tally, target_weights: Floats, robust: DoublyRobust | None) -> float:
    risk, supported = tally.risk(target_weights), ~unsupported(tally, target_weights)
    if robust is None or tally.total == 0 or not supported.any():
        return risk
    return min(max(risk, 1 - float(supported.mean()) * (1 - robust.estimate(supported))), 1.0)


def estimated_upper(
    tally: Tally,
    target_weights: Floats,
    robust: DoublyRobust | None,
    level: float,
    cap: float,
    inflation: float,
) -> float:
    """Unsupported rows count as misses. For the rest it is the largest of three bounds.

    Beside the weighted and the doubly robust one, there is what labels on the target rows themselves would give:
    weights that balance two samples mix their sampling errors, so at worst the smaller sample's applies.
    """
    supported = ~unsupported(tally, target_weights)
    size = int(np.count_nonzero(supported))
    lost = len(target_weights) - size
    if lost >= size or tally.total == 0:  # the rest may be only what the classifier failed to tell apart
        return 1.0
    cap = max(cap, float(target_weights[supported].max()))
    bound = max(
        tally.upper(level, cap, inflation),
        binomial_upper(size * tally.lost / tally.total, size, level),
        0.0 if robust is None else min(robust.upper(supported, level, cap, inflation), 1.0),
    )
    lost_share = binomial_upper(lost, size + lost, level) if lost else 0.0
    return lost_share + (1 - lost_share) * bound
