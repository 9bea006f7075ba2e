"""The columns that a model was given, and how later tables and rows are matched to them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from operator import itemgetter
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import (
    get_pandas,
    is_pandas_dataframe,
)

from riskbound._format.parts import Part
from riskbound._tables.columns import Kind, column_of, columns_of, content_of, kinds_of, not_a_number
from riskbound._tables.frames import Name, as_table, column_names, select_columns, take_rows, with_numbers
from riskbound._tables.labels import LabelIndex, read_number
from riskbound._tables.vectors import is_absent
from riskbound._types import Table

_INSPECTED_ROWS = 1000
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

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != self.width:
            raise ValueError(f"A schema of {self.width} columns has {len(self.names)} names.")

    @classmethod
    def of(cls, X: Table, own_names: Sequence[Name] | None = None) -> "Schema":
        """`own_names` are those that a fitted model knows its columns by. They name the columns of an array."""
        if (names := column_names(X)) is not None:
            contents = tuple(map(content_of, columns_of(take_rows(X, slice(_INSPECTED_ROWS)))))
            return cls(names, len(names), take_rows(X, np.arange(0)), contents)
        width = X.shape[1] if len(getattr(X, "shape", ())) > 1 else None
        numeric = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
        names = tuple(own_names) if own_names is not None and len(own_names) == width else None
        return cls(
            names, width, None, ("number",) * X.shape[1] if numeric and not names else (), names is not None
        )

    def match(self, X: Table, owner: str = "the model") -> Table:
        """X with the training columns in the training order. Other columns of a frame are left out."""
        if (
            self.names is not None
            and isinstance(X, list | tuple)
            and X
            and _fields_of(X[0]) not in (None, self.names)
        ):
            raise ValueError(
                "X is a list of rows with other fields than the model's columns. Give a data frame."
            )
        X = as_table(X)
        names = column_names(X)
        if self.names is not None and names is not None:
            if names != self.names:
                self._require(names)
                X = select_columns(X, self.names)
        elif self.width is not None:
            if len(getattr(X, "shape", ())) < 2:
                raise ValueError(
                    "X has one dimension. Reshape your data to one row per case: (rows, features)."
                )
            self._require_width(X.shape[1], owner)
        holds_objects = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUT"
        return self._conformed(X) if self.contents and (names is not None or holds_objects) else X

    def values_of(self, row: Any) -> tuple[Sequence[Any], bool]:
        """One row's values in training order, and whether they are labels, as in a frame, or an array's cells."""
        fields = row if type(row) is dict else _fields_of(row)
        if fields is not None and self.names is not None:
            if type(row) is not dict:
                self._require(fields)
                row = dict(zip(fields, row, strict=True)) if isinstance(row, tuple) else row
            try:
                return itemgetter(*self.names)(row) if len(self.names) > 1 else (row[self.names[0]],), True
            except KeyError:
                self._require(row)
                raise
        if isinstance(row, dict | Mapping):
            raise ValueError("The model was given no column names. Pass the row as a flat array.")
        if getattr(row, "ndim", 1) != 1 and fields is None:
            raise ValueError(f"row has shape {row.shape}. Pass one flat row, or call predict for a table.")
        if self.width is not None:
            if isinstance(row, str | bytes) or not (hasattr(row, "__getitem__") and hasattr(row, "__len__")):
                raise ValueError(
                    f"row is a {type(row).__name__}. Pass a dict by column name, or a flat sequence."
                )
            self._require_width(len(row), "the model")
        return row if fields is None else list(row), self.names is not None and not self.positional

    def table_of(self, values: Sequence[Any], labelled: bool = True) -> Table:
        """A table of one row, of the kind that the model was trained on."""
        if "number" in self.contents:
            values = [
                self._number(value, at) if content == "number" and isinstance(value, str | int) else value
                for at, (value, content) in enumerate(zip(values, self.contents, strict=True))
            ]
        if self.names is None or not labelled or (self.blank is None and get_pandas() is None):
            return as_table([values])
        if self.blank is None:
            return get_pandas().DataFrame([list(values)], columns=self.names)
        if is_pandas_dataframe(self.blank):
            columns = map(_pandas_column, self.blank.dtypes, values)
            return get_pandas().DataFrame(dict(zip(self.names, columns, strict=True)), copy=False)
        blank = nw.from_native(self.blank, eager_only=True)
        lists: dict[Any, Any] = {name: [value] for name, value in zip(self.names, values, strict=True)}
        types = {name: _holding(blank.schema[name], value) for name, (value,) in lists.items()}
        return nw.from_dict(lists, schema=types, backend=blank.implementation).to_native()

    def name_of(self, position: int) -> Name:
        return position if self.names is None else self.names[position]

    def _conformed(self, X: Table) -> Table:
        """Reads numbers that came as text, and refuses other changes: an encoder would take them for new labels."""
        kinds, numbers = tuple(kinds_of(X, of_labels=True)), {}
        for position, (was, kind) in enumerate(
            zip(self.contents, kinds, strict=True) if kinds != self.contents else ()
        ):
            if (
                was in (None, kind)
                or content_of(column_of(take_rows(X, slice(_INSPECTED_ROWS)), position)) == was
            ):
                continue
            now = content_of(column := column_of(X, position))
            if (was, now) == ("number", "text"):
                labels, places = column.factorize()
                read = [np.nan if label is None else self._number(label, position) for label in labels]
                held_objects = self.blank is not None and kinds_of(self.blank)[position] == "object"
                read += [np.nan] * int(places.min() < 0)
                numbers[position] = np.array(
                    read, object if held_objects and is_pandas_dataframe(X) else None
                )[places]
            elif now not in (None, was) and not isinstance(X, np.ndarray):
                raise ValueError(
                    f"The type of column {self.name_of(position)!r} has changed: it held {_CONTENTS[was]} in training, "
                    f"and now holds {_CONTENTS[now]}. Convert it to its training type."
                )
        return with_numbers(X, numbers) if numbers else X

    def _number(self, value: str | int, position: int) -> float:
        try:
            number = read_number(value) if isinstance(value, str) else value
            return number if abs(number) < 2**63 else float(number)
        except (OverflowError, ValueError) as error:
            raise not_a_number(self.name_of(position), value, error) from error

    def _require(self, present: Iterable[Name]) -> None:
        counts = Counter(iter(present))
        if missing := [name for name in self.names or () if name not in counts]:
            raise ValueError(f"X lacks the columns {missing}, which the model was trained on. Add them.")
        if repeated := [name for name in self.names or () if counts[name] > 1]:
            raise ValueError(
                f"X has several columns named {repeated[0]!r}. Keep the one that the model should read."
            )

    def _require_width(self, width: int, owner: str) -> None:
        if width != self.width:
            raise ValueError(
                f"X has {width} features, but {owner} is expecting {self.width} features as input."
            )


def _fields_of(row: Any) -> tuple[Name, ...] | None:
    """The names in a mapping, a pandas or database row, a named tuple or a NumPy record."""
    if hasattr(row, "keys"):
        return tuple(row.keys())
    return getattr(row, "_fields", None) or getattr(getattr(row, "dtype", None), "names", None)


def _pandas_column(dtype: Any, value: Any) -> Any:
    """One value in a training column's type, widened where that would change it."""
    if dtype.name == "category" and not is_absent(value):
        place = LabelIndex(dtype.categories.tolist()).find(value)
        value, dtype = (value, "category") if place < 0 else (dtype.categories[place], dtype)
    elif dtype.kind in "biuf" and not _fits(value, getattr(dtype, "numpy_dtype", dtype)):
        dtype = np.float64 if isinstance(dtype, np.dtype) else "Float64"
        value = np.nan if is_absent(value) else value
    return get_pandas().Series([value], dtype=dtype)


def _holding(dtype: Any, value: Any) -> Any:
    """The same type for polars and Arrow."""
    if (
        (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))
        or dtype.is_float()
        or dtype == nw.Boolean
    ):
        return (
            dtype
            if _fits(value, np.dtype(bool if dtype == nw.Boolean else str(dtype).lower()))
            else nw.Float64()
        )
    return nw.Categorical() if dtype == nw.Enum and value not in dtype.categories else dtype


def _fits(value: Any, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "f":
        return (
            isinstance(value, float)
            and abs(value) <= float(np.finfo(dtype).max)
            and float(dtype.type(value)) == value
        )
    if dtype.kind == "b":
        return isinstance(value, bool | np.bool_)
    return isinstance(value, int | np.integer) and np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max
