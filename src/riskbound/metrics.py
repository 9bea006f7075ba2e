"""Measures of selective predictions and of intervals, on labelled test rows."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from riskbound._kernels.bands import count_covered, interval_scores
from riskbound._stats.masses import conformal_rank
from riskbound._stats.tolerances import Tolerance, as_tolerance
from riskbound._tables.vectors import require_aligned
from riskbound._types import Flags, Floats
from riskbound._validation import (
    as_finite,
    as_intervals,
    as_labelled,
    as_levels,
    as_probability,
    as_vector,
    refuse,
    require_choice,
)

__all__ = [
    "RiskCoverageCurve",
    "area_under_risk_coverage",
    "coverage",
    "covsat",
    "delta_mse",
    "gold_case",
    "interval_coverage",
    "interval_score",
    "interval_width",
    "risk_coverage_curve",
    "selective_risk",
]

_LossName: TypeAlias = Literal["squared", "absolute"]
Loss: TypeAlias = _LossName | float | Tolerance | Callable[[Floats, Floats], ArrayLike]
"""Either "squared", "absolute", a tolerance (1 for a miss), or a function `(y_true, y_pred) -> losses`."""


class RiskCoverageCurve(NamedTuple):
    """The accepted rows' mean loss at every threshold, as `risk_coverage_curve` returns it.

    There is one point for each distinct uncertainty, in rising order. Rows that tie are accepted together.

    Attributes
    ----------
    coverage : ndarray of shape (n_points,)
        The share of rows accepted.
    risk : ndarray of shape (n_points,)
        The mean loss of those rows.
    threshold : ndarray of shape (n_points,)
        The highest uncertainty among them.

    Examples
    --------
    >>> from riskbound import metrics
    >>> metrics.risk_coverage_curve([1, 1, 2, 4], [0, 0, 0, 0], uncertainty=[1, 1, 2, 3]).coverage
    array([0.5 , 0.75, 1.  ])
    """

    coverage: Floats
    risk: Floats
    threshold: Floats


def coverage(accepted: ArrayLike) -> float:
    """Compute the share of rows that a gate accepts.

    Parameters
    ----------
    accepted : array_like of bool of shape (n_rows,)
        Whether the gate accepted each row.

    Returns
    -------
    float
        The share, or NaN without rows.

    See Also
    --------
    interval_coverage : The share of true values inside their intervals.

    Examples
    --------
    >>> from riskbound import metrics
    >>> metrics.coverage([True, True, True, False])
    0.75
    """
    return float(_mean(_as_flags(accepted)))


def covsat(accepted: ArrayLike, target: float, *, slack: float = 0.05) -> bool:
    """Check coverage satisfaction: whether a gate accepts about as many rows as it should.

    This is the CovSat measure of [1]_.

    Parameters
    ----------
    accepted : array_like of bool of shape (n_rows,)
        Whether the gate accepted each row.
    target : float
        The share that the gate was asked to accept.
    slack : float, default 0.05
        How far below the target the share may fall.

    Returns
    -------
    bool
        Whether the share accepted is at least ``target - slack``.

    References
    ----------
    .. [1] A. Pugnana, C. Mougan and D. S. Nielsen, "Model Agnostic Explainable Selective Regression via
       Uncertainty Estimation", arXiv:2311.09145, 2023.

    Examples
    --------
    >>> from riskbound import metrics
    >>> accepted = [True, True, True, False]
    >>> metrics.covsat(accepted, target=0.8), metrics.covsat(accepted, target=0.9)
    (True, False)
    """
    return round(coverage(accepted) - as_probability(target, "target", allow_one=True) + slack, 12) >= 0


def selective_risk(
    y_true: ArrayLike, y_pred: ArrayLike, accepted: ArrayLike, *, loss: Loss = "squared"
) -> float:
    """Compute the mean loss of the accepted rows.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        The predictions.
    accepted : array_like of bool of shape (n_rows,)
        Whether the gate accepted each row.
    loss : {"squared", "absolute"}, float, Tolerance or callable, default "squared"
        The loss of a row. A number or a tolerance counts 1 for a miss and 0 otherwise. A function is called
        as ``loss(y_true, y_pred)``, and returns one loss for each row.

    Returns
    -------
    float
        The mean loss, or NaN if no row is accepted.

    Examples
    --------
    >>> from riskbound import metrics
    >>> metrics.selective_risk([1, 3, 10], [0, 0, 0], [True, True, False])
    5.0
    >>> metrics.selective_risk([1, 3, 10], [0, 0, 0], [True, True, False], loss=2)  # the miss rate
    0.5
    """
    require_aligned(y_true=y_true, y_pred=y_pred, accepted=accepted)
    losses = _losses(y_true, y_pred, loss)
    return float(_mean(losses[_as_flags(accepted, len(losses))]))


def delta_mse(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    accepted: ArrayLike,
    *,
    baseline: ArrayLike | None = None,
    target: float | None = None,
) -> float:
    """Compute the relative change in mean squared error that withholding rows brings.

    This is the ΔMSE of [1]_: the accepted rows' MSE over that of all rows, less one.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        The predictions.
    accepted : array_like of bool of shape (n_rows,)
        Whether the gate accepted each row.
    baseline : array_like of shape (n_rows,), optional
        Another model's predictions, from which the MSE of all rows is taken. By default, `y_pred`.
    target : float, optional
        The share that the gate was asked to accept. A gate that fails `covsat` then scores 0, so that
        accepting too little earns nothing.

    Returns
    -------
    float
        The change. Lower is better, and −0.4 is a cut of 40%.

    References
    ----------
    .. [1] A. Pugnana, C. Mougan and D. S. Nielsen, "Model Agnostic Explainable Selective Regression via
       Uncertainty Estimation", arXiv:2311.09145, 2023.

    Examples
    --------
    >>> from riskbound import metrics
    >>> metrics.delta_mse([1, 1, 2], [0, 0, 0], [True, True, False])
    -0.5
    """
    selective = selective_risk(y_true, y_pred, accepted)
    overall = float(_mean(_losses(y_true, y_pred if baseline is None else baseline, "squared")))
    if (target is not None and not covsat(accepted, target)) or selective == overall:
        return 0.0
    return selective / overall - 1 if overall else selective * math.inf


def gold_case(y_true: ArrayLike, y_pred: ArrayLike, coverage: float) -> Flags:
    """Select the rows that an oracle would accept: those with the smallest errors.

    No real gate can do better with the same predictions, since it does not see the true values. This
    benchmark is called GoldCase in [1]_.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        The predictions.
    coverage : float
        The share of rows to accept. The count is rounded up.

    Returns
    -------
    ndarray of bool of shape (n_rows,)
        Whether each row is accepted.

    References
    ----------
    .. [1] A. Pugnana, C. Mougan and D. S. Nielsen, "Model Agnostic Explainable Selective Regression via
       Uncertainty Estimation", arXiv:2311.09145, 2023.

    Examples
    --------
    >>> from riskbound import metrics
    >>> metrics.gold_case([4, 1, 3, 2], [0, 0, 0, 0], coverage=0.5)
    array([False,  True, False,  True])
    """
    losses = _losses(y_true, y_pred, "absolute")
    share = as_probability(coverage, "coverage", allow_one=True)
    accepted = np.zeros(len(losses), bool)
    accepted[np.argsort(losses, kind="stable")[: conformal_rank(share, len(losses) - 1)]] = True
    return accepted


def risk_coverage_curve(
    y_true: ArrayLike, y_pred: ArrayLike, uncertainty: ArrayLike, *, loss: Loss = "squared"
) -> RiskCoverageCurve:
    """Compute the accepted rows' mean loss at every possible threshold.

    If the uncertainty ranks the errors well, the loss falls as fewer rows are accepted.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        The predictions.
    uncertainty : array_like of shape (n_rows,)
        The gate's scores. The lowest are accepted first.
    loss : {"squared", "absolute"}, float, Tolerance or callable, default "squared"
        The loss of a row. A number or a tolerance counts 1 for a miss and 0 otherwise. A function is called
        as ``loss(y_true, y_pred)``, and returns one loss for each row.

    Returns
    -------
    RiskCoverageCurve
        The named tuple ``(coverage, risk, threshold)``.

    Examples
    --------
    >>> from riskbound import metrics
    >>> metrics.risk_coverage_curve([1, 3, 5], [0, 0, 0], [0.1, 0.2, 0.3], loss="absolute").risk
    array([1., 2., 3.])
    """
    require_aligned(y_true=y_true, y_pred=y_pred, uncertainty=uncertainty)
    losses = _losses(y_true, y_pred, loss)
    scores = as_vector(uncertainty, "uncertainty", len(losses))
    refuse(np.isnan(scores), "uncertainty", "missing (NaN)", "Use inf for a row that must come last.")
    order = np.argsort(scores)
    scores = scores[order]
    last_of_tie = np.flatnonzero(scores != np.append(scores[1:], np.nan)[: len(scores)])
    counts = last_of_tie + 1
    return RiskCoverageCurve(
        counts / len(scores), np.cumsum(losses[order])[last_of_tie] / counts, scores[last_of_tie]
    )


def area_under_risk_coverage(
    y_true: ArrayLike, y_pred: ArrayLike, uncertainty: ArrayLike, *, loss: Loss = "squared"
) -> float:
    """Average the accepted rows' mean loss over all coverages.

    The area under the risk-coverage curve (AURC) compares uncertainty scores without choosing a threshold.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        The predictions.
    uncertainty : array_like of shape (n_rows,)
        The gate's scores. The lowest are accepted first.
    loss : {"squared", "absolute"}, float, Tolerance or callable, default "squared"
        The loss of a row. A number or a tolerance counts 1 for a miss and 0 otherwise. A function is called
        as ``loss(y_true, y_pred)``, and returns one loss for each row.

    Returns
    -------
    float
        The area, or NaN without rows. Lower is better.

    Examples
    --------
    >>> from riskbound import metrics
    >>> metrics.area_under_risk_coverage([1, 3], [0, 0], uncertainty=[1, 2])
    3.0
    >>> metrics.area_under_risk_coverage([1, 3], [0, 0], uncertainty=[2, 1])  # the wrong way round
    7.0
    """
    curve = risk_coverage_curve(y_true, y_pred, uncertainty, loss=loss)
    return float(np.diff(curve.coverage, prepend=0) @ curve.risk) if len(curve.risk) else math.nan


def interval_coverage(y_true: ArrayLike, intervals: ArrayLike) -> float | Floats:
    """Compute the share of true values that lie inside their interval, ends included.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    intervals : array_like of shape (n_rows, 2) or (n_rows, 2, n_levels)
        The lower and upper ends, as ``predict_interval`` returns them.

    Returns
    -------
    float or ndarray of shape (n_levels,)
        The share at each level, or NaN without rows.

    Examples
    --------
    >>> from riskbound import metrics
    >>> print(metrics.interval_coverage([2, 5], [[0, 2], [0, 2]]))
    0.5
    """
    y_true, intervals = _labels_and_intervals(y_true, intervals)
    covered = count_covered(y_true, intervals, math.prod(levels := intervals.shape[2:]))
    return covered.reshape(levels)[()] / (len(y_true) or math.nan)


def interval_width(intervals: ArrayLike) -> float | Floats:
    """Compute the mean width of intervals.

    Parameters
    ----------
    intervals : array_like of shape (n_rows, 2) or (n_rows, 2, n_levels)
        The lower and upper ends, as ``predict_interval`` returns them.

    Returns
    -------
    float or ndarray of shape (n_levels,)
        The mean at each level, or NaN without rows. One infinite interval makes it infinite.

    Examples
    --------
    >>> from riskbound import metrics
    >>> print(metrics.interval_width([[0, 2], [1, 5]]))
    3.0
    """
    intervals = as_intervals(intervals)
    return _mean(intervals[:, 1] - intervals[:, 0])


def interval_score(
    y_true: ArrayLike, intervals: ArrayLike, *, confidence_level: ArrayLike = 0.9
) -> float | Floats:
    """Compute the mean interval score, or Winkler score, which weighs width against misses.

    At level 1 − α, a row scores its interval's width, plus 2 / α times the distance by which the true value
    lies outside. It is a proper scoring rule [1]_.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    intervals : array_like of shape (n_rows, 2) or (n_rows, 2, n_levels)
        The lower and upper ends, as ``predict_interval`` returns them.
    confidence_level : float or array_like of shape (n_levels,), default 0.9
        The level that the intervals were computed for.

    Returns
    -------
    float or ndarray of shape (n_levels,)
        The mean score at each level, or NaN without rows. Lower is better.

    References
    ----------
    .. [1] T. Gneiting and A. E. Raftery, "Strictly proper scoring rules, prediction, and estimation", Journal
       of the American Statistical Association 102(477), 359-378, 2007.

    Examples
    --------
    The width is 2, and missing by 1 adds 2 / 0.5.

    >>> from riskbound import metrics
    >>> print(metrics.interval_score([3], [[0, 2]], confidence_level=0.5))
    6.0
    """
    y_true, intervals = _labels_and_intervals(y_true, intervals)
    penalties = [2 / (1 - level) for level in as_levels(confidence_level, "confidence_level")]
    count = math.prod(intervals.shape[2:])
    if len(penalties) not in (1, count):
        raise ValueError(
            f"confidence_level has {len(penalties)} levels, and intervals has {count}. Give one, or one for each."
        )
    scores = interval_scores(y_true, intervals, np.array(penalties * (count // len(penalties))))
    return _mean(scores.reshape(len(y_true), *intervals.shape[2:]))


def _losses(y_true: ArrayLike, y_pred: ArrayLike, loss: Loss) -> Floats:
    y_true, y_pred = as_labelled(y_true, y_pred)
    if isinstance(loss, str):
        require_choice(loss, "loss", _LossName)
        return np.square(y_true - y_pred) if loss == "squared" else np.abs(y_true - y_pred)
    if callable(loss):
        return as_finite(loss(y_true, y_pred), "The loss", len(y_true))
    return as_tolerance(loss).misses(y_true, y_pred).astype(np.float64)


def _labels_and_intervals(y_true: ArrayLike, intervals: ArrayLike) -> tuple[Floats, Floats]:
    require_aligned(y_true=y_true, intervals=intervals)
    y_true = as_finite(y_true, "y_true")
    return y_true, np.ascontiguousarray(as_intervals(intervals, len(y_true)))


def _as_flags(accepted: ArrayLike, length: int | None = None) -> Flags:
    values = as_vector(accepted, "accepted", length)
    refuse((values != 0) & (values != 1), "accepted", "non-boolean", "Give True or False for each row.")
    return values == 1


def _mean(values: np.ndarray) -> Floats:
    return values.sum(axis=0) / len(values) if len(values) else np.full(values.shape[1:], np.nan)[()]
