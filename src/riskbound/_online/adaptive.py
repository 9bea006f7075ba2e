"""Intervals that follow a drifting stream: "Adaptive Conformal Inference Under Distribution Shift"."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from riskbound._compiled import CompiledModel
from riskbound._conformal.mondrian import labels_of, segments_of
from riskbound._conformal.scorer import close_if_empty
from riskbound._kernels.bands import widen
from riskbound._online.lock import Lock
from riskbound._stats.masses import conformal_quantile
from riskbound._stats.scores import two_sided_scores
from riskbound._stats.tolerances import is_outside
from riskbound._tables.frames import evenly_spaced
from riskbound._tables.labels import LabelIndex
from riskbound._tables.rows import Rows
from riskbound._tables.vectors import require_aligned
from riskbound._types import Floats, Table
from riskbound._validation import as_finite, as_intervals, as_probability, as_rows, require_count

_LARGEST_STEP = 0.25  # for a whole batch; beyond it the level would overshoot from one batch to the next


class AdaptiveIntervals:
    """Prediction intervals that follow a drifting stream, by adaptive conformal inference.

    The working level rises after a miss and falls after a hit [1]_, and the width is that quantile of the
    latest conformity scores. Nothing is retrained, and nothing is assumed of the stream.

    Parameters
    ----------
    model : ConformalRegressor, InvCP or CompiledModel
        A calibrated model. Its score is used without weights, since the stream itself now shows the shift.
        With ``by``, each segment has its own level and scores.
    confidence_level : float, default 0.9
        The share of true values to cover in the long run.
    step : float, default 0.005
        How far each label moves the working level. A larger step reacts sooner, and gives less steady widths.
    window : int, default 1000
        How many of the latest scores set the width. The model's calibration scores fill it at first.

    Attributes
    ----------
    n : int
        The number of labels seen.
    misses : int
        How many of them lay outside their interval.

    Notes
    -----
    Over T labels that each arrive before the next prediction, in batches of b ≤ 0.25 / step, coverage is at
    least ``confidence_level - (1 + step * b) / (step * T)``. The price is an infinite interval after a run of
    misses.

    References
    ----------
    .. [1] I. Gibbs and E. J. Candès, "Adaptive conformal inference under distribution shift", NeurIPS, 2021.

    Examples
    --------
    The noise doubles after deployment. Fixed intervals lose their coverage, and adaptive ones keep it.

    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = 3 * X[:, 0] + rng.normal(size=2000)
    >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
    >>> X_new = rng.normal(size=(2000, 2))
    >>> y_new = 3 * X_new[:, 0] + 2 * rng.normal(size=2000)
    >>> adaptive = rb.AdaptiveIntervals(model, confidence_level=0.9)
    >>> for day in np.split(np.arange(2000), 100):
    ...     adaptive = adaptive.update(X_new[day], y_new[day])
    >>> fixed = rb.metrics.interval_coverage(y_new, model.predict_interval(X_new))
    >>> print(f"fixed {fixed:.0%}, adaptive {adaptive.coverage:.0%}")
    fixed 58%, adaptive 90%
    """

    def __init__(
        self, model: Any, *, confidence_level: float = 0.9, step: float = 0.005, window: int = 1000
    ) -> None:
        require_count(window, "window")
        self.model: CompiledModel = model if isinstance(model, CompiledModel) else model.compile()
        self.confidence_level = as_probability(confidence_level, "confidence_level")
        self.step = as_probability(step, "step")
        self.window = window
        self.n = self.misses = 0
        self._lock = Lock()
        calibration = self.model.scorer.scores
        self._index = LabelIndex(calibration.labels)
        scores = [np.abs(part.scores) if part.signed else part.scores for part in calibration.masses]
        self._segments = [
            _Segment.of(self.confidence_level, each[evenly_spaced(len(each), window)]) for each in scores
        ]

    @property
    def level(self) -> float:
        """The level at which intervals are now computed. With segments, it is their mean."""
        return float(np.mean([segment.level for segment in self._segments]))

    @property
    def coverage(self) -> float:
        """The share of labels so far that their interval covered, or NaN before the first."""
        with self._lock:
            return 1 - self.misses / self.n if self.n else np.nan

    def predict_interval(self, X: Table) -> Floats:
        """Compute an interval for each row, at the current working level.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows, with the columns that the model was fitted on.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper ends, which may be infinite.
        """
        chunk = self.model.schema.match(X)
        scorer, margin = self.model.scorer, self._segments[0].margin
        if scorer.by is None:
            return chunk.stream_one(scorer.chunk_rows, lambda rows: self._widen(*self._place(rows), margin))
        labels, places = labels_of(chunk, scorer.by)
        margins = np.array(
            [np.inf if at < 0 else self._segments[at].margin for at in self._index.find_all(labels)]
        )

        def of_segments(rows: Rows) -> Floats:
            (lower, upper, scale), own = self._place(rows), margins[places[rows.span]]
            return self._widen(lower, upper, own if scale is None else scale * own, 1.0)

        return chunk.stream_one(scorer.chunk_rows, of_segments)

    def update(self, X: Table, y: ArrayLike, *, issued: ArrayLike | None = None) -> Self:
        """Move the working level and the window of scores with newly labelled rows.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows, with the columns that the model was fitted on.
        y : array_like of shape (n_rows,)
            The true values.
        issued : array_like of shape (n_rows, 2), optional
            The intervals that these rows were given. Pass them if other updates have come in between. By
            default, the rows are judged by the current intervals.

        Returns
        -------
        AdaptiveIntervals
            This object.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=2000)
        >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
        >>> adaptive = rb.AdaptiveIntervals(model)
        >>> issued = adaptive.predict_interval([[1.0, 0.0]])
        >>> round(adaptive.update([[1.0, 0.0]], [50.0], issued=issued).level, 4)  # a miss raises the level
        0.9045
        """
        require_aligned(X=X, y=y, issued=issued)
        chunk, by = self.model.schema.match(X), self.model.scorer.by
        y = as_finite(as_rows(y), "y", chunk.size)

        def with_scale(rows: Rows) -> tuple[Floats, Floats, Floats]:
            lower, upper, scale = self._place(rows)
            return lower, upper, np.ones(len(lower)) if scale is None else scale

        lower, upper, scale = chunk.stream(self.model.scorer.chunk_rows, with_scale)
        given = None if issued is None else as_intervals(issued, len(y))
        if given is not None and given.ndim != 2:
            raise ValueError(f"issued has shape {given.shape}. Give the intervals of one level: (rows, 2).")
        scores = two_sided_scores(y, lower, upper, scale)
        segments = {None: np.arange(len(y))} if by is None else segments_of(chunk, by)
        with self._lock:
            for label, rows in segments.items():
                segment = self._segments[place := self._place_of(label)]
                ends = (
                    self._widen(lower[rows], upper[rows], scale[rows], segment.margin)
                    if given is None
                    else given[rows]
                )
                misses = int(np.count_nonzero(is_outside(y[rows], *ends.T)))
                step = min(self.step, _LARGEST_STEP / max(len(rows), 1))
                level = max(0.0, segment.level + step * (misses - len(rows) * (1 - self.confidence_level)))
                self._segments[place] = _Segment.of(
                    level, np.append(segment.scores, scores[rows])[-self.window :]
                )
                self.n, self.misses = self.n + len(rows), self.misses + misses
        return self

    def __repr__(self) -> str:
        return f"AdaptiveIntervals(n={self.n}, coverage={self.coverage:.3f}, level={self.level:.3f})"

    def _place_of(self, label: Any) -> int:
        """A new segment starts with no scores, so its intervals are infinite until it has enough labels."""
        if (place := self._index.find(label)) >= 0:
            return place
        self._segments.append(_Segment.of(self.confidence_level, np.empty(0)))
        return self._index.add(label)

    def _place(self, rows: Rows) -> tuple[Floats, Floats, Floats | None]:
        """The centres that the margin widens, and its scale."""
        placed = self.model.scorer.place(rows)
        lower, upper, scale, *_ = placed.centres
        if self.model.scorer.quantile_pair is None:
            prediction = np.ascontiguousarray(placed.prediction)
            return prediction, prediction, scale
        return lower.mean(axis=1), upper.mean(axis=1), scale

    def _widen(self, lower: Floats, upper: Floats, scale: Floats | None, margin: float) -> Floats:
        intervals = widen(lower, upper, scale, margin)[0]
        return intervals if self.model.scorer.quantile_pair is None else close_if_empty(intervals)


class _Segment(NamedTuple):
    level: float
    scores: Floats
    """The latest ones."""
    margin: float

    @classmethod
    def of(cls, level: float, scores: Floats) -> "_Segment":
        return cls(level, own := scores.copy(), conformal_quantile(own, level))
