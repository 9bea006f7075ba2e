"""Conformal intervals and miscoverage from arrays of held-out predictions."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from riskbound._kernels.bands import widen
from riskbound._kernels.masses import Centres
from riskbound._kernels.sequences import all_finite
from riskbound._stats.masses import PointMasses, Rule, conformal_quantile, conformal_rank, warn_of_infinite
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
    """Conformal intervals from arrays of held-out predictions.

    It keeps the absolute errors, and answers questions about new predictions. It needs no model,
    and does not import scikit-learn.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        Predictions from a model that was neither trained nor tuned on these rows.
    folds : array_like of int of shape (n_rows,), optional
        Which of the models 0, 1, ..., K − 1 predicted each row. No folds is split conformal prediction, K
        folds is CV+, and one fold for each row is jackknife+ [1]_.
    weights : array_like of shape (n_rows,), optional
        Each row's :term:`likelihood ratio` [2]_, on any scale that the new rows share.
    scale : array_like of shape (n_rows,), optional
        Each row's typical size of error, learned without these labels. Intervals stretch with it.

    See Also
    --------
    ConformalRegressor : Trains the models and holds the rows out for you.

    References
    ----------
    .. [1] R. F. Barber, E. J. Candès, A. Ramdas and R. J. Tibshirani, "Predictive inference with the
       jackknife+", Annals of Statistics 49(1), 486-507, 2021.
    .. [2] R. J. Tibshirani, R. F. Barber, E. J. Candès and A. Ramdas, "Conformal prediction under covariate
       shift", NeurIPS, 2019.

    Examples
    --------
    With the errors 1 to 9, the margin at 80% is the eighth smallest, since 0.8 × (9 + 1) = 8.

    >>> import numpy as np
    >>> import riskbound as rb
    >>> calibration = rb.Calibration(y_true=np.arange(1, 10), y_pred=np.zeros(9))
    >>> calibration.interval([100], confidence_level=0.8)
    array([[ 92., 108.]])
    """

    _first_margin: tuple[float, float] | None = None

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
        """Compute a prediction interval around each new prediction.

        Parameters
        ----------
        y_pred : array_like of shape (n_rows,) or (n_rows, n_models)
            The predictions for new rows. With `folds`, there is one column for each model.
        confidence_level : float or sequence of float, default 0.9
            The share of true values that the intervals are to cover.
        weights : array_like of shape (n_rows,), optional
            The new rows' likelihood ratios. Give them if, and only if, the calibration rows have them.
        scale : array_like of shape (n_rows,), optional
            The new rows' error scales. Give them if, and only if, the calibration rows have them.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, 2, n_levels)
            The lower and upper ends. A sequence of levels adds the last axis.

        Warns
        -----
        InfiniteIntervalWarning
            If the calibration rows cannot support the level for some row.

        Examples
        --------
        For CV+, give each fold model's prediction of the new row.

        >>> import riskbound as rb
        >>> calibration = rb.Calibration([1, 2, 3, 4], [0, 0, 0, 0], folds=[0, 0, 1, 1])
        >>> calibration.interval([[10, 12]], confidence_level=0.6)
        array([[ 8., 15.]])
        """
        if weights is not None or scale is not None:
            require_aligned(y_pred=y_pred, weights=weights, scale=scale)
        masses, levels = self._masses, as_levels(confidence_level, "confidence_level")
        centres, single = self._centres(y_pred, weights, scale), is_single(confidence_level)
        if single and masses.weights is None and masses.n_folds == 1:
            intervals, finite = widen(centres.lower, centres.upper, centres.scale, self._margin(levels[0]))
        else:
            intervals = masses.interval(centres, levels)
            intervals, finite = intervals[:, :, 0] if single else intervals, all_finite(intervals)
        if not finite:
            warn_of_infinite(masses.explain_infinite(max(levels)), stacklevel=2)
        return intervals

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
        """Find, for each row, the smallest α whose 1 − α interval fits inside a band.

        This is not the row's own probability of a miss.

        Parameters
        ----------
        y_pred : array_like of shape (n_rows,) or (n_rows, n_models)
            The predictions for new rows. With `folds`, there is one column for each model.
        lower, upper : float or array_like of shape (n_rows,)
            The edges of each row's band.
        weights : array_like of shape (n_rows,), optional
            The new rows' likelihood ratios. Give them if, and only if, the calibration rows have them.
        scale : array_like of shape (n_rows,), optional
            The new rows' error scales. Give them if, and only if, the calibration rows have them.
        rule : {"exact", "paper"}, default "exact"
            ``"exact"`` counts the new row's own weight against the model. ``"paper"`` leaves it out, as Singh
            et al. (2023) do, which gives too low a value for rows unlike the calibration rows. Use it only to
            reproduce their results.

        Returns
        -------
        ndarray of shape (n_rows,)
            The :term:`miscoverage` of each row, between 0 and 1.

        Examples
        --------
        >>> import numpy as np
        >>> import riskbound as rb
        >>> rb.Calibration(np.arange(1, 10), np.zeros(9)).miscoverage([100], lower=92, upper=108)
        array([0.2])
        """
        require_aligned(y_pred=y_pred, lower=lower, upper=upper, weights=weights, scale=scale)
        centres = self._centres(y_pred, weights, scale)
        return self._masses.miscoverage(centres, *as_band(lower, upper, len(centres.upper)), rule)

    def _margin(self, level: float) -> float:
        """Of split conformal. Most users ask for one level, so the scores are sorted only for a second."""
        scores = self._masses.scores
        first = self._first_margin = self._first_margin or (level, conformal_quantile(scores, level))
        if level == first[0]:
            return first[1]
        rank = conformal_rank(level, len(scores))
        return self._sorted_scores[rank - 1] if rank <= len(scores) else math.inf

    @functools.cached_property
    def _sorted_scores(self) -> Floats:
        return np.sort(self._masses.scores)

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
