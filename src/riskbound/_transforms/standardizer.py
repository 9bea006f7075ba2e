"""Learns how to present encoded columns to a model that needs finite, standardised numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound._format.parts import Part, require_array
from riskbound._types import Floats, Indices

_MOST_INDICATORS = 40  # for one column
_FEWEST_INDICATORS, MOST_CELLS = (
    128,
    1 << 22,
)  # for all columns: as many indicators as fit, and at least these


class Standardizer(Part):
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

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.sources)

    def fits(self, width: int) -> bool:
        """Whether it reads only from that many inputs."""
        return all(0 <= at < width for at in (*self.numeric, *self.sources))

    def __call__(self, inputs: Floats) -> Floats:
        low, high, mean, deviation = self.limits
        numbers = (np.clip(inputs[:, self.numeric], low, high) - mean) / deviation
        looked_at = inputs[:, self.sources]
        indicators = np.where(self.codes < 0, np.isnan(looked_at), looked_at == self.codes)
        return np.hstack([np.where(np.isnan(numbers), 0.0, numbers), indicators])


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
        : max(_FEWEST_INDICATORS, MOST_CELLS // len(inputs))
    ]
    sources, codes = np.array(indicators, dtype=np.intp).reshape(-1, 2)[np.sort(commonest)].T
    table = np.reshape(limits, (-1, 4)).T.copy()
    return Standardizer(np.array(numeric, np.intp), table, sources.copy(), codes.astype(float))
