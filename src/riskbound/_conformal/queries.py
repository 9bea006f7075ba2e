"""The questions that a conformal estimator and its compiled model both answer about a table."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from riskbound._conformal.scorer import IntervalScorer, Placed
from riskbound._kernels.sequences import all_finite
from riskbound._kernels.threads import use_threads
from riskbound._stats.masses import Rule, warn_of_infinite
from riskbound._stats.tolerances import Tolerance
from riskbound._tables.rows import Chunk
from riskbound._tables.vectors import require_aligned
from riskbound._types import Floats, Table
from riskbound._validation import as_floats, as_levels, is_single, refuse


class IntervalQueries:
    """The methods that an estimator and its compiled model share."""

    n_jobs: int | None

    def _scorer_and_rows(self, X: Table) -> tuple[IntervalScorer, Chunk]:
        raise NotImplementedError

    def predict_interval(self, X: Table, *, confidence_level: float | Sequence[float] = 0.9) -> Floats:
        """Compute a prediction interval for each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows, with the columns that the model was fitted on.
        confidence_level : float or sequence of float, default 0.9
            The share of true values that the intervals are to cover.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, 2, n_levels)
            The lower and upper ends. A sequence of levels adds the last axis.

        Warns
        -----
        InfiniteIntervalWarning
            If the calibration rows cannot support the level for some row.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=2000)
        >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
        >>> model.predict_interval([[1.0, 0.0]]).round(1)
        array([[1.4, 4.7]])
        >>> model.predict_interval(X[:5], confidence_level=[0.5, 0.8, 0.9]).shape
        (5, 2, 3)
        """
        (scorer, rows), levels = self._scorer_and_rows(X), as_levels(confidence_level, "confidence_level")
        found = np.empty((rows.size, 2, len(levels)))
        with use_threads(self.n_jobs):
            # Written in place: a copy would cost as much as a linear model.
            for chunk in rows.split(scorer.chunk_rows):
                scorer.interval(scorer.place(chunk), levels, found[chunk.span])
        if not all_finite(found):
            warn_of_infinite(scorer.explain_infinite(max(levels)), stacklevel=2)
        return found[:, :, 0] if is_single(confidence_level) else found

    def predict_quantiles(self, X: Table, q: float | Sequence[float]) -> Floats:
        """Estimate quantiles of each row's true value.

        The signed calibration errors are spread around the row's prediction. With the normalized or quantile
        score they are first stretched to the row's own scale.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows, with the columns that the model was fitted on.
        q : float or sequence of float
            The levels, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_levels)
            The quantiles, each rounded away from the median. One that the calibration rows cannot support is
            infinite.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=2000)
        >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
        >>> model.predict_quantiles([[1.0, 0.0]], [0.1, 0.5, 0.9]).round(1)
        array([[1.8, 3. , 4.4]])
        """
        (scorer, rows), levels = self._scorer_and_rows(X), as_levels(q, "q")
        with use_threads(self.n_jobs):
            found = _ask(
                scorer, rows, lambda placed: scorer.residuals.quantiles(placed.centres, levels), True
            )
        return found[:, 0] if is_single(q) else found

    def predict_cdf(self, X: Table, y: ArrayLike) -> Floats:
        """Estimate the probability that each row's true value is at most `y`.

        This is the distribution function that `predict_quantiles` inverts. It carries no guarantee for a
        single row.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows, with the columns that the model was fitted on.
        y : float or array_like
            One value for all rows, one for each row, or a grid of shape (1, n_points) or (n_rows, n_points).

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_points)
            The probabilities. They are NaN for a segment without calibration rows.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=2000)
        >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
        >>> model.predict_cdf([[1.0, 0.0]], [[2.0, 3.0, 4.0]]).round(1)
        array([[0.1, 0.5, 0.8]])
        """
        require_aligned(X=X, y=y)
        (scorer, rows), values = self._scorer_and_rows(X), as_floats(y, "y")
        refuse(np.isnan(values), "y", "missing (NaN)", "Drop those rows.")
        grid, size = values if values.ndim == 2 else values.reshape(-1, 1), rows.size
        if values.ndim > 2 or len(grid) not in (1, size) or (values.ndim == 1 and len(grid) != size):
            raise ValueError(
                f"y has shape {values.shape}, and X has {size} rows. Give one number, one for each row, or a grid of "
                f"shape (1, points) or ({size}, points)."
            )
        grid = np.broadcast_to(grid, (size, grid.shape[1]))

        def question(placed: Placed) -> Floats:
            columns = np.ascontiguousarray(grid[placed.rows.span].T)
            return np.reshape(
                [scorer.residuals.cdf(placed.centres, each) for each in columns], columns.shape
            ).T

        with use_threads(self.n_jobs):
            found = _ask(scorer, rows, question, for_residuals=True)
        return found if values.ndim == 2 else found[:, 0]


def _ask(
    scorer: IntervalScorer, rows: Chunk, question: Callable[[Placed], Floats], for_residuals: bool = False
) -> Floats:
    return rows.stream_one(
        scorer.chunk_rows, lambda chunk: question(scorer.place(chunk, for_residuals=for_residuals))
    )


def miscoverage(scorer: IntervalScorer, rows: Chunk, tolerance: Tolerance, rule: Rule = "exact") -> Floats:
    return _ask(
        scorer, rows, lambda placed: scorer.scores.miscoverage(placed.centres, *placed.band(tolerance), rule)
    )


def risk(scorer: IntervalScorer, rows: Chunk, tolerance: Tolerance) -> Floats:
    if scorer.scale is None:
        raise ValueError(
            "predict_risk needs each row's own error scale, or it would call risky rows safe. "
            'Fit with conformity_score="normalized".'
        )
    return _ask(
        scorer, rows, lambda placed: scorer.residuals.outside(placed.centres, *placed.band(tolerance))
    )
