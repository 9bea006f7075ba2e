"""The rows being scored, and how a long table is scored a chunk at a time."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from riskbound._tables.columns import (
    Column,
    Kind,
    column_of,
    columns_of,
    content_of,
    dtypes_of,
    kind_of,
    plain_numbers,
)
from riskbound._tables.frames import as_grid, as_table, column_names, count_rows, take_columns, take_rows
from riskbound._tables.sparse import is_sparse
from riskbound._tables.vectors import require_aligned
from riskbound._types import Indices, Table

MOST_ROWS = 1 << 16
_FLOAT = np.dtype(float)

Result = TypeVar("Result")


class Rows:
    """A chunk of a table or a single row. What is read from them is kept, so that all models share one conversion."""

    __slots__ = ("_read", "labelled", "size", "span")
    _read: dict[Hashable, Any]
    labelled: bool
    """Whether categories come as labels, as in a frame, where an array may hold their codes."""
    size: int
    span: slice
    """Their place in the whole table."""

    @property
    def table(self) -> Table:
        """The rows as the user's own models and functions expect them."""
        raise NotImplementedError

    def select(self, positions: tuple[int, ...], schema: Any = None) -> "Rows":
        """Some of the columns. A single row needs their `schema` to make a table of itself."""
        raise NotImplementedError

    def factorize(self, position: int) -> tuple[list[Any], Indices]:
        """A column's labels, and each row's place among them."""
        raise NotImplementedError

    def holds_integers(self) -> bool:
        """Whether the rows are an array of them."""
        raise NotImplementedError

    def once(self, key: Hashable, read: Callable[[Self], Result]) -> Result:
        if key not in self._read:
            self._read[key] = read(self)
        return self._read[key]

    def ask(self, function: Callable[[Table], Any], name: str) -> Any:
        """What the user's function says of the rows. It is never asked about none."""
        values = function(self.table) if self.size else ()
        require_aligned(X=self.table, **{f"{name}(X)": values})
        return values


class Chunk(Rows):
    __slots__ = ("_table", "names")

    def __init__(self, X: Table, start: int = 0) -> None:
        if (
            type(X) is np.ndarray and X.ndim == 2 and X.dtype is _FLOAT and X.flags.aligned
        ):  # as helper models get
            self._table, self._read, self.size, self.names = X, {"grid": X, "numbers": X}, len(X), None
        else:
            self._table, self._read = as_table(X), {}
            self.size, self.names = count_rows(self._table), column_names(self._table)
        self.span, self.labelled = slice(start, start + self.size), self.names is not None

    @property
    def table(self) -> Table:
        return self._table

    def dtypes(self) -> list[Any]:
        return self.once("dtypes", lambda rows: dtypes_of(rows.grid()))

    def grid(self) -> Table:
        """A frame or a 2-D array."""
        return self.once("grid", _dense_grid)

    def numbers(self) -> np.ndarray | None:
        """All columns as a float32 or float64 array, if they all hold numbers. It may share the table's memory."""
        return self.once("numbers", lambda rows: plain_numbers(rows.grid(), rows.dtypes))

    def columns(self) -> list[Column]:
        return self.once("columns", lambda rows: columns_of(rows.grid()))

    def contents(self) -> tuple[Kind | None, ...]:
        """The `content_of` each column."""
        if (numbers := self.numbers()) is None:
            return tuple(map(content_of, self.columns()))
        return tuple(None if empty else "number" for empty in np.isnan(numbers).all(axis=0).tolist())

    def select(self, positions: tuple[int, ...], schema: Any = None) -> "Chunk":
        def selected(rows: Chunk) -> Chunk:
            chunk = Chunk(take_columns(rows.table, positions), rows.span.start)
            if rows.labelled and {kind_of(dtype) for dtype in rows.dtypes()} != {"number"}:
                chunk._read["columns"] = [rows.columns()[position] for position in positions]
            return chunk

        return self.once(positions, selected)

    def factorize(self, position: int) -> tuple[list[Any], Indices]:
        column = self.columns()[position] if "columns" in self._read else column_of(self._table, position)
        labels, places = column.factorize()
        return [*labels, None], places

    def holds_integers(self) -> bool:
        return not self.labelled and getattr(self._table, "dtype", np.dtype(float)).kind in "iu"

    def split(self, size: int) -> Iterator["Chunk"]:
        """At least one chunk, so that an empty table gives results of the right shape."""
        if self.size <= size:
            return iter([self])
        return (Chunk(take_rows(self._table, slice(at, at + size)), at) for at in range(0, self.size, size))

    def stream(
        self, size: int, score: Callable[[Rows], Sequence[np.ndarray]], out: Sequence[np.ndarray] = ()
    ) -> Sequence[np.ndarray]:
        """Score `size` rows at a time, into `out` if given. Memory is that of the result and one chunk."""
        if self.size <= size and not out:
            return score(self)
        for chunk in self.split(size):
            results = score(chunk)
            out = out or [np.empty((self.size, *result.shape[1:]), result.dtype) for result in results]
            for column, result in zip(out, results, strict=True):
                column[chunk.span] = result
        return out

    def stream_one(self, size: int, score: Callable[[Rows], np.ndarray]) -> np.ndarray:
        return self.stream(size, lambda rows: (score(rows),))[0]


def _dense_grid(rows: Chunk) -> Table:
    return rows.table.toarray() if is_sparse(rows.table) else as_grid(rows.table)
