"""Rows and columns of the user's table, whatever library made it, without converting it."""

from collections.abc import Mapping, Sequence

import narwhals as nw
import numpy as np
from narwhals.dependencies import (
    get_pyarrow,
    is_into_dataframe,
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
)
from scipy import sparse

from riskbound._types import Floats, Indices, Table

Name = str | int


def as_table(X: Table) -> Table:
    """X in a form whose rows can be taken. Frames stay as they are."""
    if isinstance(X, np.ndarray) or is_into_dataframe(X) or is_pandas_series(X):
        table = X
    elif (arrow := get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        table = arrow.Table.from_batches([X])
    elif hasattr(type(X), "columns"):
        raise ValueError(
            f"X is a {type(X).__module__}.{type(X).__name__}, whose columns cannot be matched by name. "
            "Give a pandas, polars or Arrow table: collect it first, or score its parts with map_partitions."
        )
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


def select_columns(X: Table, names: Sequence[Name]) -> Table:
    return (
        X[list(names)]
        if is_pandas_dataframe(X)
        else nw.from_native(X, eager_only=True).select(names).to_native()
    )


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


def with_numbers(X: Table, columns: Mapping[int, Floats]) -> Table:
    """A copy of X with other numbers in the columns at these positions. A null stays a null."""
    if sparse.issparse(X):
        changed = X.astype(float).tolil()
        changed[:, list(columns)] = np.column_stack(list(columns.values()))
        return changed.tocsr()
    if isinstance(X, np.ndarray):
        changed = X.astype(float if X.dtype.kind in "biuf" else object)
        for position, numbers in columns.items():
            changed[:, position] = numbers
        return changed
    if is_pandas_dataframe(X):
        changed = X.copy()
        for position, numbers in columns.items():
            changed.isetitem(position, numbers)
        return changed
    frame = nw.from_native(X, eager_only=True)
    for position, numbers in columns.items():
        old = frame[:, position]
        new = nw.new_series(old.name, numbers, backend=frame.implementation)
        frame = frame.with_columns(nw.when(~old.is_null()).then(new).alias(old.name))
    return frame.to_native()
