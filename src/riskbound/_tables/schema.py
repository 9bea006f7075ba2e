"""The columns that a model was given, and how later tables and rows are matched to them."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from operator import itemgetter
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import (
    get_pandas,
    is_pandas_dataframe,
    is_pandas_series,
)

from riskbound._format.parts import Part
from riskbound._tables.frames import Name, as_table, column_names, take_rows
from riskbound._types import Table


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
