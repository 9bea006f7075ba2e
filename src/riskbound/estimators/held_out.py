"""Trained models with their held-out predictions, and the scorer that these calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskbound._kernels.bootstrap import moments
from riskbound._types import Bits, Floats, Indices, Model, Table
from riskbound.arrays.checks import as_calibration_weights
from riskbound.arrays.masses import PointMasses
from riskbound.arrays.scores import design_effect, two_sided_scores, upper_scores
from riskbound.members.base import Members
from riskbound.members.dataset import Dataset
from riskbound.members.encoding import Label
from riskbound.members.tables import as_table, column_names, copy_table, take_rows
from riskbound.serving.intervals import FoldModels, IntervalScorer, uncross
from riskbound.serving.mondrian import Locator, Mondrian, segments_of, stored_label
from riskbound.serving.ratios import GivenRatio, Ratio
from riskbound.serving.rows import MOST_ROWS, rows_per_chunk, stream, stream_one, whole
from riskbound.serving.scales import Scale


@dataclass(frozen=True, eq=False)
class Models:
    estimator: Model
    """The deployed model."""
    model: Members
    estimators: Sequence[Model]
    folds: FoldModels | None = None
    quantile_pair: tuple[FoldModels, FoldModels] | None = None
    scale: Scale | None = None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows with what models that did not see them predict."""

    data: Dataset
    prediction: Floats
    folds: Indices | None = None
    quantiles: tuple[Floats, Floats] | None = None
    calibrating: Indices | None = None
    """The rows whose scores count, where the others taught the scale."""
    context: Table = None
    """The table as it was given, if it had further columns. Reports can be segmented by those."""

    @classmethod
    def by_split(cls, models: Models, data: Dataset) -> "HeldOut":
        held = cls(data, predict_all(models.model, data.X))
        if models.quantile_pair is None:
            return held
        lower, upper = (predict_all(side.members, data.X) for side in models.quantile_pair)
        return replace(held, quantiles=(lower, upper))

    def given_as(self, X: Table) -> "HeldOut":
        """The same rows, with the user's table as their context if it has further columns."""
        X = as_table(X)
        further = len(column_names(X) or ()) > len(column_names(self.data.X) or ())
        return replace(self, context=copy_table(X)) if further else self

    def evaluate(self, function: Scale | Ratio) -> Floats:
        return stream_one(self.data.X, MOST_ROWS, lambda rows: function(rows, self.prediction[rows.span]))

    def weights_by(self, ratio: GivenRatio) -> Floats:
        weights = as_calibration_weights(
            self.evaluate(ratio), "The calibration rows' likelihood ratios"
        ).copy()
        again = ratio(whole(take_rows(self.data.X, slice(min(8, len(weights) // 2)))))
        if not np.allclose(again, weights[: len(again)], rtol=1e-4, atol=0):
            raise ValueError(
                "likelihood_ratio gives a row another value among other rows, so calibration and target rows "
                "would be on different scales. Do not normalise within X: any fixed scale will do."
            )
        return weights


def predict_all(model: Members, X: Table) -> Floats:
    return stream_one(X, rows_per_chunk(model), lambda rows: rows.predict(model)[:, 0])


def out_of_bag_moments(members: Members, X: Table, absent: Bits) -> Sequence[Floats]:
    """Each training row's mean and variance over the members that did not see it."""
    return stream(X, rows_per_chunk(members), lambda rows: moments(rows.predict(members), absent[rows.span]))


def build_scorer(
    models: Models,
    held: HeldOut,
    *,
    signed: bool = False,
    by: Locator | None = None,
    ratio: Ratio | None = None,
    weights: Floats | None = None,
) -> IntervalScorer:
    """`weights` are the held-out rows' own ratios."""
    data = held.data
    scale = None if models.scale is None else held.evaluate(models.scale)
    segments = _calibrating_rows(held, by, weights)
    n_folds = 1 if models.folds is None else models.folds.count

    def mondrian(scores: Floats, lower_scores: Floats | None = None) -> Mondrian:
        def masses(rows: Indices | slice) -> PointMasses:
            columns: tuple[Any, ...] = lower_scores, weights, held.folds, data.groups
            lower, own, folds, groups = (None if column is None else column[rows] for column in columns)
            return PointMasses(scores[rows], lower, own, folds, n_folds, design_effect(scores[rows], groups))

        return Mondrian(tuple(segments), tuple(map(masses, segments.values())))

    above, below = (
        upper_scores(data.y, held.prediction, scale),
        upper_scores(-data.y, -held.prediction, scale),
    )
    for_scores = for_residuals = mondrian(above, below)
    if held.quantiles is not None:
        for_scores = mondrian(two_sided_scores(data.y, *uncross(*held.quantiles)))
    elif not signed:
        for_scores = mondrian(np.maximum(above, below))
    return IntervalScorer(
        models.model, for_scores, for_residuals, models.folds, models.quantile_pair, models.scale, ratio, by
    )


def _calibrating_rows(
    held: HeldOut, by: Locator | None, weights: Floats | None
) -> dict[Label | None, Indices | slice]:
    """The rows whose scores count, for each value of `by` that has any with weight."""
    segments: dict[Any, Any] = {None: slice(None) if held.calibrating is None else held.calibrating}
    if by is not None:
        segments = segments_of(whole(held.data.X), by)
        if held.calibrating is not None:
            counts = np.isin(np.arange(len(held.data)), held.calibrating)
            segments = {label: rows[counts[rows]] for label, rows in segments.items() if counts[rows].any()}
    weighty = {
        stored_label(label): rows
        for label, rows in segments.items()
        if weights is None or weights[rows].any()
    }
    if not weighty:
        raise ValueError("No calibration row has any weight. Check likelihood_ratio, or give more rows.")
    return weighty
