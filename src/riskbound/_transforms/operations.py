"""The few operations on a matrix of numbers to which every transform is lowered. NaN is a missing value."""

import math

import numpy as np

from riskbound._format.parts import Part
from riskbound._kernels.forest import all_within
from riskbound._programs.symbolic import Symbolic
from riskbound._types import Floats, Indices

LARGEST_FLOAT = float(np.finfo(np.float64).max)

_MISSING = "Input X contains NaN, which the model does not accept. Impute or drop those rows."
_TOO_LARGE = "Input X contains infinity or a value too large for the model. Repair or drop those rows."
_NOT_FINITE = (
    "Input X contains NaN, infinity or a value too large, which the model does not accept. Impute, repair or drop "
    "those rows."
)


class Operation(Part):
    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """`out` is None, or the matrix itself if it may be overwritten."""
        raise NotImplementedError


class Chain(Operation):
    steps: tuple[Operation, ...]

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        result = matrix
        for step in self.steps:
            result = step(result, out if result is matrix else result)
        return result


class Concatenate(Operation):
    branches: tuple[Operation, ...]

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return np.hstack([branch(matrix) for branch in self.branches])


class Select(Operation):
    columns: Indices

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return matrix[:, self.columns]


class Clip(Operation):
    low: Floats
    high: Floats

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return matrix.clip(self.low, self.high, out=out)


class Rescale(Operation):
    centre: Floats
    unit: Floats | None = None

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.subtract(matrix, self.centre, out=out)
        return out if self.unit is None else np.divide(out, self.unit, out=out)


class Impute(Operation):
    fill: float

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if isinstance(matrix, Symbolic):
            return matrix.fill(self.fill)
        out = matrix.copy() if out is None else out
        out[np.isnan(out)] = self.fill
        return out


class OneHot(Operation):
    """Whether each column holds its code, where −1 stands for a missing value."""

    codes: Floats

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return np.where(self.codes < 0, np.isnan(matrix), matrix == self.codes)


class MarkMissing(Operation):
    """The numbers in a closed range, or with `beyond` those whose magnitude is above its upper end."""

    low: float
    high: float
    beyond: bool = False

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        low, high = np.float64(self.low), np.float64(self.high)  # a Python float would be rounded to float32
        marked = np.abs(matrix) > high if self.beyond else (low <= matrix) & (matrix <= high)
        return (
            np.where(marked, np.nan, matrix)
            if isinstance(marked, Symbolic) or np.count_nonzero(marked)
            else matrix
        )


class Require(Operation):
    """Refuses what the model itself would."""

    largest: float = math.inf
    allow_nan: bool = True

    def __call__(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if isinstance(matrix, Symbolic):
            matrix.require(self.largest, self.allow_nan, _TOO_LARGE if self.allow_nan else _NOT_FINITE)
        elif not all_within(matrix, self.largest, self.allow_nan):
            raise ValueError(_MISSING if not self.allow_nan and np.isnan(matrix).any() else _TOO_LARGE)
        return matrix
