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
    """Find the smallest value whose cumulative weight reaches the share `q`.

    The result is that of ``numpy.quantile`` with ``axis=-1`` and ``method="inverted_cdf"``. It is found by
    selection, without a full sort.

    Parameters
    ----------
    values : array_like of shape (..., n)
        The values, of which quantiles are taken along the last axis. They may be infinite, but not NaN.
    q : float or array_like
        The levels, from 0 to 1.
    weights : array_like of shape (n,) or (..., n), optional
        Non-negative weights that are not all zero. By default they are equal.

    Returns
    -------
    float or ndarray
        The quantiles. The axes of `q` come first, then the leading axes of `values`.

    Examples
    --------
    >>> import riskbound as rb
    >>> rb.weighted_quantile([1, 2, 3, 4], [0.25, 0.5], weights=[1, 1, 1, 5])
    array([2., 4.])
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
