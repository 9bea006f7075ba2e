"""Measures of selective predictions and of intervals, on labelled test rows."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from riskbound._stats.masses import conformal_rank
from riskbound._stats.tolerances import Tolerance, as_tolerance, is_outside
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
    """One point for each distinct uncertainty, in rising order. Rows that tie are accepted together."""

    coverage: Floats
    risk: Floats
    threshold: Floats


def coverage(accepted: ArrayLike) -> float:
    """The share of rows that are accepted."""
    return float(_mean(_as_flags(accepted)))


def covsat(accepted: ArrayLike, target: float, *, slack: float = 0.05) -> bool:
    """Whether coverage is at least the target less the slack."""
    return round(coverage(accepted) - as_probability(target, "target", allow_one=True) + slack, 12) >= 0


def selective_risk(
    y_true: ArrayLike, y_pred: ArrayLike, accepted: ArrayLike, *, loss: Loss = "squared"
) -> float:
    """The mean loss of the accepted rows, or NaN if there are none."""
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
    """The accepted rows' MSE over that of all rows, less one: −0.4 is a cut of 40%.

    `baseline` is another model's predictions, to take the MSE of all rows from. With a `target` coverage, a gate
    that fails `covsat` scores 0, so that accepting too little earns nothing.
    """
    selective = selective_risk(y_true, y_pred, accepted)
    overall = float(_mean(_losses(y_true, y_pred if baseline is None else baseline, "squared")))
    if (target is not None and not covsat(accepted, target)) or selective == overall:
        return 0.0
    return selective / overall - 1 if overall else selective * math.inf


def gold_case(y_true: ArrayLike, y_pred: ArrayLike, coverage: float) -> Flags:
    """What a gate that could see the labels would accept: that share of rows with the smallest errors."""
    losses = _losses(y_true, y_pred, "absolute")
    share = as_probability(coverage, "coverage", allow_one=True)
    accepted = np.zeros(len(losses), bool)
    accepted[np.argsort(losses, kind="stable")[: conformal_rank(share, len(losses) - 1)]] = True
    return accepted


def risk_coverage_curve(
    y_true: ArrayLike, y_pred: ArrayLike, uncertainty: ArrayLike, *, loss: Loss = "squared"
) -> RiskCoverageCurve:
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
    """The selective risk, averaged over all coverages. Lower is better."""
    curve = risk_coverage_curve(y_true, y_pred, uncertainty, loss=loss)
    return float(np.diff(curve.coverage, prepend=0) @ curve.risk) if len(curve.risk) else math.nan


def interval_coverage(y_true: ArrayLike, intervals: ArrayLike) -> float | Floats:
    """The share of labels inside their closed interval; for (rows, 2, levels), one for each level."""
    return _mean(~is_outside(*_labels_and_ends(y_true, intervals)))


def interval_width(intervals: ArrayLike) -> float | Floats:
    """The mean width. One infinite interval makes it infinite."""
    intervals = as_intervals(intervals)
    return _mean(intervals[:, 1] - intervals[:, 0])


def interval_score(
    y_true: ArrayLike, intervals: ArrayLike, *, confidence_level: ArrayLike = 0.9
) -> float | Floats:
    """Winkler's score: the width, plus 2 / α times the distance by which the label is missed. Lower is better."""
    y_true, lower, upper = _labels_and_ends(y_true, intervals)
    alpha = 1 - np.squeeze(as_levels(confidence_level, "confidence_level"))
    return _mean(upper - lower + 2 / alpha * (np.maximum(lower - y_true, 0) + np.maximum(y_true - upper, 0)))


def _losses(y_true: ArrayLike, y_pred: ArrayLike, loss: Loss) -> Floats:
    y_true, y_pred = as_labelled(y_true, y_pred)
    if isinstance(loss, str):
        require_choice(loss, "loss", _LossName)
        return np.square(y_true - y_pred) if loss == "squared" else np.abs(y_true - y_pred)
    if callable(loss):
        return as_finite(loss(y_true, y_pred), "The loss", len(y_true))
    return as_tolerance(loss).misses(y_true, y_pred).astype(np.float64)


def _labels_and_ends(y_true: ArrayLike, intervals: ArrayLike) -> tuple[Floats, Floats, Floats]:
    require_aligned(y_true=y_true, intervals=intervals)
    y_true = as_finite(y_true, "y_true")
    intervals = as_intervals(intervals, len(y_true))
    return y_true if intervals.ndim == 2 else y_true[:, np.newaxis], intervals[:, 0], intervals[:, 1]


def _as_flags(accepted: ArrayLike, length: int | None = None) -> Flags:
    values = as_vector(accepted, "accepted", length)
    refuse((values != 0) & (values != 1), "accepted", "non-boolean", "Give True or False for each row.")
    return values == 1


def _mean(values: np.ndarray) -> Floats:
    return values.mean(axis=0) if len(values) else np.full(values.shape[1:], np.nan)[()]
