"""Likelihood ratios of the target population to the calibration rows' own."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from riskbound._parts import Part
from riskbound._types import Floats, Indices, Table
from riskbound.arrays.checks import as_weights, require_array
from riskbound.members.base import Members
from riskbound.members.features import Features
from riskbound.serving.rows import Rows, call_user, predict_helper

_LARGEST_LOG = 300.0  # keeps a ratio finite; e^300 rows would be needed to notice


class Ratio(Protocol):
    def __call__(self, rows: Rows, prediction: Floats) -> Floats: ...


class GivenRatio(Part):
    function: Callable[[Table], Any]

    def __call__(self, rows: Rows, prediction: Floats | None = None) -> Floats:
        values, size = call_user(self.function, rows)
        return as_weights(values, "likelihood_ratio(X)", size)


class KnownRatio(Part):
    """The ratios of one particular table, already worked out."""

    weights: Floats

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        return self.weights[rows.span]


class Design(Part, stored_as="design"):
    """Encoded inputs as finite, standardised columns: numbers, then indicators of categories and of gaps."""

    numeric: Indices
    limits: Floats
    """Four rows: lowest and highest value, mean and standard deviation."""
    sources: Indices
    """The input that each indicator looks at."""
    codes: Floats
    """The code that it marks; −1 marks a missing value."""

    def __post_init__(self) -> None:
        require_array(self.limits, "limits", np.float64, 4, len(self.numeric))

    def __call__(self, inputs: Floats) -> Floats:
        low, high, mean, deviation = self.limits
        numbers = (np.clip(inputs[:, self.numeric], low, high) - mean) / deviation
        looked_at = inputs[:, self.sources]
        indicators = np.where(self.codes < 0, np.isnan(looked_at), looked_at == self.codes)
        return np.hstack([np.where(np.isnan(numbers), 0.0, numbers), indicators])


class EstimatedRatio(Part, stored_as="estimated_ratio"):
    """The odds from classifiers that tell target rows from calibration rows, one for each fold."""

    features: Features
    design: Design | None
    log_odds: Members
    offset: float
    """Takes out the odds that are due to the two samples' sizes alone."""

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        inputs = np.column_stack([rows.encode(self.features), prediction])
        log_odds = predict_helper(self.log_odds, inputs if self.design is None else self.design(inputs))
        return ratio_of(log_odds.mean(axis=1) + self.offset)


def ratio_of(log_ratio: Floats) -> Floats:
    return np.exp(np.clip(log_ratio, -_LARGEST_LOG, _LARGEST_LOG))
