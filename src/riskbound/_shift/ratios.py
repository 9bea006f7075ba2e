"""Likelihood ratios of the target population to the calibration rows' own."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from riskbound._format.parts import Part, require, require_shape
from riskbound._kernels.bootstrap import moments
from riskbound._models.base import Members
from riskbound._tables.frames import take_rows
from riskbound._tables.rows import Chunk, Rows
from riskbound._training.held_out import HeldOut
from riskbound._transforms.features import Features
from riskbound._transforms.standardizer import MOST_VALUES, Standardizer
from riskbound._types import Floats, Table
from riskbound._validation import as_calibration_weights, as_weights

_LARGEST_LOG = 50.0  # stands for infinity: no number of calibration rows could outweigh e^50


class GivenRatio(Part):
    function: Callable[[Table], Any]

    def __call__(self, rows: Rows, prediction: Floats | None = None) -> Floats:
        return as_weights(rows.ask(self.function, "likelihood_ratio"), "likelihood_ratio(X)", rows.size)

    def of_held_out(self, held: HeldOut) -> Floats:
        weights = as_calibration_weights(
            held.evaluate(self), "The calibration rows' likelihood ratios"
        ).copy()
        again = self(Chunk(take_rows(held.data.X, slice(min(8, len(weights) // 2)))))
        if not np.allclose(again, weights[: len(again)], rtol=1e-4, atol=0):
            raise ValueError(
                "likelihood_ratio gives a row another value among other rows, so calibration and target rows "
                "would be on different scales. Do not normalise within X: any fixed scale will do."
            )
        return weights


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
            return self.members.predict(inputs)
        size = 1 + MOST_VALUES // max(standardizer.width, 1)
        blocks = (inputs[start : start + size] for start in range(0, max(len(inputs), 1), size))
        return np.vstack([self.members.predict(standardizer(block)) for block in blocks])


class EstimatedRatio(Part):
    """A log ratio that is linear in some base scores, and infinite past `support_limit`."""

    features: Features
    base_scores: tuple[BaseScore, ...]
    slopes: Floats
    intercept: float
    support_limit: float
    """The log ratio beyond which there are target rows but next to no calibration rows."""

    def __post_init__(self) -> None:
        require_shape(self.slopes, "slopes", len(self.base_scores))
        finite = np.isfinite([*self.slopes, self.intercept]).all() and self.support_limit > -math.inf
        require(finite, "a term of its likelihood ratio is not finite")

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        return self.of_log(self.log_ratio(rows, prediction))

    def log_ratio(self, rows: Rows, prediction: Floats) -> Floats:
        inputs = np.column_stack([self.features(rows), prediction])
        total = np.full(len(inputs), self.intercept)
        for base_score, slope in zip(self.base_scores, self.slopes, strict=True):
            total = total + slope * moments(base_score.by_fold(inputs))[0]
        return total

    def of_log(self, log_ratio: Floats, *, calibrating: bool = False) -> Floats:
        """A stray calibration row past the support limit must not vouch for all the target rows there."""
        beyond = self.support_limit if calibrating else _LARGEST_LOG
        return np.exp(
            np.where(log_ratio > self.support_limit, beyond, log_ratio).clip(-_LARGEST_LOG, _LARGEST_LOG)
        )


Ratio: TypeAlias = GivenRatio | KnownRatio | EstimatedRatio
