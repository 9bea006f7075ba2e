"""Rows and columns of the user's table, whatever library made it, without converting it."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from operator import itemgetter
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import (
    get_pandas,
    get_pyarrow,
    is_into_dataframe,
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
)
from scipy import sparse

from riskbound._parts import Part
from riskbound._types import Indices, Table

Name = str | int


def as_table(X: Table) -> Table:
    """X in a form whose rows can be taken. Frames stay as they are."""
    if isinstance(X, np.ndarray) or is_into_dataframe(X) or is_pandas_series(X):
        table = X
    elif (arrow := get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        table = arrow.Table.from_batches([X])
    elif sparse.issparse(X):
        table = X.tocsr()
    elif isinstance(X, list | tuple) and X and isinstance(X[0], str | dict):
        table = X  # documents or records, for a vectorizer
    else:
        table = np.asarray(X)
        if table.dtype.kind in "US":  # NumPy would turn the numbers beside the text into text too
            table = np.asarray(X, dtype=object)
    if getattr(table, "shape", None) == ():
        raise ValueError(f"X is a {type(X).__name__}. Give an array or an eager data frame, a row per case.")
    return table


def count_rows(X: Table) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Table, rows: Indices | slice) -> Table:
    if is_pandas_dataframe(X) or is_pandas_series(X):
        return X.iloc[rows]
    if not (isinstance(X, np.ndarray) or is_polars_dataframe(X)) and is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[rows].to_native()
    if isinstance(X, list | tuple) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return X[rows]


def copy_table(X: Table) -> Table:
    """A table that changes to X cannot reach. Polars and Arrow never write to a buffer that they share."""
    return X.copy("K") if isinstance(X, np.ndarray) else X.copy() if hasattr(X, "copy") else X[0:]


def take_columns(X: Table, positions: Sequence[int]) -> Table:
    if is_pandas_dataframe(X):
        return X.iloc[:, list(positions)]
    if not isinstance(X, np.ndarray) and is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[:, list(positions)].to_native()
    return X[:, list(positions)]


def column_names(X: Table) -> tuple[Name, ...] | None:
    """A frame's column names, or None for any other table."""
    if is_pandas_dataframe(X):
        return tuple(X.columns.tolist())
    if is_polars_dataframe(X):
        return tuple(X.columns)
    if not isinstance(X, np.ndarray) and is_into_dataframe(X):
        return tuple(nw.from_native(X, eager_only=True).columns)
    return None


def position_of(X: Table, column: Name) -> int:
    """The place of a frame's column, by name. An array's columns go by their place."""
    names = column_names(X) or range(X.shape[1] if len(getattr(X, "shape", ())) == 2 else 0)
    if column not in names:
        raise ValueError(f"X has no column {column!r}. Name a column of a frame, or an array's by position.")
    return names.index(column)  # type: ignore[arg-type]


class Schema(Part, stored_as="schema"):
    """The columns that a model was given, so that later tables and single rows can be matched to them."""

    names: tuple[Name, ...] | None
    width: int | None
    blank: Table = field(default=None, metadata={"stored": False})
    """The training frame without its rows: only models that run their own `predict` need its types."""

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != self.width:
            raise ValueError(f"A schema of {self.width} columns has {len(self.names)} names.")

    @classmethod
    def of(cls, X: Table) -> "Schema":
        names = column_names(X)
        if names is None:
            return cls(None, X.shape[1] if len(getattr(X, "shape", ())) > 1 else None)
        return cls(names, len(names), take_rows(X, np.arange(0)))

    def match(self, X: Table, owner: str = "the model") -> Table:
        """X with the training columns in the training order. Other columns of a frame are left out."""
        X = as_table(X)
        names = None if self.names is None else column_names(X)
        if self.names is not None and names is not None:
            if names == self.names:
                return X
            self._require(set(names))
            if is_pandas_dataframe(X):
                return X[list(self.names)]
            return nw.from_native(X, eager_only=True).select(self.names).to_native()
        if self.width is not None:
            if len(getattr(X, "shape", ())) < 2:
                raise ValueError(
                    "X has one dimension. Reshape your data to one row per case: (rows, features)."
                )
            self._require_width(X.shape[1], owner)
        return X

    def values_of(self, row: Any) -> Sequence[Any]:
        """One row's values in training order, from a mapping, a pandas row or a flat sequence."""
        if isinstance(row, dict | Mapping) or (self.names is not None and is_pandas_series(row)):
            if self.names is None:
                raise ValueError("The model was given no column names. Pass the row as a flat array.")
            try:
                return itemgetter(*self.names)(row) if len(self.names) > 1 else (row[self.names[0]],)
            except KeyError:
                self._require(row)
                raise
        if getattr(row, "ndim", 1) != 1:
            raise ValueError(f"row has shape {row.shape}. Pass one flat row, or call predict for a table.")
        if self.width is not None:
            self._require_width(len(row), "the model")
        return row

    def table_of(self, values: Sequence[Any]) -> Table:
        """A table of one row, of the kind that the model was trained on."""
        if self.names is None or self.blank is None:
            return as_table([values])
        if is_pandas_dataframe(self.blank):
            cells = map(_pandas_cell, self.blank.dtypes, values)
            return get_pandas().DataFrame(dict(zip(self.names, cells, strict=True)), copy=False)
        blank = nw.from_native(self.blank, eager_only=True)
        columns: dict[Any, Any] = {name: [value] for name, value in zip(self.names, values, strict=True)}
        types = {name: _holding(blank.schema[name], value) for name, (value,) in columns.items()}
        return nw.from_dict(columns, schema=types, backend=blank.implementation).to_native()

    def _require(self, present: Any) -> None:
        if missing := [name for name in self.names or () if name not in present]:
            raise ValueError(f"X lacks the columns {missing}, which the model was trained on. Add them.")

    def _require_width(self, width: int, owner: str) -> None:
        if width != self.width:
            raise ValueError(
                f"X has {width} features, but {owner} is expecting {self.width} features as input."
            )


def _pandas_cell(dtype: Any, value: Any) -> Any:
    """One value in a training column's type, widened where that would change it."""
    if dtype.name == "category" and value not in dtype.categories:
        dtype = dtype if get_pandas().isna(value) else "category"
    elif dtype.kind in "biu" and not isinstance(value, int | np.integer | np.bool_):
        dtype = np.float64 if isinstance(dtype, np.dtype) else "Float64"
    return get_pandas().Series([value], dtype=dtype)


def _holding(dtype: Any, value: Any) -> Any:
    """The same type for polars and Arrow."""
    if dtype.is_integer() or dtype == nw.Boolean:
        return dtype if isinstance(value, int | np.integer | np.bool_) else nw.Float64()
    return nw.Categorical() if dtype == nw.Enum and value not in dtype.categories else dtype
