"""The rows being scored, a chunk of a table or a single row, behind one interface."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from riskbound._models.base import Members
from riskbound._stats.tolerances import CustomBand, Tolerance
from riskbound._tables.columns import columns_of, is_absent
from riskbound._tables.frames import count_rows, take_columns, take_rows
from riskbound._tables.labels import Segments, split_rows
from riskbound._tables.schema import Schema
from riskbound._transforms.features import Features
from riskbound._types import Floats, Table
from riskbound._validation import require_finite

MOST_ROWS = 1 << 16
_FEWEST_ROWS = 16
_PREDICTION = "The model's prediction"


class Rows(Protocol):
    @property
    def table(self) -> Table:
        """The rows as the user's own functions expect them."""

    @property
    def span(self) -> slice:
        """Their place in the whole table."""

    def predict(self, members: Members) -> Floats:
        """Finite (rows, members) predictions."""

    def encode(self, features: Features) -> np.ndarray: ...

    def split_by(self, position: int) -> Segments: ...


class Chunk:
    __slots__ = ("span", "table")

    def __init__(self, table: Table, span: slice) -> None:
        self.table, self.span = table, span

    def predict(self, members: Members) -> Floats:
        if self.span.start == self.span.stop:
            return np.empty((0, members.size))
        return require_finite(members.predict(self.table), _PREDICTION, self.span.start)

    def encode(self, features: Features) -> np.ndarray:
        return features.matrix(self.table)

    def split_by(self, position: int) -> Segments:
        column = take_columns(self.table, [position])
        labels, places = columns_of(column.toarray() if sparse.issparse(column) else column)[0].factorize()
        labels = [*labels, None]
        return {labels[place]: rows for place, rows in split_rows(places, len(places)).items()}


class OneRow:
    """Builds no table unless something asks for one."""

    __slots__ = ("schema", "values")
    span = slice(0, 1)

    def __init__(self, values: Sequence[Any], schema: Schema) -> None:
        self.values, self.schema = values, schema

    @property
    def table(self) -> Table:
        return self.schema.table_of(self.values)

    def predict(self, members: Members) -> Floats:
        return require_finite(members.predict_row(self.values, self.schema), _PREDICTION)

    def encode(self, features: Features) -> np.ndarray:
        return features.matrix(self.table) if self.schema.width is None else features.row(self.values)

    def split_by(self, position: int) -> Segments:
        value = self.values[position]
        return {value if isinstance(value, str) or not is_absent(value) else None: np.zeros(1, np.intp)}


def rows_per_chunk(members: Members, width: int | None = None) -> int:
    """How many rows to score at once, where each takes `width` numbers, by default one for each member."""
    return max(_FEWEST_ROWS, min(MOST_ROWS, members.chunk_cells // max(members.size, width or 0)))


def whole(X: Table) -> Chunk:
    return Chunk(X, slice(0, count_rows(X)))


def chunks(X: Table, size: int) -> Iterator[Chunk]:
    """At least one chunk, so that an empty table gives results of the right shape."""
    total = count_rows(X)
    if total <= size:
        yield whole(X)
        return
    for start in range(0, total, size):
        span = slice(start, min(start + size, total))
        yield Chunk(take_rows(X, span), span)


def stream(
    X: Table,
    size: int,
    score: Callable[[Rows], Sequence[np.ndarray]],
    out: Sequence[np.ndarray] | None = None,
) -> Sequence[np.ndarray]:
    """Score X a chunk at a time, into `out` if given. Memory is that of the result and one chunk."""
    total = count_rows(X)
    for chunk in chunks(X, size):
        results = score(chunk)
        if out is None:
            if total <= size:
                return results
            out = [np.empty((total, *result.shape[1:]), result.dtype) for result in results]
        for column, result in zip(out, results, strict=True):
            column[chunk.span] = result
    assert out is not None
    return out


def stream_one(X: Table, size: int, score: Callable[[Rows], np.ndarray]) -> np.ndarray:
    return stream(X, size, lambda rows: (score(rows),))[0]


def predict_helper(members: Members, inputs: np.ndarray) -> Floats:
    """Predictions of our own helper models, whose inputs are already a matrix."""
    return members.predict(inputs) if len(inputs) else np.empty((0, members.size))


def call_user(function: Callable[[Table], Any], rows: Rows) -> tuple[Any, int]:
    """What the user's function says of the rows, and how many there are. It is never asked about none."""
    size = rows.span.stop - rows.span.start
    return function(rows.table) if size else (), size


def band_of(tolerance: Tolerance, rows: Rows, prediction: Floats) -> tuple[Floats, Floats]:
    if not isinstance(tolerance, CustomBand):
        return tolerance.band(prediction)
    return tolerance.band(prediction, rows.table) if len(prediction) else (prediction, prediction)
