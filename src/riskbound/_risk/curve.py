"""Risk as the tolerance widens."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskbound._risk.layout import text_table
from riskbound._risk.wording import percent
from riskbound._stats.tolerances import Tolerance
from riskbound._types import Floats


@dataclass(frozen=True, eq=False, repr=False)
class RiskCurve:
    """The `risk` and `upper` of a `RiskReport`, for each of several tolerances."""

    tolerances: tuple[Tolerance, ...]
    risk: Floats
    upper: Floats
    """Each bound holds on its own at `confidence_level`."""
    confidence_level: float

    def __repr__(self) -> str:
        rows = [
            (str(band), percent(risk), percent(upper, round_up=True), "")
            for band, risk, upper in zip(self.tolerances, self.risk, self.upper, strict=True)
        ]
        return text_table([("A hit is a true value", "Risk", "At most", ""), *rows])


def smallest_size(suffices: Callable[[float], bool], widest: float) -> float:
    """The smallest float that suffices. Positive floats sort as their bits do, so 63 steps find it."""
    bits = range(int(np.float64(widest).view(np.int64)))
    found = bisect_left(bits, True, key=lambda pattern: suffices(float(np.int64(pattern).view(np.float64))))
    return float(np.int64(found).view(np.float64))
