"""The rows that a report speaks of, and what a tally says about them."""

from dataclasses import dataclass

import numpy as np

from riskbound._risk.report import RiskReport
from riskbound._stats.tally import Sums, Tally, shared_level
from riskbound._stats.tolerances import Tolerance
from riskbound._types import Floats, MethodName, Weighting

_USEFUL_BOUND = 0.25


@dataclass(frozen=True, eq=False)
class Population:
    """By default, the one that the calibration rows came from."""

    own_weights: Floats | None = None
    weighting: Weighting | None = None
    unseen_share: float = 0.0
    """Of rows that count as misses whatever their weight, and are not among `own_weights`."""

    def risk(self, tally: Tally) -> float:
        return self._with_unseen(tally.risk(self.own_weights))

    def upper(self, tally: Tally, level: float) -> float:
        return self._with_unseen(tally.upper(level, self.own_weights))

    def report(
        self,
        tally: Tally,
        tolerance: Tolerance,
        level: float,
        mean_miscoverage: float,
        *,
        among: int = 1,
        method: MethodName = "split",
    ) -> RiskReport:
        """The bound is one `among` so many that must hold together."""
        each = shared_level(level, among)
        flawless = Tally(tally.n, 0, 1.0, Sums(0, 0), Sums(tally.effective_n, tally.effective_n))
        return RiskReport(
            risk=self.risk(tally),
            upper=self.upper(tally, each),
            confidence_level=level,
            exact=method == "split" and tally.groups is None and self._is_unshifted(tally),
            mean_miscoverage=mean_miscoverage,
            n=tally.n,
            misses=tally.misses,
            effective_n=tally.effective_n,
            n_groups=None if tally.groups is None else len(tally.groups.ids),
            too_few_labels=flawless.upper(each) > _USEFUL_BOUND,
            band=str(tolerance),
            method=method,
            weighting=self.weighting,
            unseen_share=self.unseen_share,
        )

    def _with_unseen(self, risk: float) -> float:
        return self.unseen_share + (1 - self.unseen_share) * risk

    def _is_unshifted(self, tally: Tally) -> bool:
        """Also true of given weights that are all equal."""
        if self.weighting != "given":
            return self.weighting is None
        return (
            tally.total == tally.n and not self.unseen_share and bool(np.all(self.own_weights == tally.unit))
        )
