"""Conformal intervals and miscoverage from arrays of held-out predictions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from riskbound._kernels.masses import Centres
from riskbound._kernels.sequences import all_finite
from riskbound._stats.masses import PointMasses, Rule, warn_of_infinite
from riskbound._stats.scores import two_sided_scores
from riskbound._tables.vectors import require_aligned
from riskbound._types import Floats, Indices
from riskbound._validation import (
    as_band,
    as_calibration_weights,
    as_finite,
    as_floats,
    as_held_out,
    as_levels,
    as_scale,
    as_weights,
    is_single,
    refuse,
    require_both,
    require_finite,
)


class Calibration:
    """The absolute errors of held-out predictions, sorted for fast questions about new rows.

    Parameters
    ----------
    y_true, y_pred
        Labels, and predictions from a model that did not see them.
    folds
        For each row, which of K models predicted it. New predictions then have one column for each model.
        No folds is split conformal, K folds is CV+, and one fold for each row is jackknife+.
    weights
        Likelihood ratios of target to calibration data, on any scale that new rows share.
    scale
        Each row's typical error size, learned without these labels. Intervals stretch with it.
    """

    def __init__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        folds: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        scale: ArrayLike | None = None,
    ) -> None:
        y_true, y_pred = as_held_out(y_true, y_pred, folds=folds, weights=weights, scale=scale)
        size = len(y_true)
        scores = two_sided_scores(y_true, y_pred, y_pred, None if scale is None else as_scale(scale, size))
        if weights is not None:
            weights = as_calibration_weights(weights, "weights", size).copy()
        folds = None if folds is None else _as_folds(folds, size)
        n_folds = 1 if folds is None else int(folds.max()) + 1
        self._masses = PointMasses(scores, weights=weights, folds=folds, n_folds=n_folds)
        self._scaled = scale is not None

    def interval(
        self,
        y_pred: ArrayLike,
        *,
        confidence_level: float | Sequence[float] = 0.9,
        weights: ArrayLike | None = None,
        scale: ArrayLike | None = None,
    ) -> Floats:
        """Lower and upper ends, (rows, 2), or (rows, 2, levels) for a sequence of levels."""
        require_aligned(y_pred=y_pred, weights=weights, scale=scale)
        levels = as_levels(confidence_level, "confidence_level")
        intervals = self._masses.interval(self._centres(y_pred, weights, scale), levels)
        if not all_finite(intervals):
            warn_of_infinite(self._masses.explain_infinite(max(levels)), stacklevel=2)
        return intervals[:, :, 0] if is_single(confidence_level) else intervals

    def miscoverage(
        self,
        y_pred: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        rule: Rule = "exact",
    ) -> Floats:
        """For each row, the smallest α whose interval at level 1 − α fits inside [lower, upper].

        This is not the row's own probability of a miss. `rule="paper"` is Equation 9 as printed, which is
        too low for rows unlike the calibration rows; it serves to reproduce the paper.
        """
        require_aligned(y_pred=y_pred, lower=lower, upper=upper, weights=weights, scale=scale)
        centres = self._centres(y_pred, weights, scale)
        return self._masses.miscoverage(centres, *as_band(lower, upper, len(centres.upper)), rule)

    def _centres(self, y_pred: ArrayLike, weights: ArrayLike | None, scale: ArrayLike | None) -> Centres:
        require_both("weights", self._masses.weights is not None, weights is not None)
        require_both("scale", self._scaled, scale is not None)
        n_folds = self._masses.n_folds
        predictions = as_floats(y_pred, "y_pred")
        if predictions.ndim < 2 and (n_folds == 1 or predictions.size == 0):
            predictions = predictions.reshape(-1, n_folds)
        if predictions.shape[1:] != (n_folds,):
            raise ValueError(
                f"y_pred has shape {predictions.shape}. Give one column for each model of the calibration: "
                f"(rows, {n_folds})."
            )
        predictions = require_finite(np.ascontiguousarray(predictions), "y_pred")
        return Centres(
            predictions,
            predictions,
            None if scale is None else as_scale(scale, len(predictions)),
            None if weights is None else as_weights(weights, "weights", len(predictions)),
        )

    def __repr__(self) -> str:
        masses = self._masses
        return (
            f"Calibration(rows={len(masses.scores)}, models={masses.n_folds}, "
            f"weighted={masses.weights is not None}, scaled={self._scaled})"
        )


def _as_folds(folds: ArrayLike, size: int) -> Indices:
    numbers = as_finite(folds, "folds", size)
    invalid = (numbers < 0) | (numbers >= max(size, 1 << 16)) | (numbers != np.floor(numbers))
    refuse(invalid, "folds", "invalid", "Number the models 0, 1, ..., K − 1.")
    return numbers.astype(np.intp)
