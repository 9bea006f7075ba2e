"""Likelihood ratios of the target population to the calibration rows' own."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from riskbound._format.parts import Part, require_array
from riskbound._models.base import Members
from riskbound._tables.rows import Rows, call_user, predict_helper
from riskbound._transforms.features import Features
from riskbound._transforms.standardizer import MOST_CELLS, Standardizer
from riskbound._types import Floats, Table
from riskbound._validation import as_weights

_LARGEST_LOG = 50.0  # stands for infinity: no number of calibration rows could outweigh e^50


class GivenRatio(Part):
    function: Callable[[Table], Any]

    def __call__(self, rows: Rows, prediction: Floats | None = None) -> Floats:
        values, size = call_user(self.function, rows, "likelihood_ratio")
        return as_weights(values, "likelihood_ratio(X)", size)


class KnownRatio(Part):
    """The ratios of one particular table, already worked out."""

    weights: Floats

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        return self.weights[rows.span]


class BaseScore(Part):
    """A score that tends to be higher on target rows: the mean of one model for each fold."""

    members: Members
    standardizer: Standardizer | None = None

    def by_fold(self, inputs: Floats) -> Floats:
        if (standardizer := self.standardizer) is None:
            return predict_helper(self.members, inputs)
        blocks = np.array_split(inputs, 1 + len(inputs) * standardizer.width // MOST_CELLS)
        return np.vstack([predict_helper(self.members, standardizer(block)) for block in blocks])


class EstimatedRatio(Part):
    """A log ratio that is linear in some base scores, and infinite past `support_limit`."""

    features: Features
    base_scores: tuple[BaseScore, ...]
    slopes: Floats
    intercept: float
    support_limit: float
    """The log ratio beyond which there are target rows but next to no calibration rows."""

    def __post_init__(self) -> None:
        require_array(self.slopes, "slopes", np.float64, len(self.base_scores))
        if not (
            np.isfinite(self.slopes).all()
            and math.isfinite(self.intercept)
            and self.support_limit > -math.inf
        ):
            raise ValueError("The model is damaged: a term of its likelihood ratio is not finite.")
        width = self.features.encoding.width + 1
        if not all(
            base_score.standardizer is None or base_score.standardizer.fits(width)
            for base_score in self.base_scores
        ):
            raise ValueError("The model is damaged: its likelihood ratio reads a column that it lacks.")

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        return self.of_log(self.log_ratio(rows, prediction))

    def log_ratio(self, rows: Rows, prediction: Floats) -> Floats:
        inputs = np.column_stack([rows.encode(self.features), prediction])
        total = np.full(len(inputs), self.intercept)
        for base_score, slope in zip(self.base_scores, self.slopes, strict=True):
            total += slope * base_score.by_fold(inputs).mean(axis=1)
        return total

    def of_log(self, log_ratio: Floats, *, calibrating: bool = False) -> Floats:
        """A stray calibration row past the support limit must not vouch for all the target rows there."""
        beyond = self.support_limit if calibrating else _LARGEST_LOG
        return np.exp(
            np.clip(np.where(log_ratio > self.support_limit, beyond, log_ratio), -_LARGEST_LOG, _LARGEST_LOG)
        )


Ratio: TypeAlias = GivenRatio | KnownRatio | EstimatedRatio
