"""The rows that a report speaks of, and what a tally says about them."""

from dataclasses import dataclass, replace

from riskbound._risk.report import RiskReport
from riskbound._shift.bound import DoublyRobust, estimated_risk, estimated_upper
from riskbound._stats.bounds import binomial_upper, binomial_uppers, shared_level
from riskbound._stats.tally import Tally
from riskbound._stats.tolerances import Tolerance
from riskbound._types import Floats, MethodName, Weighting

_USEFUL_BOUND = 0.25
_FOR_THE_CAP = 0.2  # of the error: the chance that heavier target rows are commoner than allowed for
# Where every row both trains and calibrates, a row and its nearest neighbour each predict the other, and err alike.
_RESAMPLED_ROWS_AS_ONE = 1.5


@dataclass(frozen=True, eq=False)
class Population:
    """By default, the one that the calibration rows came from."""

    own_weights: Floats | None = None
    weighting: Weighting | None = None
    unseen_share: float = 0.0
    """Of rows that count as misses whatever their weight, and are not among `own_weights`."""
    n_target: float | None = None
    """About how many target rows there are, where the heaviest of a larger sample stands for them."""
    oversize: float = 1.0
    """The largest group seen anywhere, over the largest among the calibration rows."""
    method: MethodName = "split"
    robust: DoublyRobust | None = None

    def of_segment(self, segment: Tally, overall: Tally) -> "Population":
        """Where nobody says which target rows are in a segment, it may hold the heaviest of them."""
        if self.own_weights is None:
            return self
        share = segment.total * (segment.unit / overall.unit) / overall.total
        return replace(
            self, own_weights=self.own_weights.max(keepdims=True), n_target=len(self.own_weights) * share
        )

    def risk(self, tally: Tally) -> float:
        if self.weighting == "estimated" and self.own_weights is not None:
            return self._with_unseen(estimated_risk(tally, self.own_weights, self.robust))
        return self._with_unseen(tally.risk(self.own_weights))

    def upper(self, tally: Tally, level: float) -> float:
        weights, cap = self.own_weights, tally.heaviest * self.oversize
        inflation = self._inflation
        if weights is None:
            return tally.upper(level, cap, inflation)
        if self.weighting == "estimated":
            return self._with_unseen(estimated_upper(tally, weights, self.robust, level, cap, inflation))
        # The heaviest target row is the cap. Heavier ones are at most a share `beyond`, which counts as misses.
        spent, cap = _FOR_THE_CAP * (1 - level), max(float(weights.max()), 0 if tally.ids is None else cap)
        beyond = 1 - spent ** (1 / max(len(weights) if self.n_target is None else self.n_target, 1))
        return self._with_unseen(beyond + (1 - beyond) * tally.upper(level + spent, cap, inflation))

    def of_counts(self, rows: Tally, misses: Floats, level: float) -> tuple[Floats, Floats]:
        """`risk` and `upper` for several numbers of misses among the same rows, which have no weights or groups."""
        inflation = self._inflation * rows.dependence.time
        return (misses + 1) / (rows.n + 1), binomial_uppers(misses / inflation, rows.n / inflation, level)

    def report(
        self,
        tally: Tally,
        tolerance: Tolerance,
        level: float,
        mean_miscoverage: float,
        whole: Tally | None = None,
        among: int = 1,
    ) -> RiskReport:
        """For a segment of a `whole`, the bound is one `among` so many that must hold together."""
        each, population, exact = level, self, self.is_proved(tally)
        if whole is not None:
            each, exact = shared_level(level, among), exact and whole.dependence.time == 1
            if (dependence := tally.dependence.within(whole.dependence)) is not tally.dependence:
                tally = replace(tally, dependence=dependence)
            if tally.ids is not None and tally.heaviest:  # a whole group may lie in the segment
                population = replace(self, oversize=self.oversize * whole.heaviest / tally.heaviest)
        sized = tally.ids is not None and self.weighting is None
        return RiskReport(
            risk=self.risk(tally),
            upper=population.upper(tally, each),
            confidence_level=level,
            exact=exact,
            mean_miscoverage=mean_miscoverage,
            n=tally.n,
            misses=tally.misses,
            effective_n=tally.effective_n,
            n_groups=None if tally.ids is None else len(tally.ids),
            too_few_labels=binomial_upper(0, tally.effective_n, each) > _USEFUL_BOUND,
            band=str(tolerance),
            method=self.method,
            weighting=self.weighting,
            unseen_share=self.unseen_share,
            largest_group=int(round(tally.heaviest * population.oversize, 6)) if sized else None,
            autocorrelation_time=tally.dependence.time,
        )

    @property
    def _inflation(self) -> float:
        return 1.0 if self.method == "split" else _RESAMPLED_ROWS_AS_ONE

    def _with_unseen(self, risk: float) -> float:
        return self.unseen_share + (1 - self.unseen_share) * risk

    def is_proved(self, tally: Tally) -> bool:
        if self.method != "split" or tally.dependence.time > 1 or self.weighting == "estimated":
            return False
        if self.own_weights is None:
            return True
        capped_exactly = self.own_weights.max() >= tally.condensed_below
        return bool(tally.ids is None and self.n_target is None and not self.unseen_share and capped_exactly)
