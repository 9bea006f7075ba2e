"""How large a row's error is likely to be."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from riskbound._format.parts import Part, require
from riskbound._models.base import Members
from riskbound._tables.rows import Rows
from riskbound._transforms.encoding import LARGEST_FLOAT32
from riskbound._transforms.features import Features
from riskbound._types import Floats, Table
from riskbound._validation import as_scale


class ErrorInputs(Part):
    """What the error learner sees: the features, the prediction, and hints such as the members' spread."""

    features: Features
    centre: float
    unit: float
    """Trees read float32, so labels near 1e9 are first moved to zero and measured in typical errors."""

    def __post_init__(self) -> None:
        require(math.isfinite(self.centre) and 0 < self.unit < math.inf, "its errors have no unit")

    def standardise(self, labels: Floats) -> Floats:
        return (labels - self.centre) / self.unit

    def join(self, encoded: np.ndarray, prediction: Floats, *hints: Floats) -> Floats:
        """The hints are already in the unit."""
        width = encoded.shape[1]
        inputs = np.empty((len(prediction), width + 1 + len(hints)), order="F", like=prediction)
        inputs[:, :width] = encoded
        for position, column in enumerate((self.standardise(prediction), *hints), width):
            column.clip(-LARGEST_FLOAT32, LARGEST_FLOAT32, out=inputs[:, position])
        return inputs


class LearnedScale(Part):
    """Trees that have learned the square root of held-out errors' size, in the inputs' unit."""

    inputs: ErrorInputs
    trees: Members
    floor: float
    power: float = 1.0

    def __post_init__(self) -> None:
        require(
            0 < self.floor < math.inf and 0 < self.power <= 2, "its scale has an impossible floor or power"
        )

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        return self.of_encoded(self.inputs.features(rows), prediction)

    def of_encoded(self, encoded: np.ndarray, prediction: Floats, *hints: Floats) -> Floats:
        inputs = self.inputs.join(encoded, prediction, *hints)
        return np.power(self.trees.predict(inputs)[:, 0] ** 2 + self.floor, self.power) * self.inputs.unit


class ModelScale(Part):
    """The user's model of the absolute error. It may predict zero or less, so it has a floor."""

    model: Members
    floor: float

    def __post_init__(self) -> None:
        require(0 < self.floor < math.inf, "its scale has no floor")

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        return np.maximum(self.model(rows)[:, 0], self.floor)


class FunctionScale(Part):
    function: Callable[[Table], Any]

    def __call__(self, rows: Rows, prediction: Floats) -> Floats:
        return as_scale(rows.ask(self.function, "scale_estimator"), rows.size)


Scale: TypeAlias = LearnedScale | ModelScale | FunctionScale
"""Called with rows and their predictions, each gives a positive size for each row."""
