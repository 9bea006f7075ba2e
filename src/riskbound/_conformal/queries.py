"""The questions that a conformal estimator and its compiled model both answer about a table."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from riskbound._conformal.scorer import IntervalScorer, Placed
from riskbound._kernels.sequences import all_finite
from riskbound._stats.masses import warn_of_infinite
from riskbound._tables.frames import count_rows
from riskbound._tables.rows import chunks, stream_one
from riskbound._tables.vectors import require_aligned
from riskbound._types import Floats, Table
from riskbound._validation import as_floats, as_levels, is_single, refuse


def ask(
    scorer: IntervalScorer, X: Table, question: Callable[[Placed], Floats], for_residuals: bool = False
) -> Floats:
    return stream_one(
        X, scorer.chunk_rows, lambda rows: question(scorer.place(rows, for_residuals=for_residuals))
    )


def intervals(scorer: IntervalScorer, X: Table, confidence_level: float | Sequence[float]) -> Floats:
    levels = as_levels(confidence_level, "confidence_level")
    found = np.empty((count_rows(X), 2, len(levels)))
    # Written in place: a copy would cost as much as a linear model.
    for chunk in chunks(X, scorer.chunk_rows):
        scorer.interval(scorer.place(chunk), levels, found[chunk.span])
    if not all_finite(found):
        warn_of_infinite(scorer.explain_infinite(max(levels)), stacklevel=3)
    return found[:, :, 0] if is_single(confidence_level) else found


def quantiles(scorer: IntervalScorer, X: Table, q: float | Sequence[float]) -> Floats:
    levels = as_levels(q, "q")
    found = ask(
        scorer, X, lambda placed: scorer.residuals.quantiles(placed.centres, levels), for_residuals=True
    )
    return found[:, 0] if is_single(q) else found


def cdf(scorer: IntervalScorer, X: Table, y: ArrayLike) -> Floats:
    require_aligned(X=X, y=y)
    values, size = as_floats(y, "y"), count_rows(X)
    refuse(np.isnan(values), "y", "missing (NaN)", "Drop those rows.")
    grid = values if values.ndim == 2 else values.reshape(-1, 1)
    if values.ndim > 2 or len(grid) not in (1, size) or (values.ndim == 1 and len(grid) != size):
        raise ValueError(
            f"y has shape {values.shape}, and X has {size} rows. Give one number, one for each row, or a grid of "
            f"shape (1, points) or ({size}, points)."
        )
    grid = np.broadcast_to(grid, (size, grid.shape[1]))

    def question(placed: Placed) -> Floats:
        columns = np.ascontiguousarray(grid[placed.rows.span].T)
        return (
            np.array([scorer.residuals.cdf(placed.centres, column) for column in columns])
            .reshape(columns.shape)
            .T
        )

    found = ask(scorer, X, question, for_residuals=True)
    return found if values.ndim == 2 else found[:, 0]
