"""Risk as the tolerance widens."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskbound._risk.layout import text_table
from riskbound._risk.wording import APPROXIMATE, percent
from riskbound._stats.tolerances import Tolerance
from riskbound._types import Floats


@dataclass(frozen=True, eq=False, repr=False)
class RiskCurve:
    """The risk and its bound at several tolerances, as `risk_curve` returns them.

    Print it for a table, or draw it with `riskbound.plots.risk_curve`.

    Attributes
    ----------
    tolerances : tuple of Tolerance
        The tolerances that were assessed.
    risk : ndarray of shape (n_tolerances,)
        The estimated probability of missing each.
    upper : ndarray of shape (n_tolerances,)
        The upper bounds. Each holds on its own at `confidence_level`.
    confidence_level : float
        The probability with which a bound holds.
    exact : bool
        Whether every bound has a finite-sample proof. If not, a report gives the reason.

    Examples
    --------
    >>> import numpy as np
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> y_pred = rng.uniform(50, 150, 1000)
    >>> y_true = y_pred + rng.normal(0, 5, 1000)
    >>> rb.risk_curve(y_true, y_pred, [10, rb.Relative(0.1)])
      A hit is a true value         Risk  At most
      within 10 of the prediction   4.9%     6.1%
      within 10% of the prediction  9.1%    10.7%
    """

    tolerances: tuple[Tolerance, ...]
    risk: Floats
    upper: Floats
    confidence_level: float
    exact: bool = True

    def __repr__(self) -> str:
        rows = [
            (str(band), percent(risk), percent(upper, round_up=True), "")
            for band, risk, upper in zip(self.tolerances, self.risk, self.upper, strict=True)
        ]
        return text_table([("A hit is a true value", "Risk", "At most", ""), *rows]) + APPROXIMATE * (
            not self.exact
        )


def smallest_size(suffices: Callable[[float], bool], widest: float) -> float:
    """The smallest float that suffices. Positive floats sort as their bits do, so 63 steps find it."""
    bits = range(int(np.float64(widest).view(np.int64)))
    found = bisect_left(bits, True, key=lambda pattern: suffices(float(np.int64(pattern).view(np.float64))))
    return float(np.int64(found).view(np.float64))
