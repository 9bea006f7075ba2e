"""The rows being scored, a chunk of a table or a single row, behind one interface."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from riskbound._format.registry import stored_name
from riskbound._models.base import Members
from riskbound._stats.tolerances import CustomBand, Tolerance
from riskbound._tables.columns import column_of
from riskbound._tables.frames import count_rows, take_rows
from riskbound._tables.schema import Schema
from riskbound._tables.vectors import require_aligned
from riskbound._transforms.features import Features
from riskbound._types import Floats, Indices, Table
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

    def factorize(self, position: int) -> tuple[list[Any], Indices]:
        """A column's labels, and each row's place among them."""


class Chunk:
    __slots__ = ("span", "table")

    def __init__(self, table: Table, span: slice) -> None:
        self.table, self.span = table, span

    def predict(self, members: Members) -> Floats:
        if self.span.start == self.span.stop and not _is_stored(members):
            return np.empty((0, members.size))
        return require_finite(members.predict(self.table), _PREDICTION, self.span.start)

    def encode(self, features: Features) -> np.ndarray:
        return features.matrix(self.table)

    def factorize(self, position: int) -> tuple[list[Any], Indices]:
        labels, places = column_of(self.table, position).factorize()
        return [*labels, None], places


class OneRow:
    """Builds no table unless something asks for one."""

    __slots__ = ("labelled", "schema", "values")
    span = slice(0, 1)

    def __init__(self, row: Any, schema: Schema) -> None:
        self.values, self.labelled = schema.values_of(row)
        self.schema = schema

    @property
    def table(self) -> Table:
        return self.schema.table_of(self.values, self.labelled)

    def predict(self, members: Members) -> Floats:
        return require_finite(
            members.predict_row(
                self.values,
                self.schema
                if self.labelled or not self.schema.positional
                else Schema(None, self.schema.width),
            ),
            _PREDICTION,
        )

    def encode(self, features: Features) -> np.ndarray:
        return (
            features.matrix(self.table)
            if self.schema.width is None
            else features.row(self.values, self.schema.names)
        )

    def factorize(self, position: int) -> tuple[list[Any], Indices]:
        value = self.values[position]
        return [value if isinstance(value, Hashable) else object], np.zeros(1, np.intp)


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
    return members.predict(inputs) if len(inputs) or _is_stored(members) else np.empty((0, members.size))


def call_user(function: Callable[[Table], Any], rows: Rows, name: str) -> tuple[Any, int]:
    """What the user's function says of the rows, and how many there are. It is never asked about none."""
    if not (size := rows.span.stop - rows.span.start):
        return (), 0
    values = function(table := rows.table)
    require_aligned(X=table, **{f"{name}(X)": values})
    return values, size


def band_of(tolerance: Tolerance, rows: Rows, prediction: Floats) -> tuple[Floats, Floats]:
    if not isinstance(tolerance, CustomBand):
        return tolerance.band(prediction)
    return tolerance.band(prediction, rows.table) if len(prediction) else (prediction, prediction)


def _is_stored(members: Members) -> bool:
    """The user's own models refuse an empty table."""
    groups = getattr(members, "groups", None) or [getattr(members, "inner", None)]
    return bool(stored_name(type(members))) and all(
        _is_stored(group) for group in groups if group is not None
    )
