"""Turns any table into the matrix of numbers that trees and linear models read."""

from collections.abc import Sequence
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from riskbound._format.parts import require
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.columns import TIMES, Column, as_seconds, factorize_text, number_in
from riskbound._tables.frames import Name
from riskbound._tables.labels import Label, LabelIndex, as_label
from riskbound._tables.one_row import OneRow
from riskbound._tables.recorded import Cell, NeedsPython, RecordedMatrix, RecordedRow
from riskbound._tables.rows import Chunk, Rows
from riskbound._tables.vectors import is_absent
from riskbound._transforms.base import Transform
from riskbound._transforms.operations import MarkMissing
from riskbound._types import Floats

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


_PLAIN_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32})
within_float32 = MarkMissing(0.0, LARGEST_FLOAT32, beyond=True)


class Encoding(Transform):
    """The look-up that every transform starts with: categories by their label, and NaN for whatever is missing."""

    categories: tuple[tuple[Label, ...] | None, ...]
    """For each column, the labels in the order of their codes, or None if it holds numbers."""
    lenient: bool = False
    """Whether to make anything fit to train on: times become seconds, numbers beyond float32 become missing,
    and a column with no labels is all zero."""
    closed: bool = False
    """Whether an unseen label is an error. Otherwise it counts as missing."""

    _codes: dict[int, LabelIndex] = field(init=False, repr=False)

    _key: str = field(init=False, repr=False)
    """Equal encodings share their result."""

    def __post_init__(self) -> None:
        labelled = {at: labels for at, labels in enumerate(self.categories) if labels is not None}
        require(
            all(len(set(labels)) == len(labels) for labels in labelled.values()), "it needs distinct labels"
        )
        self._derive(_codes={at: LabelIndex(labels) for at, labels in labelled.items()}, _key=repr(self))

    @classmethod
    def of_numbers(cls, width: int) -> "Encoding":
        return cls((None,) * width)

    @property
    def width(self) -> int:
        return len(self.categories)

    def __call__(self, rows: Rows) -> np.ndarray:
        return rows.once(self._key, self._read)

    def _read(self, rows: Any) -> np.ndarray:
        matrix: Any
        if isinstance(rows, RecordedRow):
            self.require_width(len(rows.names))
            matrix = rows.read([self._cell(position, name) for position, name in enumerate(rows.names)])
        elif isinstance(rows, RecordedMatrix):
            matrix = self._of_recorded_numbers(rows.matrix)
        elif isinstance(rows, OneRow) and rows.schema.width is not None:
            matrix = self._read_row(rows.values, rows.schema.names or range(self.width))
        else:
            matrix = self._read_chunk(rows if isinstance(rows, Chunk) else Chunk(rows.table))
        return within_float32(matrix) if self.lenient else matrix

    def _read_chunk(self, rows: Chunk) -> np.ndarray:
        self.require_width(rows.grid().shape[1])
        if not self._codes and (matrix := rows.numbers()) is not None:
            return matrix
        matrix, names = np.empty((rows.size, self.width), order="F"), rows.names or range(self.width)
        factorize_text(rows.columns())
        for position, column in enumerate(rows.columns()):
            matrix[:, position] = self._encode(column, position, names[position])
        return matrix

    def _read_row(self, values: Sequence[Any], names: Sequence[Name]) -> Floats:
        if self._codes:
            values = list(values)
            for position in self._codes:
                values[position] = self._code(values[position], position, names[position])
        if (isinstance(values, np.ndarray) and values.dtype.kind in "biuf") or _PLAIN_TYPES.issuperset(
            map(type, values)
        ):
            try:
                return np.array(values, np.float64, ndmin=2)
            except OverflowError:  # the slow way names the column
                pass
        return np.array([[self._number(value, at, names[at]) for at, value in enumerate(values)]])

    def _cell(self, position: int, name: Name) -> Cell:
        labels = self.categories[position]
        convert = partial(self._number if labels is None else self._code, position=position, name=name)
        return Cell(
            position, convert, None if labels is None else {label: convert(label) for label in labels}
        )

    def _of_recorded_numbers(self, matrix: Symbolic) -> Symbolic:
        self.require_width(matrix.shape[1])
        matrix = matrix.copy()
        for position in self._codes:
            labels = np.array(self.categories[position])
            if self.closed or self.lenient or labels.dtype.kind == "U":
                raise NeedsPython
            codes = np.arange(len(labels))
            matrix[:, position] = matrix[:, position].place_among(labels).look_up(codes + 1, codes, np.nan)
        return matrix

    def _encode(self, column: Column, position: int, name: Name) -> np.ndarray | float:
        codes = self._codes.get(position)
        if codes is None and (column.kind == "number" or (column.kind == "time" and self.lenient)):
            return column.numbers()
        if self.categories[position] == () and self.lenient:
            return 0.0
        return column.convert(
            partial(self._number if codes is None else self._code, position=position, name=name)
        )

    def _code(self, value: Any, position: int, name: Name) -> float:
        labels, code = self.categories[position] or (), self._codes[position].find(value)
        if self.lenient or (code >= 0 and type(labels[code]) is type(value)) or is_absent(value):
            return code if code >= 0 else 0.0 if self.lenient and not labels else np.nan
        if isinstance(as_label(value), int | float) and set(map(type, labels)) == {str}:
            raise codes_for_labels(name, value)
        if code < 0 and self.closed:
            raise ValueError(
                f"Column {name!r} of X has the category {value!r}, which the model was not trained on and "
                "refuses. Replace it with a known category or a missing value."
            )
        return code if code >= 0 else np.nan

    def _number(self, value: Any, position: int, name: Name) -> float:
        return as_seconds(value) if self.lenient and isinstance(value, TIMES) else number_in(name, value)

    def require_width(self, width: int) -> None:
        require_feature_count(width, self.width)


def codes_for_labels(name: Name, value: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} of X held text categories in training, but now has the number {value!r}. "
        "Give the labels, and not their codes."
    )


def require_feature_count(given: int, expected: int) -> None:
    if given != expected:
        raise ValueError(f"X has {given} features, but the model is expecting {expected} features.")
