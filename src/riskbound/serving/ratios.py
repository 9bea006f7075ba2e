"""Likelihood ratios of the target population to the calibration rows' own."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from riskbound._parts import Part
from riskbound._types import Floats, Indices, Table
from riskbound.arrays.checks import as_weights, require_array
from riskbound.members.base import Members
from riskbound.members.features import Features
from riskbound.serving.rows import Rows, call_user, predict_helper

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
        if len(self.numeric):
            require_array(self.numeric, "numeric", np.intp, None)
            require_array(self.limits, "limits", np.float64, 4, len(self.numeric))
            if not (np.isfinite(self.limits).all() and self.limits[3].all()):
                raise ValueError("The model is damaged: a column has no finite scale.")
        if len(self.sources) or len(self.codes):
            require_array(self.sources, "sources", np.intp, None)
            require_array(self.codes, "codes", np.float64, len(self.sources))

    def fits(self, width: int) -> bool:
        """Whether it reads only from that many inputs."""
        return all(0 <= at < width for at in (*self.numeric, *self.sources))

    def __call__(self, inputs: Floats) -> Floats:
        low, high, mean, deviation = self.limits
        numbers = (np.clip(inputs[:, self.numeric], low, high) - mean) / deviation
        looked_at = inputs[:, self.sources]
        indicators = np.where(self.codes < 0, np.isnan(looked_at), looked_at == self.codes)
        return np.hstack([np.where(np.isnan(numbers), 0.0, numbers), indicators])


class Signal(Part, stored_as="signal"):
    """A score that tends to be higher on target rows: the mean of one model for each fold."""

    members: Members
    design: Design | None = None

    def by_fold(self, inputs: Floats) -> Floats:
        return predict_helper(self.members, inputs if self.design is None else self.design(inputs))


class EstimatedRatio(Part, stored_as="estimated_ratio"):
    """A log ratio that is linear in some signals, and infinite past `reach`."""

    features: Features
    signals: tuple[Signal, ...]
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
