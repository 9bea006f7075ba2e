"""Finds out whether a table's order matters, in which case a random split would put neighbours on both sides."""

from typing import Literal, TypeAlias

import numpy as np

from riskbound._stats.dependence import neighbours_are_alike, stretches_of
from riskbound._tables.columns import time_direction
from riskbound._tables.frames import take_rows
from riskbound._tables.vectors import is_sorted
from riskbound._transforms.features import Features
from riskbound._types import Floats, Indices, Table

_MOST_COLUMNS, _ROWS_PER_COLUMN = 32, 20

Order: TypeAlias = Literal["alike", "rising", "falling"]
"""Of rows whose neighbours are alike. If their dates show it too, it is the direction of time."""


def find_order(X: Table, y: Floats, rows: Indices) -> Order | None:
    """Judged on some rows. A table that is merely sorted by its label has no order."""
    stretches, direction = stretches_of(rows), time_direction(X)
    labels, dated = y[stretches], direction is not None
    if not dated and is_sorted(y):
        return None
    if neighbours_are_alike(labels, dated) or neighbours_are_alike(_unexplained(X, labels, stretches), dated):
        return direction or "alike"
    return None


def _unexplained(X: Table, labels: Floats, stretches: Indices) -> Floats:
    """The errors of least squares. A strong feature with no memory would hide the memory of the rest."""
    sample = take_rows(X, stretches.ravel())
    matrix = Features.learn(sample).matrix(sample).astype(np.float64)
    np.copyto(matrix, 0.0, where=(missing := np.isnan(matrix)))
    matrix -= np.einsum("ij->j", matrix) / len(matrix)
    np.copyto(matrix, 0.0, where=missing)
    matrix /= np.maximum(np.sqrt(np.einsum("ij,ij->j", matrix, matrix)), 1e-300)
    errors = labels.ravel() - labels.mean()
    strongest = np.argsort(-np.abs(errors @ matrix))[: min(_MOST_COLUMNS, len(errors) // _ROWS_PER_COLUMN)]
    matrix = matrix[:, strongest]
    left = errors - matrix @ np.linalg.lstsq(matrix.T @ matrix, errors @ matrix, rcond=1e-10)[0]
    # What is left of an exact fit is rounding, which follows the features.
    return (left if left.std() > 1e-5 * errors.std() else 0 * left).reshape(labels.shape)
