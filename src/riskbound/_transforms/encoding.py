"""Turns any table into the matrix of numbers that trees and linear models read."""

import decimal
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe, is_polars_dataframe
from scipy import sparse

from riskbound._format.parts import Part
from riskbound._tables.columns import NUMBERS, TIMES, Column, as_number, as_seconds, columns_of, not_a_number
from riskbound._tables.frames import Name, as_table, column_names
from riskbound._tables.labels import Label, LabelIndex, as_labels
from riskbound._tables.vectors import is_absent
from riskbound._types import Floats, Table

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Encoding(Part):
    """Codes categories by their label, and writes whatever is missing as NaN."""

    categories: tuple[tuple[Label, ...] | None, ...]
    """For each column, the labels in the order of their codes, or None if it holds numbers."""
    lenient: bool = False
    """Whether to make anything fit to train on: times become seconds, numbers beyond float32 become missing,
    and a column with no labels is all zero."""
    closed: bool = False
    """Whether an unseen label is an error. Otherwise it counts as missing."""

    _codes: dict[int, LabelIndex] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.categories, tuple) and all(map(_is_category_list, self.categories))):
            raise ValueError("An encoding needs, for each column, None or a tuple of distinct labels.")
        if not (isinstance(self.lenient, bool) and isinstance(self.closed, bool)):
            raise ValueError("An encoding's switches must be true or false.")
        codes = {
            position: LabelIndex(labels)
            for position, labels in enumerate(self.categories)
            if labels is not None
        }
        self._derive(_codes=codes)

    @classmethod
    def learn(cls, X: Table) -> "Encoding":
        """The encoding of X. A column of other objects, or of nothing but missing values, gets no labels."""
        X = _as_grid(X)
        if sparse.issparse(X):
            return cls((None,) * X.shape[1], lenient=True)
        return cls(tuple(map(_learn_labels, columns_of(X))), lenient=True)

    @property
    def width(self) -> int:
        return len(self.categories)

    def matrix(self, X: Table) -> np.ndarray:
        """A float32 or float64 array in any memory order. It may share the caller's memory."""
        X = _as_grid(X)
        self.require_width(X.shape[1])
        if sparse.issparse(X):
            X = X.toarray()
        if isinstance(X, np.ndarray) and X.dtype.kind == "c":
            raise ValueError("Complex data not supported: X must hold real numbers.")
        matrix = None if self._codes else _plain_numbers(X)
        if matrix is None:
            matrix = np.empty(X.shape, order="F")
            names = column_names(X) or range(self.width)
            for position, column in enumerate(columns_of(X)):
                matrix[:, position] = self._encode(column, position, names[position])
        return _bound(matrix) if self.lenient else matrix

    def row(self, values: Sequence[Any], names: Sequence[Name] | None = None) -> Floats:
        """One row as a (1, width) float64 array."""
        self.require_width(len(values))
        names = names or range(len(values))
        if self._codes:
            values = list(values)
            for position in self._codes:
                values[position] = self._code(values[position], position, names[position])
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
            row = values.astype(np.float64)[None]
        else:
            try:
                row = (
                    np.array(values, np.float64, ndmin=2)
                    if _PLAIN_TYPES.issuperset(map(type, values))
                    else None
                )
            except OverflowError:
                row = None
            if row is None:
                row = np.array([[self._number(value, at, names[at]) for at, value in enumerate(values)]])
        return _bound(row) if self.lenient else row

    def _encode(self, column: Column, position: int, name: Name) -> np.ndarray | float:
        codes = self._codes.get(position)
        if codes is None and (column.kind == "number" or (column.kind == "time" and self.lenient)):
            return column.numbers()
        if self.categories[position] == () and self.lenient:
            return 0.0
        labels, places = column.factorize()
        convert = self._number if codes is None else self._code
        if codes is None or not self.lenient:  # a label that no row has must not raise an error
            counts = np.bincount(places[places >= 0], minlength=len(labels))
            labels = [label if count else None for label, count in zip(labels, counts, strict=True)]
        return np.array([convert(label, position, name) for label in labels] + [np.nan])[places]

    def _code(self, value: Any, position: int, name: Name) -> float:
        labels = self.categories[position] or ()
        if self.lenient and not labels:
            return 0.0
        code = self._codes[position].find(value)
        if self.lenient or (code >= 0 and isinstance(value, str)):
            return code if code >= 0 else np.nan
        if is_absent(value):
            return np.nan
        is_number = isinstance(value, NUMBERS) and not isinstance(value, decimal.Decimal | np.timedelta64)
        if (
            is_number
            and labels
            and isinstance(labels[max(code, 0)], str)
            and all(isinstance(label, str) for label in labels)
        ):
            raise ValueError(
                f"Column {name!r} of X held text categories in training, but now has the number {value!r}. "
                "Give the labels, and not their codes."
            )
        if code < 0 and self.closed:
            raise ValueError(
                f"Column {name!r} of X has the category {value!r}, which the model was not trained on and "
                "refuses. Replace it with a known category or a missing value."
            )
        return code if code >= 0 else np.nan

    def _number(self, value: Any, position: int, name: Name) -> float:
        try:
            return as_seconds(value) if self.lenient and isinstance(value, TIMES) else as_number(value)
        except (OverflowError, TypeError, ValueError) as error:
            raise not_a_number(name, value, error) from error

    def require_width(self, width: int) -> None:
        if width != len(self.categories):
            raise ValueError(f"X has {width} features, but the model is expecting {self.width} features.")


