"""Learns how to present encoded columns to a model that needs finite, standardised numbers."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from riskbound._format.parts import require, require_shape
from riskbound._transforms.operations import (
    Chain,
    Clip,
    Concatenate,
    Impute,
    OneHot,
    Operation,
    Rescale,
    Select,
)
from riskbound._types import Floats, Indices

_MOST_INDICATORS = 40  # for one column
_FEWEST_INDICATORS = 128  # for all columns, however many rows there are
MOST_VALUES = 1 << 22  # in a standardised matrix


class Standardizer(Operation):
    """Encoded inputs as finite, standardised columns: numbers, then indicators of categories and of gaps."""

    numeric: Indices
    limits: Floats
    """Four rows: lowest and highest value, mean and standard deviation."""
    sources: Indices
    """The input that each indicator looks at."""
    codes: Floats
    """The code that it marks; −1 marks a missing value."""

    _lowered: Operation = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require_shape(self.limits, "limits", 4, len(self.numeric))
        require_shape(self.codes, "codes", len(self.sources))
        require(self.numeric.ndim == self.sources.ndim == 1, "its columns are not listed")
        require(np.isfinite(self.limits).all() and self.limits[3].all(), "a column has no finite scale")
        numbers = Chain(
            (Select(self.numeric), Clip(*self.limits[:2]), Rescale(*self.limits[2:]), Impute(0.0))
        )
        self._derive(_lowered=Concatenate((numbers, Chain((Select(self.sources), OneHot(self.codes))))))

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.sources)

    def __call__(self, matrix: Floats, out: Floats | None = None) -> Floats:
        return self._lowered(matrix)


def learn_standardizer(inputs: Floats, categories: Sequence[Any], tail: float = 0.002) -> Standardizer:
    """Numbers are held to the pooled rows' central 99.6%, so that one outlier cannot take an absurd weight."""
    numeric, limits, indicators, counts = [], [], [], []
    for at, (column, labels) in enumerate(zip(inputs.T, categories, strict=True)):
        present = column[~np.isnan(column)]
        if len(present) < len(column):
            indicators.append((at, -1))
            counts.append(len(column))  # gaps are kept before any category
        if labels is not None:
            size = min(len(labels), _MOST_INDICATORS)
            indicators += [(at, code) for code in range(size)]
            counts += np.bincount(present.astype(np.intp), minlength=size)[:size].tolist()
        elif len(present):
            low, high = np.quantile(present, [tail, 1 - tail])
            clipped = np.clip(present, low, high)
            numeric.append(at)
            limits.append((low, high, clipped.mean(), clipped.std() if low < high else 1.0))
    commonest = np.argsort(np.negative(counts), kind="stable")[
        : max(_FEWEST_INDICATORS, MOST_VALUES // len(inputs))
    ]
    sources, codes = np.array(indicators, dtype=np.intp).reshape(-1, 2)[np.sort(commonest)].T
    table = np.reshape(limits, (-1, 4)).T.copy()
    return Standardizer(np.array(numeric, np.intp), table, sources.copy(), codes.astype(float))
