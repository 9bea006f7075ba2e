"""Learns how to present encoded columns to a model that needs finite, standardised numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound._types import Floats
from riskbound.serving.ratios import Design

_MOST_INDICATORS = 40  # for one column


def learn_design(inputs: Floats, categories: Sequence[Any], tail: float = 0.002) -> Design:
    """Numbers are held to the pooled rows' central 99.6%, so that one outlier cannot take an absurd weight."""
    numeric, limits, indicators = [], [], []
    for at, (column, labels) in enumerate(zip(inputs.T, categories, strict=True)):
        present = column[~np.isnan(column)]
        if len(present) < len(column):
            indicators.append((at, -1))
        if labels is not None:
            indicators += [(at, code) for code in range(min(len(labels), _MOST_INDICATORS))]
        elif len(present):
            low, high = np.quantile(present, [tail, 1 - tail])
            clipped = np.clip(present, low, high)
            numeric.append(at)
            limits.append((low, high, clipped.mean(), clipped.std() if low < high else 1.0))
    sources, codes = np.array(indicators, dtype=np.intp).reshape(-1, 2).T
    table = np.reshape(limits, (-1, 4)).T.copy()
    return Design(np.array(numeric, np.intp), table, sources.copy(), codes.astype(float))
