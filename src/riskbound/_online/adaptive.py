"""Intervals that follow a drifting stream: "Adaptive Conformal Inference Under Distribution Shift"."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from riskbound._compiled import CompiledModel
from riskbound._conformal.scorer import close_if_empty
from riskbound._stats.masses import conformal_rank
from riskbound._stats.scores import two_sided_scores
from riskbound._stats.tolerances import is_outside
from riskbound._tables.frames import count_rows
from riskbound._tables.rows import Rows, stream
from riskbound._types import Floats, Table
from riskbound._validation import as_finite, as_intervals, as_probability

_LARGEST_STEP = 0.25  # for a whole batch; beyond it the level would overshoot from one batch to the next


class AdaptiveIntervals:
    """Raises the working level after misses and lowers it after hits, over the latest scores.

    Nothing is retrained, and nothing is assumed of the stream. Over T labels that arrive before the next
    prediction, in batches of b ≤ 0.25 / step, coverage is at least
    `confidence_level − (1 + step × b) / (step × T)`. The price is an infinite interval after a run of misses.

    Parameters
    ----------
    model
        A calibrated `ConformalRegressor` or `InvCP`, or its compiled model. Its score is used, pooled over
        `by` and unweighted, since the stream itself now shows the shift.
    step
        How far each label moves the level.
    window
        How many of the latest scores set the width. The model's calibration scores fill it at first.
    """

    def __init__(
        self, model: Any, *, confidence_level: float = 0.9, step: float = 0.005, window: int = 1000
    ) -> None:
        if not isinstance(window, int | np.integer) or window < 1:
            raise ValueError(f"window is {window!r}. Give the number of recent labels to keep.")
        self.model: CompiledModel = model if isinstance(model, CompiledModel) else model.compile()
        self.confidence_level = as_probability(confidence_level, "confidence_level")
        self.step = as_probability(step, "step")
        self.window = window
        self.level = self.confidence_level
        self.n = self.misses = 0
        masses = self.model.scorer.scores.masses
        scores = np.concatenate([np.abs(part.scores) if part.signed else part.scores for part in masses])
        self._remember(scores[np.linspace(0, len(scores) - 1, min(window, len(scores))).astype(int)])

    @property
    def coverage(self) -> float:
        """The share of labels so far that their interval covered."""
        return 1 - self.misses / self.n if self.n else np.nan

    def predict_interval(self, X: Table) -> Floats:
        """(rows, 2), at the current working level."""
        return self._widen(*self._place(self.model.schema.match(X)))

    def update(self, X: Table, y: ArrayLike, *, issued: ArrayLike | None = None) -> Self:
        """Learn from labelled rows. If the labels come late, pass the intervals that were `issued` for them."""
        X = self.model.schema.match(X)
        y = as_finite(np.atleast_1d(y), "y", count_rows(X))
        lower, upper, scale = self._place(X)
        intervals = self._widen(lower, upper, scale) if issued is None else as_intervals(issued, len(y))
        misses = int(np.count_nonzero(is_outside(y, intervals[:, 0], intervals[:, 1])))
        step = min(self.step, _LARGEST_STEP / max(len(y), 1))
        self.level = max(0.0, self.level + step * (misses - len(y) * (1 - self.confidence_level)))
        self.n, self.misses = self.n + len(y), self.misses + misses
        self._remember(np.concatenate([self._scores, two_sided_scores(y, lower, upper, scale)]))
        return self

    def _remember(self, scores: Floats) -> None:
        self._scores = scores[-self.window :].copy()
        rank = conformal_rank(self.level, len(self._scores))
        self._margin = np.partition(self._scores, rank - 1)[rank - 1] if rank <= len(self._scores) else np.inf

    def _place(self, X: Table) -> Any:
        scorer = self.model.scorer

        def ends_and_scale(rows: Rows) -> tuple[Floats, Floats, Floats]:
            placed = scorer.place(rows)
            lower, upper, scale, _ = placed.centres
            scale = np.ones(len(lower)) if scale is None else scale
            if scorer.quantile_pair is None:
                return placed.prediction, placed.prediction, scale
            return lower.mean(axis=1), upper.mean(axis=1), scale

        return stream(X, scorer.chunk_rows, ends_and_scale)

    def _widen(self, lower: Floats, upper: Floats, scale: Floats) -> Floats:
        return close_if_empty(np.column_stack([lower - scale * self._margin, upper + scale * self._margin]))
