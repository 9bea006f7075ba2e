"""Inverse conformal prediction: from a tolerance to the risk of missing it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskbound._compiled import CompiledModel
from riskbound._conformal import queries
from riskbound._conformal.fit import Method, build_scorer
from riskbound._conformal.mondrian import By, locate, segments_of
from riskbound._conformal.outputs import IntervalOutputs
from riskbound._conformal.scorer import IntervalScorer, Placed
from riskbound._estimators.conformal import ConformalRegressor
from riskbound._kernels.threads import use_threads
from riskbound._risk.assessment import Assessment, Target
from riskbound._risk.curve import RiskCurve
from riskbound._risk.report import RiskReport
from riskbound._shift.drift import drifted_features
from riskbound._shift.fit import estimate_shift
from riskbound._shift.ratios import GivenRatio, KnownRatio
from riskbound._shift.target import TargetSample, stratified_sample
from riskbound._stats.tolerances import Tolerance, ToleranceLike, as_tolerance
from riskbound._tables.frames import Name, as_table, count_rows, take_rows
from riskbound._tables.labels import Segments, split_rows
from riskbound._tables.rows import MOST_ROWS, band_of, stream_one, whole
from riskbound._tables.vectors import require_aligned
from riskbound._types import Floats, Model, Table
from riskbound._validation import as_probability, refuse_unused

_MANY_MODELS, _SCORED_ROWS = 1000, 2000


class InvCP(ConformalRegressor):
    """A `ConformalRegressor` that also says how often its model is off by more than a tolerance.

    Parameters
    ----------
    tolerance
        A number, `Absolute`, `Relative`, `Limits`, or a function `(X, y_pred) -> (lower, upper)`. Changing it
        with `set_params` needs no new fit.

    The other parameters are those of `ConformalRegressor`.
    """

    def __init__(
        self,
        estimator: Model,
        tolerance: ToleranceLike,
        *,
        method: str = "split",
        conformity_score: str = "absolute",
        cv: Any = 5,
        n_bootstraps: int | None = None,
        calibration_size: float = 0.25,
        shuffle: bool = True,
        likelihood_ratio: Callable[[Table], ArrayLike] | None = None,
        by: By | None = None,
        scale_estimator: Any = None,
        quantile_estimators: Sequence[Model] | None = None,
        quantile_level: float = 0.9,
        max_refits: int = 20_000,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            method=method,
            conformity_score=conformity_score,
            cv=cv,
            n_bootstraps=n_bootstraps,
            calibration_size=calibration_size,
            shuffle=shuffle,
            likelihood_ratio=likelihood_ratio,
            by=by,
            scale_estimator=scale_estimator,
            quantile_estimators=quantile_estimators,
            quantile_level=quantile_level,
            max_refits=max_refits,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.tolerance = tolerance

    def assess(
        self,
        X: Table = None,
        *,
        confidence_level: float = 0.95,
        by: By | ArrayLike | None = None,
        ignore: Sequence[Name] = (),
        classifier: Model = None,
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
        tolerance, level = as_tolerance(self.tolerance), as_probability(confidence_level, "confidence_level")
        by = self.by if by is None else by
        with use_threads(self.n_jobs):
            segments, target_segments = (None, None) if by is None else self._segments(by, X)
            X = None if X is None else self._match(X)
            assessment = self._assessment(X, ignore, classifier)
            if assessment.target is None:
                return assessment.report(tolerance, level, segments)
            miscoverage = self._target_miscoverage(X, assessment.target, target_segments)
            return assessment.report(tolerance, level, segments, target_segments, miscoverage)

    def risk_curve(
        self,
        tolerances: Iterable[ToleranceLike],
        X: Table = None,
        *,
        confidence_level: float = 0.95,
        ignore: Sequence[Name] = (),
        classifier: Model = None,
    ) -> RiskCurve:
        """What `assess` would give for each of several tolerances. A plain number is an absolute one."""
        with use_threads(self.n_jobs):
            return self._assessment(X, ignore, classifier).curve(tolerances, confidence_level)

    def tightest_tolerance(
        self,
        max_risk: float,
        X: Table = None,
        *,
        confidence_level: float = 0.95,
        ignore: Sequence[Name] = (),
        classifier: Model = None,
    ) -> Tolerance:
        """The narrowest tolerance, of the same kind as this model's, whose bound is at most `max_risk`."""
        with use_threads(self.n_jobs):
            assessment = self._assessment(X, ignore, classifier)
            return assessment.tightest(as_tolerance(self.tolerance), max_risk, confidence_level)

    def miscoverage(self, X: Table, *, rule: str = "exact") -> Floats:
        """For each row, the smallest α whose interval fits inside its band (Equation 9).

        This is not the row's own probability of a miss: for that, see `predict_risk`.
        """
        with use_threads(self.n_jobs):
            return self._miscoverage(self._calibrated()[0], self._match(X), rule)

    def predict_risk(self, X: Table) -> Floats:
        """Each row's own probability of missing its band. An estimate, with no guarantee for a single row."""
        scorer, tolerance = self._calibrated()[0], as_tolerance(self.tolerance)
        if scorer.scale is None:
            raise ValueError(
                "predict_risk needs each row's own error scale, or it would call risky rows safe. "
                'Fit with conformity_score="normalized".'
            )

        def question(placed: Placed) -> Floats:
            return scorer.residuals.outside(
                placed.centres, *band_of(tolerance, placed.rows, placed.prediction)
            )

        with use_threads(self.n_jobs):
            return queries.ask(scorer, self._match(X), question)

    def compile(self, *, confidence_level: float = 0.9) -> CompiledModel:
        """A model for scoring code: prediction, lower, upper, miscoverage and, if "normalized", risk."""
        outputs = IntervalOutputs(self._calibrated()[0], confidence_level, as_tolerance(self.tolerance))
        return CompiledModel(self._schema, outputs, self.n_jobs)

    def _checked_method(self) -> Method:
        as_tolerance(self.tolerance)
        return super()._checked_method()

    def _readers(self) -> list[Any]:
        return [*super()._readers(), self.tolerance]

    def _segments(self, by: Any, X: Table) -> tuple[Segments, Segments | None]:
        """Of the calibration rows, and of the target rows if there are any."""
        held = self._calibrated()[1]
        if not (callable(by) or isinstance(by, str | int | np.integer)):
            if X is not None:
                raise ValueError(
                    "With X, by must sort both tables. Give a column name, or a function X -> labels."
                )
            require_aligned(**{"the calibration rows": held.data.X, "by": by})
            return split_rows(by, len(held.data)), None
        if held.context is None or by in (self._schema.names or ()):
            position = locate(by, held.data.X)  # a matched array has no names of its own
            ours = segments_of(whole(held.data.X), position)
            return ours, None if X is None else segments_of(whole(self._match(X)), position)

        def as_given(table: Table) -> Segments:
            return segments_of(whole(table), locate(by, table))

        return as_given(held.context), None if X is None else as_given(as_table(X))

    def _miscoverage(self, scorer: IntervalScorer, X: Table, rule: str) -> Floats:
        tolerance = as_tolerance(self.tolerance)

        def question(placed: Placed) -> Floats:
            return scorer.scores.miscoverage(
                placed.centres, *band_of(tolerance, placed.rows, placed.prediction), rule
            )

        return queries.ask(scorer, X, question)

    def _target_miscoverage(self, X: Table, target: Target, segments: Segments | None) -> Floats:
        """With a model for each calibration row, a target row costs as much as all of those, so a sample stands in."""
        scorer, held = self._calibrated()
        scored, stand_in = np.arange(count_rows(X)), None
        if scorer.folds is not None and scorer.folds.count > _MANY_MODELS and len(scored) > _SCORED_ROWS:
            scored, stand_in = stratified_sample(target.own_weights, segments, _SCORED_ROWS)
            X = take_rows(X, scored)
        ratio = KnownRatio(target.own_weights[scored])
        weighted = build_scorer(
            self._fit.models, held, signed=self._fit.signed, by=scorer.by, ratio=ratio, weights=target.weights
        )
        miscoverage = self._miscoverage(weighted, X, "exact")
        return miscoverage if stand_in is None else miscoverage[stand_in]

    def _assessment(self, X: Table, ignore: Sequence[Name], classifier: Model) -> Assessment:
        held = self._calibrated()[1]
        if X is None or self.likelihood_ratio is not None:
            need = "estimated weights, so target rows X and no likelihood_ratio"
            refuse_unused("ignore", ignore if np.size(ignore) else None, need)
            refuse_unused("classifier", classifier, need)
        target = None if X is None else self._target_of(self._match(X), ignore, classifier)
        return Assessment(
            held.data.y, held.prediction, held.data.X, held.data.groups, self._fit.method.method, target
        )

    def _target_of(self, X: Table, ignore: Sequence[Name], classifier: Model) -> Target:
        scorer, held = self._calibrated()
        if count_rows(X) == 0:
            raise ValueError(
                "X has no rows, so there is no population to speak of. Give rows, or leave X out."
            )
        if adapted := self._fit.target:  # it keeps the choices that it was adapted with
            ignore = ignore if np.size(ignore) else adapted.ignore
            classifier = adapted.classifier if classifier is None else classifier
        sample = TargetSample.of(X, self._schema, ignore, classifier)
        if self.likelihood_ratio is None:
            shift = estimate_shift(self._fit.models, held, sample)
            target = Target(shift.weights, shift.weights_of(scorer.model, X, sample), "estimated")
        else:
            ratio = GivenRatio(self.likelihood_ratio)
            target = Target(held.weights_by(ratio), stream_one(X, MOST_ROWS, ratio))
        unseen = None if scorer.by is None else scorer.scores.find(whole(X), scorer.by) < 0
        moved = drifted_features(held.data.X, sample, self._schema, target)
        return replace(target, features=moved, unseen=unseen, ignored=sample.ignore)
