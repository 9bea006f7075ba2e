"""Likelihood ratios of the target population to the calibration rows' own."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from riskbound._format.parts import Part, require_array
from riskbound._models.base import Members
from riskbound._tables.rows import Rows, call_user, predict_helper
from riskbound._transforms.features import Features
from riskbound._transforms.standardizer import Standardizer
from riskbound._types import Floats, Table
from riskbound._validation import as_weights

_LARGEST_LOG = 50.0  # stands for infinity: no number of calibration rows could outweigh e^50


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


class BaseScore(Part, stored_as="signal"):
    """A score that tends to be higher on target rows: the mean of one model for each fold."""

    members: Members
    design: Standardizer | None = None

    def by_fold(self, inputs: Floats) -> Floats:
        return predict_helper(self.members, inputs if self.design is None else self.design(inputs))


class EstimatedRatio(Part, stored_as="estimated_ratio"):
    """A log ratio that is linear in some signals, and infinite past `reach`."""

    features: Features
    signals: tuple[BaseScore, ...]
    slopes: Floats
    intercept: float
    reach: float
    """The log ratio beyond which there are target rows but next to no calibration rows."""

    def __post_init__(self) -> None:
        require_array(self.slopes, "slopes", np.float64, len(self.signals))
        if not (np.isfinite(self.slopes).all() and math.isfinite(self.intercept) and self.reach > -math.inf):
            raise ValueError("The model is damaged: a term of its likelihood ratio is not finite.")
        width = self.features.encoding.width + 1
        if not all(signal.design is None or signal.design.fits(width) for signal in self.signals):
            raise ValueError("The model is damaged: its likelihood ratio reads a column that it lacks.")

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        return self.of_log(self.log_ratio(rows, prediction))

    def log_ratio(self, rows: Rows, prediction: Floats) -> Floats:
        inputs = np.column_stack([rows.encode(self.features), prediction])
        total = np.full(len(inputs), self.intercept)
        for signal, slope in zip(self.signals, self.slopes, strict=True):
            total += slope * signal.by_fold(inputs).mean(axis=1)
        return total

    def of_log(self, log_ratio: Floats, *, calibrating: bool = False) -> Floats:
        """A stray calibration row past the reach must not vouch for all the target rows there."""
        beyond = self.reach if calibrating else _LARGEST_LOG
        return np.exp(
            np.clip(np.where(log_ratio > self.reach, beyond, log_ratio), -_LARGEST_LOG, _LARGEST_LOG)
        )
