"""Moves an ensemble's mean by as much as two small models of our own have proved to help."""

import math

import numpy as np

from riskbound._format.parts import Part, require, require_array
from riskbound._kernels.bootstrap import moments
from riskbound._models.base import Members
from riskbound._tables.rows import predict_helper
from riskbound._types import Floats


class TrainingRange(Part):
    """Each column's mean, and how far below and above it the training rows went."""

    mean: Floats
    below: Floats
    above: Floats

    def __post_init__(self) -> None:
        for name, values in self.arguments().items():
            require_array(values, name, np.float64, np.size(self.mean))

    def confine(self, inputs: Floats) -> Floats:
        """Centred inputs from which nothing can be extrapolated. A missing value counts as the mean."""
        centred = inputs - self.mean
        centred.clip(self.below, self.above, out=centred)
        centred[np.isnan(centred)] = 0
        return centred


class Correction(Part):
    """Works on `ErrorInputs` of the features and the mean, and in their unit."""

    training_range: TrainingRange
    linear: Members
    """Predicts the mean's residual. Its coefficients already carry its weight."""
    boosted: Members
    """A second opinion of the label, from the features alone."""
    boosted_weight: float
    lowest_label: float
    highest_label: float

    def __post_init__(self) -> None:
        require(
            math.isfinite(self.boosted_weight) and self.lowest_label <= self.highest_label,
            "its correction is impossible",
        )

    def __call__(self, inputs: Floats) -> tuple[Floats, Floats]:
        """What to add to the mean, and how far the second opinion lies from it."""
        confined = self.training_range.confine(inputs)
        opinion = moments(predict_helper(self.boosted, inputs[:, :-1]))[0]
        gap = opinion - (confined[:, -1] + self.training_range.mean[-1])
        return predict_helper(self.linear, confined)[:, 0] + self.boosted_weight * gap, np.abs(gap)

    def apply(self, mean: Floats, shift: Floats) -> Floats:
        """Both in the label's unit. The shift takes no row out of the labels' range, so prices stay positive."""
        return (mean + shift).clip(np.minimum(mean, self.lowest_label), np.maximum(mean, self.highest_label))
