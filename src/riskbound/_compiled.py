"""A calibrated model reduced to what scoring needs."""

import math
from dataclasses import field
from pathlib import Path
from typing import Any

import numpy as np

from riskbound._conformal.outputs import IntervalOutputs
from riskbound._conformal.queries import IntervalQueries
from riskbound._conformal.scorer import IntervalScorer
from riskbound._format import file
from riskbound._format.parts import Part
from riskbound._kernels.threads import use_threads
from riskbound._selective.gate import Gate
from riskbound._stats.masses import warn_of_infinite
from riskbound._tables.frames import frame_like
from riskbound._tables.one_row import OneRow
from riskbound._tables.rows import Chunk
from riskbound._tables.schema import Schema
from riskbound._types import Table


class CompiledModel(IntervalQueries, Part):
    """A calibrated estimator, reduced to what scoring needs.

    Get one from an estimator's ``compile``, or from `load`. It is immutable, thread-safe and picklable, and
    gives the same results as the estimator. It holds no calibration rows unless your own model does. A
    compiled gate has no intervals, quantiles or distribution function. See :doc:`/serving`.

    Attributes
    ----------
    columns : tuple of str
        The names of the result columns.
    n_jobs : int or None
        The cores for scoring, as set on the estimator. A model file does not store it.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = 3 * X[:, 0] + rng.normal(size=2000)
    >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
    >>> result = model.compile().predict_one([1.0, 0.0])
    >>> {name: round(value, 1) for name, value in result.items()}
    {'prediction': 3.0, 'lower': 1.4, 'upper': 4.7}
    """

    schema: Schema
    outputs: IntervalOutputs | Gate
    n_jobs: int | None = field(default=None, metadata={"stored": False})

    columns: tuple[str, ...] = field(init=False)

    _dtype: np.dtype[np.void] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        dtype = np.dtype(list(self.outputs.columns), align=True)
        self._derive(columns=dtype.names, _dtype=dtype)

    @property
    def scoring_path(self) -> str:
        """Whether the models run :term:`fused` or call their own ``predict`` ("native"), and why."""
        return (
            self.outputs.uncertainty if isinstance(self.outputs, Gate) else self.outputs.scorer
        ).members.path

    @property
    def scorer(self) -> IntervalScorer:
        if not isinstance(self.outputs, IntervalOutputs):
            raise ValueError(
                "This is a compiled gate, with no intervals. Compile a ConformalRegressor or InvCP."
            )
        return self.outputs.scorer

    def predict(self, X: Table) -> Table:
        """Compute every result column for a table.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows, with the columns that the model was fitted on.

        Returns
        -------
        data frame or structured ndarray of length n_rows
            The `columns`, in X's own kind of frame and with its index. Other input gives a structured array.

        Warns
        -----
        InfiniteIntervalWarning
            If an interval is infinite.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=2000)
        >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
        >>> model.compile().predict([[1.0, 0.0], [2.0, 0.0]])["upper"].round(1)
        array([4.7, 7.7])
        """
        rows, outputs = self.schema.match(X), self.outputs
        records = None if rows.labelled else np.empty(rows.size, self._dtype)
        with use_threads(self.n_jobs):
            fields = () if records is None else [records[name] for name in self.columns]
            results = dict(
                zip(self.columns, rows.stream(outputs.chunk_rows, outputs.score, fields), strict=True)
            )
        if "upper" in results and results["upper"].max(initial=0) == math.inf:
            self._warn_of_infinite_intervals()
        return frame_like(rows.table, results) if records is None else records

    def predict_one(self, row: Any) -> dict[str, Any]:
        """Compute every result column for one row, without building a table.

        Parameters
        ----------
        row : mapping or sequence
            The values by column name, or a flat sequence in training order.

        Returns
        -------
        dict
            A Python number or bool for each of `columns`.

        Raises
        ------
        ValueError
            If a column is missing, or a value cannot be read.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=2000)
        >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
        >>> round(model.compile().predict_one([1.0, 0.0])["prediction"], 1)
        3.0
        """
        one = OneRow.of(row, self.schema)
        if self.n_jobs is None:  # entering the block would add a tenth to the time
            results = self.outputs.score(one)
        else:
            with use_threads(self.n_jobs):
                results = self.outputs.score(one)
        named = dict(zip(self.columns, map(np.ndarray.item, results), strict=False))
        if named.get("upper") == math.inf:
            self._warn_of_infinite_intervals()
        return named

    def save(self, path: str | Path) -> None:
        """Write the model to one file, atomically and without pickle.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to write.

        Raises
        ------
        ValueError
            If the model holds something that a file cannot: a model that is not fused, pipeline steps, or a
            function of yours. The message names it. Use ``joblib.dump`` for such a model.

        Examples
        --------
        >>> import tempfile
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=2000)
        >>> model = rb.ConformalRegressor(LinearRegression(), random_state=0).fit(X, y)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.compile().save(f"{folder}/model.riskbound")
        ...     loaded = rb.CompiledModel.load(f"{folder}/model.riskbound")
        >>> np.array_equal(loaded.predict_interval(X), model.predict_interval(X))
        True
        """
        file.save(self, path)

    @classmethod
    def load(cls, path: str | Path) -> "CompiledModel":
        """Read a model that `save` wrote.

        Loading runs no code from the file, and does not need the library that trained the model.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to read.

        Returns
        -------
        CompiledModel
            The model.

        Raises
        ------
        ValueError
            If the file is damaged, holds something else, or needs a newer riskbound.
        """
        return file.load(path, cls, cls._score_no_rows)

    def _scorer_and_rows(self, X: Table) -> tuple[IntervalScorer, Chunk]:
        return self.scorer, self.schema.match(X)

    def _score_no_rows(self) -> None:
        """An empty table passes through every part, and fails wherever two of them disagree about the columns."""
        self.predict(np.empty((0, self.schema.width or 0)))

    def _warn_of_infinite_intervals(self) -> None:
        assert isinstance(self.outputs, IntervalOutputs)
        warn_of_infinite(self.scorer.explain_infinite(self.outputs.confidence_level), stacklevel=3)

    def __repr__(self) -> str:
        return f"CompiledModel(columns={self.columns}, scoring_path={self.scoring_path!r})"
