"""The rows' terms in a linear model's normal equations."""

import numpy as np

from riskbound._kernels import _equations
from riskbound._types import Floats, Indices


def standardised_scores(
    X: np.ndarray, rows: Indices, columns: Indices, errors: Floats, centred: bool
) -> tuple[Floats, Floats, Floats]:
    """Some columns of some rows, standardised and times those rows' errors; and the columns' centres and scales.

    The scores have a row for each column, and a last one for the intercept. A constant column has an infinite scale.
    """
    if rows.max() >= X.shape[0] or columns.max() >= X.shape[1] or min(rows.min(), columns.min()) < 0:
        raise IndexError("A row or column lies outside the matrix.")
    if X.dtype not in (np.float32, np.float64) or not X.flags.aligned:
        X, rows, columns = (
            X[rows][:, columns].astype(np.float64),
            np.arange(len(rows)),
            np.arange(len(columns)),
        )
    scores, centres, scales = np.empty((len(columns) + 1, len(rows))), *np.empty((2, len(columns)))
    scores[-1] = errors
    _equations.standardised_scores(X, rows, columns, scores[-1], centred, scores[:-1], centres, scales)
    return scores, centres, scales
