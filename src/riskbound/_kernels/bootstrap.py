"""Aggregates of C-ordered (rows, members) predictions.

`absent` holds `np.packbits(..., axis=1, bitorder="little")` of (training rows, members) flags, set where a
member did not see a row.
"""

import numpy as np

from riskbound._kernels._bootstrap import Aggregate, Kind
from riskbound._programs.symbolic import Symbolic
from riskbound._types import Bits, Floats


def moments(predictions: Floats, absent: Bits | None = None) -> tuple[Floats, Floats]:
    """Each row's mean and variance (ddof 0). With `absent`, of its out-of-bag members, or NaN for none."""
    aggregate = Aggregate(Kind.MOMENTS, predictions.shape[1], absent)
    if isinstance(predictions, Symbolic):
        return tuple(predictions.call(aggregate, 2).columns())
    aggregate.run(predictions, out := np.empty((2, len(predictions))))
    return out[0], out[1]


def out_of_bag_means(predictions: Floats, absent: Bits, counts: Floats) -> Floats:
    """(rows, training rows): the mean of the `counts[i]` members that did not see training row i."""
    aggregate = Aggregate(Kind.OUT_OF_BAG_MEANS, predictions.shape[1], absent, counts)
    if isinstance(predictions, Symbolic):
        return predictions.call(aggregate, len(absent))
    aggregate.run(predictions, out := np.empty((len(predictions), len(absent))))
    return out


def doubt_widths(predictions: Floats, residuals: Floats, tail: float) -> Floats:
    """From the `tail` to the `1 − tail` quantile of all sums of a centred member and a sorted residual."""
    aggregate = Aggregate(Kind.DOUBT_WIDTHS, predictions.shape[1], None, residuals, tail)
    if isinstance(predictions, Symbolic):
        return predictions.call(aggregate, 1)[:, 0]
    aggregate.run(np.sort(predictions, axis=1), out := np.empty(len(predictions)))
    return out
