"""Risk assessment from labels and held-out predictions, for any model."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from riskbound._risk.assessment import Assessment
from riskbound._risk.curve import RiskCurve
from riskbound._risk.report import RiskReport
from riskbound._shift.target import Target
from riskbound._stats.tolerances import ToleranceLike, as_tolerance, require_reader_of
from riskbound._tables.labels import split_rows
from riskbound._tables.vectors import require_aligned
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import HeldOut
from riskbound._types import Table
from riskbound._validation import as_calibration_weights, as_groups, as_held_out, as_target_weights


def assess(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    tolerance: ToleranceLike,
    *,
    confidence_level: float = 0.95,
    weights: ArrayLike | None = None,
    target_weights: ArrayLike | None = None,
    by: ArrayLike | None = None,
    target_by: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    X: Table = None,
    assume_independent: bool = False,
) -> RiskReport:
    """How often predictions miss a tolerance, and at most how often.

    Parameters
    ----------
    y_true, y_pred
        Labels, and predictions from a model that did not train on them.
    tolerance
        A number, `Absolute`, `Relative`, `Limits`, or a function `(X, y_pred) -> (lower, upper)`.
    weights, target_weights
        Likelihood ratios of these rows and of a sample of target rows, on one scale, for a shifted target.
    by, target_by
        Each row's segment, for a report on each. Without `target_by`, each counts on the heaviest target row.
    groups
        Each row's entity, where rows of one entity are not independent. The bound then counts entities.
    X
        The rows, for a tolerance function that needs them.
    """
    require_aligned(target_weights=target_weights, target_by=target_by)
    require_reader_of(X, [tolerance := as_tolerance(tolerance)])
    assessment = _assessment(y_true, y_pred, weights, target_weights, groups, X, assume_independent, by)
    segments = None if by is None else split_rows(by, len(assessment.held.data))
    target_segments = None
    if target_by is not None:
        if by is None or assessment.target is None:
            raise ValueError(
                "target_by sorts target_weights into the segments of by. Give those two as well."
            )
        target_segments = split_rows(target_by, len(assessment.target.own_weights), "target_by")
    return assessment.report(tolerance, confidence_level, segments, target_segments)


def risk_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    tolerances: Iterable[ToleranceLike],
    *,
    confidence_level: float = 0.95,
    weights: ArrayLike | None = None,
    target_weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    X: Table = None,
    assume_independent: bool = False,
) -> RiskCurve:
    """The risk and its bound at each of several tolerances. The other arguments are those of `assess`."""
    require_reader_of(X, tolerances := list(map(as_tolerance, tolerances)))
    return _assessment(y_true, y_pred, weights, target_weights, groups, X, assume_independent).curve(
        tolerances, confidence_level
    )


def _assessment(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    weights: ArrayLike | None,
    target_weights: ArrayLike | None,
    groups: ArrayLike | None,
    X: Table,
    assume_independent: bool,
    by: ArrayLike | None = None,
) -> Assessment:
    y_true, y_pred = as_held_out(y_true, y_pred, weights=weights, by=by, groups=groups, X=X)
    own_weights, target = as_target_weights(target_weights, weights is not None), None
    if weights is not None and own_weights is not None:
        target = Target(as_calibration_weights(weights, "weights", len(y_true)), own_weights)
    codes = None if groups is None else as_groups(groups, len(y_true))[1]
    return Assessment(
        HeldOut(Dataset(X, y_true, codes, assume_independent=assume_independent), y_pred), target=target
    )
