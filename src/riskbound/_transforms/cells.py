"""The columns of a table as the inputs of a program."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import field
from decimal import Decimal
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from riskbound._format.parts import Part, require
from riskbound._kernels.label_tables import hash_text
from riskbound._kernels.program import Source
from riskbound._tables.columns import NUMBERS, Column, factorize_text, number_in
from riskbound._tables.frames import Name
from riskbound._tables.labels import Label, LabelIndex
from riskbound._tables.one_row import OneRow
from riskbound._tables.recorded import Cell
from riskbound._tables.rows import Chunk
from riskbound._tables.vectors import is_absent
from riskbound._transforms.encoding import codes_for_labels, require_feature_count
from riskbound._types import Floats

UNSEEN, MISSING, FIRST_LABEL = range(3)
_MOST_REMEMBERED = 4096  # hashes, for each column


class Cells(Part):
    """Each input is one column, read as numbers or as the codes of its labels. Other columns are never read."""

    width: int
    """Of the table."""
    positions: tuple[int, ...]
    labels: tuple[tuple[Label, ...] | None, ...]
    """For each input, the labels whose codes count from FIRST_LABEL, or None for numbers."""
    watched: tuple[int, ...] = ()
    """The inputs whose encoder is set to warn of an unseen label."""
    hashed: tuple[int, ...] = ()
    """The inputs that are the `label_hash` of each value, for a model that keeps no labels."""

    _indexes: list[Any] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require(len(self.positions) == len(self.labels), "its inputs lack their labels")
        require(all(0 <= position < self.width for position in self.positions), "a column does not exist")
        require(
            all(0 <= at < len(self.labels) and self.labels[at] == () for at in self.hashed),
            "a hashed input has labels",
        )
        self._derive(_indexes=[None if each is None else LabelIndex([None, *each]) for each in self.labels])

    def of_chunk(self, rows: Chunk) -> list[Source]:
        require_feature_count(rows.grid().shape[1], self.width)
        columns, names = rows.columns(), rows.names or range(self.width)
        factorize_text(columns[position] for position in self.positions)
        return [
            self._source(at, columns[position], names[position]) for at, position in enumerate(self.positions)
        ]

    def of_row(self, row: OneRow) -> list[Source]:
        require_feature_count(len(row.values), self.width)
        names = row.schema.names or range(self.width)
        values = [
            self._convert(at, names[place], row.values[place]) for at, place in enumerate(self.positions)
        ]
        return list(np.array(values, float)[:, np.newaxis])

    def readers(self, names: Sequence[Name]) -> list[Cell]:
        require_feature_count(len(names), self.width)
        return [self._reader(at, position, names[position]) for at, position in enumerate(self.positions)]

    def _reader(self, at: int, position: int, name: Name) -> Cell:
        labels = self.labels[at]
        known = {label: float(code) for code, label in enumerate(labels or (), FIRST_LABEL)}
        convert = partial(_remembered_hash, known) if at in self.hashed else partial(self._convert, at, name)
        return Cell(position, convert, None if labels is None else known)

    def _convert(self, at: int, name: Name, value: Any) -> float:
        if at in self.hashed:
            return label_hash(value)
        return number_in(name, value) if self.labels[at] is None else self._codes(at, name, [value]).item()

    def _source(self, at: int, column: Column, name: Name) -> Source:
        if self.labels[at] is None:
            numbers = column.as_floats(name)
            readable = numbers.dtype in (np.float64, np.int64, np.float32) and numbers.flags.aligned
            return numbers if readable else numbers.astype(np.float64)
        labels, places = column.used_labels() if at in self.watched else column.factorize()
        table = (
            np.array([*map(label_hash, labels), np.nan])
            if at in self.hashed
            else self._codes(at, name, [*labels, None])
        )
        return table, places.astype(np.int32, copy=False)

    def _codes(self, at: int, name: Name, labels: list[Any]) -> Floats:
        codes = self._indexes[at].find_all(labels) + float(MISSING)
        if codes.all():
            return codes
        if any(label is object or not isinstance(label, Hashable) for label in labels):
            raise TypeError(
                f"Column {name!r} of X has a list or the like for a category. Give one label for each row."
            )
        # A lone label may be an imputer's marker, such as "?", in a column of numbers.
        if len(self.labels[at] or ()) > 1 and _are_numbers(labels) and self._indexes[at].has_only_words:
            raise codes_for_labels(name, labels[codes.argmin()])
        if at in self.watched:
            warnings.warn(f"Found unknown categories in column {name!r} of X.", UserWarning, stacklevel=2)
        return codes


def _are_numbers(labels: list[Any]) -> bool:
    return all(isinstance(label, NUMBERS) or is_absent(label) for label in labels)


def label_hash(label: Any) -> float:
    """CatBoost's, which is that of the label's text. It is NaN for a missing value, and infinite for any other type."""
    if isinstance(label, str | bytes):
        return float(hash_text(label.encode() if isinstance(label, str) else bytes(label)))
    if is_absent(label):
        return np.nan
    whole = isinstance(label, Decimal) and label.is_finite() and label == int(label)
    return float(hash_text(b"%d" % int(label))) if whole or isinstance(label, Integral | np.bool_) else np.inf


def _remembered_hash(known: dict[Label, float], label: Any) -> float:
    """The kernel finds a label that is in `known` without calling this again."""
    found = label_hash(label)
    if type(label) in (str, int) and len(known) < _MOST_REMEMBERED:
        known[label] = found
    return found
