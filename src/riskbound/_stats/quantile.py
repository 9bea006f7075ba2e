"""Weighted quantiles by selection."""

import numpy as np
from numpy.typing import ArrayLike

from riskbound._kernels.quantile import row_quantiles
from riskbound._kernels.sequences import all_finite
from riskbound._tables.vectors import require_aligned
from riskbound._types import Floats
from riskbound._validation import as_floats, as_weights, refuse


def weighted_quantile(
    values: ArrayLike, q: ArrayLike, *, weights: ArrayLike | None = None
) -> Floats | np.float64:
    """The smallest value whose cumulative weight reaches the share q, along the last axis.

    As `numpy.quantile(values, q, axis=-1, weights=weights, method="inverted_cdf")`: the axes of q come first
    in the result, and weights have the shape of values or of its last axis.
    """
    require_aligned(values=values, weights=weights)
    values, q = np.atleast_1d(as_floats(values, "values")), as_floats(q, "q")
    size = values.shape[-1]
    if size == 0:
        raise ValueError("values is empty along its last axis. A quantile needs at least one value.")
    if not all_finite(values):
        refuse(np.isnan(values), "values", "missing (NaN)", "Drop them: they have no place in the order.")
    refuse(~((q >= 0) & (q <= 1)), "q", "invalid", "A level lies between 0 and 1: write 90% as 0.9.")
    if weights is not None:
        weights = as_floats(weights, "weights")
        if weights.shape not in (values.shape, (size,)):
            raise ValueError(f"weights has shape {weights.shape}. Give {values.shape} or ({size},).")
        weights = as_weights(weights.ravel(), "weights").reshape(-1, size)
        refuse(~weights.any(axis=1), "weights", "all-zero", "At least one value must carry weight.")
    found = row_quantiles(values.reshape(-1, size), q.ravel(), weights)
    return found.T.reshape(q.shape + values.shape[:-1])[()]
