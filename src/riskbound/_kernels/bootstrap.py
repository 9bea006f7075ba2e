"""Aggregates of C-ordered (rows, members) predictions.

`absent` holds `np.packbits(..., axis=1, bitorder="little")` of (training rows, members) flags, set where a
member did not see a row.
"""

import numpy as np

from riskbound._kernels import _bootstrap
from riskbound._types import Bits, Floats


def moments(predictions: Floats, absent: Bits | None = None) -> tuple[Floats, Floats]:
    """Each row's mean and variance (ddof 0). With `absent`, of its out-of-bag members, or NaN for none."""
    out = np.empty((2, len(predictions)))
    _bootstrap.moments(predictions, absent, out)
    return out[0], out[1]


def out_of_bag_means(predictions: Floats, absent: Bits, counts: Floats) -> Floats:
    """(rows, training rows): the mean of the `counts[i]` members that did not see training row i."""
    out = np.empty((len(predictions), len(absent)))
    _bootstrap.out_of_bag_means(predictions, absent, counts, out)
    return out


def doubt_widths(predictions: Floats, residuals: Floats, tail: float) -> Floats:
    """From the `tail` to the `1 − tail` quantile of all sums of a centred member and a sorted residual."""
    out = np.empty((1, len(predictions)))
    _bootstrap.doubt_widths(np.sort(predictions, axis=1), residuals, tail, out)
    return out[0]
