"""Sets a fitted `InvCP` against a population: its calibration rows' own, or a target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskbound._conformal import queries
from riskbound._conformal.build import Models, build_scorer
from riskbound._conformal.mondrian import locate, names_columns, segments_of
from riskbound._estimators.base import Fit
from riskbound._estimators.conformal import Weighted
from riskbound._risk.assessment import Assessment
from riskbound._risk.report import RiskReport
from riskbound._shift.drift import drifted_features
from riskbound._shift.fit import estimate_shift
from riskbound._shift.ratios import GivenRatio, KnownRatio
from riskbound._shift.target import Target, TargetSample, stratified_sample
from riskbound._stats.tolerances import Tolerance
from riskbound._tables.frames import Name, as_table, count_columns, take_rows
from riskbound._tables.labels import Segments, split_rows
from riskbound._tables.rows import MOST_ROWS, Chunk
from riskbound._training.process_state import preserving_process_state
from riskbound._types import Floats, Table
from riskbound._validation import refuse_unused

_MANY_MODELS, _SCORED_ROWS = 1000, 2000


class Assessor:
    def __init__(
        self,
        fit: Fit[Models, Weighted],
        weighted: Weighted,
        X: Table,
        ignore: Sequence[Name],
        classifier: Any,
    ) -> None:
        assert fit.held is not None
        self.fit, self.held, self.weighted = fit, fit.held, weighted
        if X is None or fit.params["likelihood_ratio"] is not None:
            need = "weights that are yet to be estimated: target rows X, and no likelihood_ratio"
            refuse_unused("ignore", ignore if np.size(ignore) else None, need)
            refuse_unused("classifier", classifier, need)
        if X is None and fit.params["likelihood_ratio"] is not None:
            raise ValueError(
                "likelihood_ratio states a target population, and only its rows can show how far the calibration "
                "rows reach. Give unlabelled target rows as X."
            )
        self.given = fit.target.X if X is None and fit.target is not None else X
        self.rows = None if self.given is None else fit.schema.match(self.given, "InvCP")
        target = None if self.rows is None else self._target(self.rows, ignore, classifier)
        self.assessment = Assessment(self.held, fit.params["method"], target)

    def report(self, tolerance: Tolerance, level: float, by: Any) -> RiskReport:
        by = self.fit.params["by"] if by is None else by
        ours, theirs = (None, None) if by is None else self._segments(by)
        if self.rows is None or (target := self.assessment.target) is None:
            return self.assessment.report(tolerance, level, ours)
        miscoverage = self._miscoverage(self.rows, target, theirs, tolerance)
        drifted = drifted_features(self.held.data.X, self.sample, self.fit.schema, target)
        return self.assessment.report(tolerance, level, ours, theirs, miscoverage, drifted)

    def _target(self, rows: Chunk, ignore: Sequence[Name], classifier: Any) -> Target:
        (scorer, weights, shift), models = self.weighted, self.fit.models
        if shift is not None:  # an adapted copy keeps the choices that it was adapted with
            ignore = ignore if np.size(ignore) else shift.sample.ignore
            classifier = shift.sample.classifier if classifier is None else classifier
        self.sample = sample = TargetSample.of(rows.table, self.fit.schema, ignore, classifier)
        unseen = None if scorer.by is None else scorer.scores.find(rows, scorer.by) < 0
        if isinstance(scorer.ratio, GivenRatio) and weights is not None:
            return Target(weights, rows.stream_one(MOST_ROWS, scorer.ratio), "given", unseen)
        if shift is None or not shift.sample.same_as(sample):
            with preserving_process_state():
                shift = estimate_shift(models.of_held_out, self.held, sample)
        return replace(shift.target(models.model, rows, sample.rows), unseen=unseen)

    def _segments(self, by: Any) -> tuple[Segments, Segments | None]:
        """Of the calibration rows, and of the target rows if there are any."""
        X, rows = self.held.data.X, self.rows
        listed = by if isinstance(by, list | tuple) else [by]
        if not (
            callable(by)
            or (
                len(listed)
                <= max(1, count_columns(X if self.held.context is None else self.held.context) or 0)
                and names_columns(by)
            )
        ):
            if rows is not None:
                raise ValueError(
                    "With target rows, by must sort both tables. Give a column name, or a function X -> labels."
                )
            return split_rows(self.held.of_given(by), len(self.held.data)), None
        if self.held.context is None or all(name in (self.fit.schema.names or ()) for name in listed):
            position = locate(by, X)  # a matched array has no names of its own
            return segments_of(Chunk(X), position), None if rows is None else segments_of(rows, position)

        def as_given(table: Table) -> Segments:
            return segments_of(Chunk(table), locate(by, table))

        return as_given(self.held.context), None if rows is None else as_given(as_table(self.given))

    def _miscoverage(
        self, rows: Chunk, target: Target, segments: Segments | None, tolerance: Tolerance
    ) -> Floats:
        """With a model for each calibration row, a target row costs as much as all of those, so a sample stands in."""
        scorer, scored = self.weighted.scorer, np.arange(rows.size)
        stand_in = scored
        if scorer.folds is not None and scorer.folds.count > _MANY_MODELS and rows.size > _SCORED_ROWS:
            scored, stand_in = stratified_sample(target.own_weights, segments, _SCORED_ROWS)
            rows = Chunk(take_rows(rows.table, scored))
        ratio, signed = KnownRatio(target.own_weights[scored]), scorer.scores.signed
        scorer = build_scorer(
            self.fit.models, self.held, signed=signed, by=scorer.by, ratio=ratio, weights=target.weights
        )
        return queries.miscoverage(scorer, rows, tolerance)[stand_in]