_PLAIN_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32})


def _is_category_list(labels: Any) -> bool:
    return labels is None or (
        isinstance(labels, tuple)
        and all(isinstance(label, str | int | float) for label in labels)
        and len(set(labels)) == len(labels)
    )


def _as_grid(X: Table) -> Table:
    """X as a frame, a sparse matrix or a 2-D array. A document or a record is a row of one column."""
    if type(X) is np.ndarray and X.ndim == 2:
        return X
    X = as_table(X)
    if sparse.issparse(X) or (not isinstance(X, np.ndarray) and is_into_dataframe(X)):
        return X
    array = np.fromiter(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    return array.reshape(len(array), np.prod(array.shape[1:], dtype=int))


def _plain_numbers(X: Table) -> np.ndarray | None:
    """The whole table in one step, without a copy where its library allows, if it holds only numbers."""
    if is_pandas_dataframe(X):
        types = set(X.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types):
            return _plain_numbers(X.to_numpy(np.float32 if types == {np.dtype(np.float32)} else np.float64))
    elif is_polars_dataframe(X):
        if all(dtype.is_float() or dtype.is_integer() for dtype in set(X.dtypes)):
            return _plain_numbers(X.to_numpy())
    elif isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X if X.dtype in (np.float32, np.float64) and X.flags.aligned else X.astype(np.float64)
    return None


def _bound(matrix: np.ndarray) -> np.ndarray:
    beyond = np.abs(matrix) > LARGEST_FLOAT32
    return np.where(beyond, np.nan, matrix) if np.count_nonzero(beyond) else matrix


def _learn_labels(column: Column) -> tuple[Label, ...] | None:
    """Most frequent first, and ties by first appearance: neither depends on what the labels are called."""
    if column.kind in ("number", "time"):
        return () if np.isnan(_bound(column.numbers().astype(float, copy=False))).all() else None
    labels, places = column.factorize()
    used, first, counts = np.unique(places[places >= 0], return_index=True, return_counts=True)
    ranked = [labels[place] for place in used[np.lexsort((first, -counts))] if labels[place] is not None]
    if column.kind != "category":
        if ranked and all(isinstance(label, NUMBERS + TIMES) for label in ranked):
            return None
        if not all(isinstance(label, (str, bytes, *NUMBERS, *TIMES)) for label in ranked):
            return ()
    return tuple(dict.fromkeys(as_labels(ranked)))
