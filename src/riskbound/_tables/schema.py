"""The columns that a model was given, and how later tables and rows are matched to them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import Any

import numpy as np
from narwhals.dependencies import (
    is_pandas_dataframe,
)

from riskbound._format.parts import Part, require
from riskbound._tables.columns import (
    Kind,
    column_of,
    content_of,
    dtypes_of,
    kind_of_labels,
    kinds_of,
    not_a_number,
)
from riskbound._tables.frames import Name, count_columns, rows_to_keep, take_columns, take_rows, with_numbers
from riskbound._tables.labels import read_number
from riskbound._tables.rows import Chunk
from riskbound._types import Table

_INSPECTED_ROWS = 256
_CONTENTS = {"number": "numbers", "time": "dates or durations", "text": "text"}


class Schema(Part):
    """The columns that a model was given, so that later tables and single rows can be matched to them."""

    names: tuple[Name, ...] | None
    width: int | None
    blank: Table = field(default=None, metadata={"stored": False})
    """The training frame without its rows: only models that run their own `predict` need its types."""
    contents: tuple[Kind | None, ...] = field(default=(), metadata={"stored": False})
    """What each training column held, where that is plain."""
    positional: bool = False
    """Whether the model was given an array and the names are its own. A flat row is then a row of such an array."""

    _dtypes: list[Any] | None = field(init=False, repr=False)
    """Those of the training frame, if a frame that has the same ones is sure to hold the same kinds of value."""

    def __post_init__(self) -> None:
        require(self.names is None or len(self.names) == self.width, "its names do not match its width")
        telling = self.blank is not None and "object" not in kinds_of(self.blank)
        self._derive(_dtypes=dtypes_of(self.blank) if telling else None)

    @classmethod
    def of(cls, X: Table, own_names: Sequence[Name] | None = None) -> "Schema":
        """`own_names` are those that a fitted model knows its columns by. They name the columns of an array."""
        width, head = count_columns(X), Chunk(take_rows(X, slice(_INSPECTED_ROWS)))
        if head.names is not None:
            return cls(head.names, width, rows_to_keep(X, np.arange(0)), head.contents())
        if own_names is not None and len(own_names) == width:
            return cls(tuple(own_names), width, positional=True)
        return cls(None, width, None, head.contents() if isinstance(X, np.ndarray) and X.ndim == 2 else ())

    def match(self, X: Table, owner: str = "the model") -> Chunk:
        """X with the training columns in the training order. Other columns of a frame are left out."""
        if self.names and isinstance(X, list | tuple) and X and fields_of(X[0]) not in (None, self.names):
            raise ValueError(
                "X is a list of rows with other fields than the model's columns. Give a data frame."
            )
        rows = Chunk(X)
        if self.names is not None and rows.names is not None:
            if rows.names != self.names:
                self.require_columns(rows.names)
                places = {name: at for at, name in enumerate(rows.names)}
                rows = Chunk(take_columns(rows.table, [places[name] for name in self.names]))
        elif self.width is not None:
            if (width := count_columns(rows.table)) is None:
                raise ValueError(
                    "X has one dimension. Reshape your data to one row per case: (rows, features). Of a list of "
                    "records, make a data frame."
                )
            self.require_width(width, owner)
        holds_objects = isinstance(rows.table, np.ndarray) and rows.table.dtype.kind in "OUT"
        if not self.contents or not (rows.labelled or holds_objects):
            return rows
        return (
            rows
            if type(rows.table) is type(self.blank) and rows.dtypes() == self._dtypes
            else self._conformed(rows)
        )

    def _conformed(self, rows: Chunk) -> Chunk:
        """Reads numbers that came as text, and refuses other changes: an encoder would take them for new labels."""
        X, numbers = rows.table, {}
        for position, (was, dtype) in enumerate(zip(self.contents, rows.dtypes(), strict=True)):
            if was is None or was == kind_of_labels(dtype):
                continue
            if content_of(column_of(take_rows(X, slice(64)), position)) == was:
                continue
            now = content_of(column := column_of(X, position))
            if (was, now) == ("number", "text"):
                labels, places = column.factorize()
                read = [np.nan if label is None else self.number(label, position) for label in labels]
                as_objects = is_pandas_dataframe(self.blank) and kinds_of(self.blank)[position] == "object"
                numbers[position] = np.array(
                    read + [np.nan] * int(places.min() < 0), object if as_objects else None
                )[places]
            elif now not in (None, was) and rows.labelled:
                raise ValueError(
                    f"The type of column {(rows.names or ())[position]!r} has changed: it held {_CONTENTS[was]} in "
                    f"training, and now holds {_CONTENTS[now]}. Convert it to its training type."
                )
        return Chunk(with_numbers(X, numbers)) if numbers else rows

    def number(self, value: str | int, position: int) -> float:
        try:
            number = read_number(value) if isinstance(value, str) else value
            return number if abs(number) < 2**63 else float(number)
        except (OverflowError, ValueError) as error:
            raise not_a_number(
                position if self.names is None else self.names[position], value, error
            ) from error

    def require_columns(self, present: Iterable[Name]) -> None:
        counts = Counter(iter(present))
        if missing := [name for name in self.names or () if name not in counts]:
            raise ValueError(f"X lacks the columns {missing}, which the model was trained on. Add them.")
        if repeated := [name for name in self.names or () if counts[name] > 1]:
            raise ValueError(
                f"X has several columns named {repeated[0]!r}. Keep the one that the model should read."
            )

    def require_width(self, width: int, owner: str = "the model") -> None:
        if width != self.width:
            raise ValueError(
                f"X has {width} features, but {owner} is expecting {self.width} features as input."
            )


def fields_of(row: Any) -> tuple[Name, ...] | None:
    """The names in a mapping, a pandas or database row, a named tuple or a NumPy record."""
    if hasattr(row, "keys"):
        return tuple(row.keys())
    return getattr(row, "_fields", None) or getattr(getattr(row, "dtype", None), "names", None)
