"""Inverse conformal prediction: from a tolerance to the risk of missing it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from riskbound._compiled import CompiledModel
from riskbound._conformal import queries
from riskbound._conformal.mondrian import By
from riskbound._conformal.outputs import IntervalOutputs
from riskbound._estimators.assessor import Assessor
from riskbound._estimators.conformal import ConformalRegressor
from riskbound._kernels.threads import use_threads
from riskbound._risk.curve import RiskCurve
from riskbound._risk.report import RiskReport
from riskbound._stats.masses import Rule
from riskbound._stats.tolerances import Tolerance, ToleranceLike, as_tolerance
from riskbound._tables.frames import Name
from riskbound._types import Floats, Table
from riskbound._validation import as_probability


@dataclass(repr=False, eq=False)
class InvCP(ConformalRegressor):
    """A `ConformalRegressor` that also says how often its model is off by more than a tolerance.

    Parameters
    ----------
    tolerance
        A number, `Absolute`, `Relative`, `Limits`, or a function `(X, y_pred) -> (lower, upper)`. Changing it
        with `set_params` needs no new fit.

    The other parameters are those of `ConformalRegressor`.
    """

    _LIVE = ("tolerance",)

    tolerance: ToleranceLike

    def assess(
        self,
        X: Table = None,
        *,
        confidence_level: float = 0.95,
        by: By | ArrayLike | None = None,
        ignore: Sequence[Name] = (),
        classifier: Any = None,
    ) -> RiskReport:
        """The probability of a miss, with a bound.

        Parameters
        ----------
        X
            Unlabelled rows from the population to speak of. Their weights come from `likelihood_ratio` if it
            is set, and are otherwise estimated. Without X, the report is on data like the calibration rows.
        by
            A column name or a function `X -> labels`, for a report on each segment. By default, the
            estimator's own. Without X, it may also be one label for each calibration row.
        ignore, classifier
            For estimated weights, as in `adapt`.
        """
        level = as_probability(confidence_level, "confidence_level")
        with use_threads(self.n_jobs):
            return self._assessor(X, ignore, classifier).report(self._tolerance(), level, by)

    def risk_curve(
        self,
        tolerances: Iterable[ToleranceLike],
        X: Table = None,
        *,
        confidence_level: float = 0.95,
        ignore: Sequence[Name] = (),
        classifier: Any = None,
    ) -> RiskCurve:
        """What `assess` would give for each of several tolerances. A plain number is an absolute one."""
        return self._assessor(X, ignore, classifier).assessment.curve(tolerances, confidence_level)

    def tightest_tolerance(
        self,
        max_risk: float,
        X: Table = None,
        *,
        confidence_level: float = 0.95,
        ignore: Sequence[Name] = (),
        classifier: Any = None,
    ) -> Tolerance:
        """The narrowest tolerance, of the same kind as this model's, whose bound is at most `max_risk`."""
        assessment = self._assessor(X, ignore, classifier).assessment
        return assessment.tightest(self._tolerance(), max_risk, confidence_level)

    def miscoverage(self, X: Table, *, rule: Rule = "exact") -> Floats:
        """For each row, the smallest α whose interval fits inside its band (Equation 9).

        This is not the row's own probability of a miss: for that, see `predict_risk`.
        """
        with use_threads(self.n_jobs):
            return queries.miscoverage(*self._scorer_and_rows(X), self._tolerance(), rule)

    def predict_risk(self, X: Table) -> Floats:
        """Each row's own probability of missing its band. An estimate, with no guarantee for a single row."""
        with use_threads(self.n_jobs):
            return queries.risk(*self._scorer_and_rows(X), self._tolerance())

    def compile(self, *, confidence_level: float = 0.9) -> CompiledModel:
        """A model for scoring code: prediction, lower, upper, miscoverage and, if "normalized", risk."""
        outputs = IntervalOutputs(self._calibration().scorer, confidence_level, self._tolerance())
        return CompiledModel(self._fitted().schema, outputs, self.n_jobs)

    def _check_params(self, trains: bool) -> None:
        as_tolerance(self.tolerance)
        super()._check_params(trains)

    def _tolerance(self) -> Tolerance:
        return as_tolerance(self._fitted().params["tolerance"])

    def _assessor(self, X: Table, ignore: Sequence[Name], classifier: Any) -> Assessor:
        with use_threads(self.n_jobs):
            return Assessor(self._fitted(), self._calibration(), X, ignore, classifier)
