"""A calibrated model reduced to what scoring needs."""

import math
from collections.abc import Sequence
from dataclasses import field
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe
from numpy.typing import ArrayLike

from riskbound._conformal import queries
from riskbound._conformal.outputs import IntervalOutputs
from riskbound._conformal.scorer import IntervalScorer
from riskbound._format import file
from riskbound._format.parts import Part
from riskbound._kernels.threads import use_threads
from riskbound._selective.gate import Gate
from riskbound._stats.masses import warn_of_infinite
from riskbound._tables.frames import column_names, count_rows
from riskbound._tables.rows import OneRow, stream
from riskbound._tables.schema import Schema
from riskbound._types import Floats, Table


class CompiledModel(Part):
    """What `compile()` returns: immutable, thread-safe and picklable, and free of the calibration rows."""

    schema: Schema
    outputs: IntervalOutputs | Gate
    n_jobs: int | None = field(default=None, metadata={"stored": False})

    columns: tuple[str, ...] = field(init=False)
    """The names of the results."""

    def __post_init__(self) -> None:
        self._derive(columns=self.outputs.columns)

    @property
    def scoring_path(self) -> str:
        """Whether the models run "fused" or "native", and why."""
        return self.outputs.members.path

    @property
    def scorer(self) -> IntervalScorer:
        if not isinstance(self.outputs, IntervalOutputs):
            raise ValueError(
                "This is a compiled gate, with no intervals. Compile a ConformalRegressor or InvCP."
            )
        return self.outputs.scorer

    def predict(self, X: Table) -> Table:
        """The result columns in X's kind of frame, with its index, or else in a structured array."""
        X = self.schema.match(X)
        records = None
        if column_names(X) is None:
            types = [(name, bool if name == "accepted" else float) for name in self.columns]
            records = np.empty(count_rows(X), np.dtype(types, align=True))
        with use_threads(self.n_jobs):
            fields = None if records is None else [records[name] for name in self.columns]
            results = dict(
                zip(self.columns, stream(X, self.outputs.chunk_rows, self.outputs.score, fields), strict=True)
            )
        if "upper" in results and results["upper"].max(initial=0) == math.inf:
            self._warn_of_infinite_intervals()
        if records is not None:
            return records
        if is_pandas_dataframe(X):
            return get_pandas().DataFrame(results, index=X.index, copy=False)
        return nw.from_dict(results, backend=nw.get_native_namespace(X)).to_native()

    def predict_one(self, row: Any) -> dict[str, Any]:
        """The results for one row: a dict by column name, or a flat sequence in training order."""
        one = OneRow(row, self.schema)
        if self.n_jobs is None:  # entering the block would add a tenth to the time
            results = self.outputs.score(one)
        else:
            with use_threads(self.n_jobs):
                results = self.outputs.score(one)
        named = dict(zip(self.columns, map(np.ndarray.item, results), strict=False))
        if named.get("upper") == math.inf:
            self._warn_of_infinite_intervals()
        return named

    def predict_interval(self, X: Table, *, confidence_level: float | Sequence[float] = 0.9) -> Floats:
        """As `ConformalRegressor.predict_interval`."""
        with use_threads(self.n_jobs):
            return queries.intervals(self.scorer, self.schema.match(X), confidence_level)

    def predict_cdf(self, X: Table, y: ArrayLike) -> Floats:
        """As `ConformalRegressor.predict_cdf`."""
        with use_threads(self.n_jobs):
            return queries.cdf(self.scorer, self.schema.match(X), y)

    def predict_quantiles(self, X: Table, q: float | Sequence[float]) -> Floats:
        """As `ConformalRegressor.predict_quantiles`."""
        with use_threads(self.n_jobs):
            return queries.quantiles(self.scorer, self.schema.match(X), q)

    def save(self, path: str | Path) -> None:
        """Write one file, atomically, that `load` reads without the library that trained the model."""
        file.save(self, path)

    @classmethod
    def load(cls, path: str | Path) -> "CompiledModel":
        return file.load(path, cls, cls._score_no_rows)

    def _score_no_rows(self) -> None:
        """An empty table passes through every part, and fails wherever two of them disagree about the columns."""
        self.predict(np.empty((0, self.schema.width or 0)))

    def _warn_of_infinite_intervals(self) -> None:
        assert isinstance(self.outputs, IntervalOutputs)
        warn_of_infinite(self.scorer.explain_infinite(self.outputs.confidence_level), stacklevel=3)

    def __repr__(self) -> str:
        return f"CompiledModel(columns={self.columns}, scoring_path={self.scoring_path!r})"
