"""Moves an ensemble's mean by as much as two small models of our own have proved to help."""

import math
from dataclasses import field

import numpy as np

from riskbound._format.parts import Part, require
from riskbound._kernels.bootstrap import moments
from riskbound._models.base import Members
from riskbound._transforms.operations import Chain, Clip, Impute, Operation, Rescale
from riskbound._types import Floats


class TrainingRange(Operation):
    """Each column's mean, and how far below and above it the training rows went."""

    mean: Floats
    below: Floats
    above: Floats

    _lowered: Operation = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require(
            self.mean.shape == self.below.shape == self.above.shape == (self.mean.size,),
            "its ranges are amiss",
        )
        self._derive(_lowered=Chain((Rescale(self.mean), Clip(self.below, self.above), Impute(0.0))))

    def __call__(self, matrix: Floats, out: Floats | None = None) -> Floats:
        """Centred inputs from which nothing can be extrapolated. A missing value counts as the mean."""
        return self._lowered(matrix, out)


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
        confined = self.training_range(inputs)
        opinion = moments(self.boosted.predict(inputs[:, :-1]))[0]
        gap = opinion - (confined[:, -1] + self.training_range.mean[-1])
        return self.linear.predict(confined)[:, 0] + self.boosted_weight * gap, np.abs(gap)

    def apply(self, mean: Floats, shift: Floats) -> Floats:
        """Both in the label's unit. The shift takes no row out of the labels' range, so prices stay positive."""
        return (mean + shift).clip(np.minimum(mean, self.lowest_label), np.maximum(mean, self.highest_label))
