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
    """What `compile()` returns: immutable, thread-safe and picklable, and free of the calibration rows."""

    schema: Schema
    outputs: IntervalOutputs | Gate
    n_jobs: int | None = field(default=None, metadata={"stored": False})

    columns: tuple[str, ...] = field(init=False)
    """The names of the results."""

    _dtype: np.dtype[np.void] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        dtype = np.dtype(list(self.outputs.columns), align=True)
        self._derive(columns=dtype.names, _dtype=dtype)

    @property
    def scoring_path(self) -> str:
        """Whether the models run "fused" or "native", and why."""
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
        """The result columns in X's kind of frame, with its index, or else in a structured array."""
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
        """The results for one row: a dict by column name, or a flat sequence in training order."""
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
        """Write one file, atomically, that `load` reads without the library that trained the model."""
        file.save(self, path)

    @classmethod
    def load(cls, path: str | Path) -> "CompiledModel":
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
