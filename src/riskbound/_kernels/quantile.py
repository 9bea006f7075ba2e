"""Quantiles of each row of a matrix."""

import numpy as np

from riskbound._kernels import _quantile
from riskbound._kernels._masses import LEVEL_SLACK
from riskbound._types import Floats


def row_quantiles(values: Floats, levels: Floats, weights: Floats | None) -> Floats:
    """(rows, levels) by the inverted distribution function. Weights have one row, or one for each row."""
    order = np.argsort(-levels)
    descending = levels[order]
    if weights is None:
        size = values.shape[1]
        budgets = size - np.ceil(size * descending[np.newaxis])
    else:
        weights = np.ascontiguousarray(weights / weights.max(axis=1, keepdims=True))
        shares = np.where(descending < 1, 1 - descending + LEVEL_SLACK, 0)
        budgets = weights.sum(axis=1, keepdims=True) * shares
    out = np.empty((len(values), len(levels)))
    if out.size:
        _quantile.row_quantiles(np.ascontiguousarray(values), weights, budgets, out)
    return out[:, np.argsort(order)]
