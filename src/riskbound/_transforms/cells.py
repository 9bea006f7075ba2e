"""The columns of a table as the inputs of a program."""

import warnings
from collections.abc import Sequence
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from riskbound._format.parts import Part, require
from riskbound._kernels.program import Source
from riskbound._tables.columns import Column, factorize_text, number_in
from riskbound._tables.frames import Name
from riskbound._tables.labels import Label, LabelIndex
from riskbound._tables.one_row import OneRow
from riskbound._tables.recorded import Cell
from riskbound._tables.rows import Chunk
from riskbound._types import Floats

UNSEEN, MISSING, FIRST_LABEL = range(3)


class Cells(Part):
    """Each input is one column, read as numbers or as the codes of its labels. Other columns are never read."""

    width: int
    """Of the table."""
    positions: tuple[int, ...]
    labels: tuple[tuple[Label, ...] | None, ...]
    """For each input, the labels whose codes count from FIRST_LABEL, or None for numbers."""
    watched: tuple[int, ...] = ()
    """The inputs whose encoder is set to warn of an unseen label."""

    _indexes: list[Any] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require(len(self.positions) == len(self.labels), "its inputs lack their labels")
        require(all(0 <= position < self.width for position in self.positions), "a column does not exist")
        self._derive(_indexes=[None if each is None else LabelIndex([None, *each]) for each in self.labels])

    def of_chunk(self, rows: Chunk) -> list[Source]:
        self.require_width(rows.grid().shape[1])
        columns, names = rows.columns(), rows.names or range(self.width)
        factorize_text(columns[position] for position in self.positions)
        return [
            self._source(at, columns[position], names[position]) for at, position in enumerate(self.positions)
        ]

    def of_row(self, row: OneRow) -> list[Source]:
        self.require_width(len(row.values))
        names = row.schema.names or range(self.width)
        values = [
            self._convert(at, names[place], row.values[place]) for at, place in enumerate(self.positions)
        ]
        return list(np.array(values, float)[:, np.newaxis])

    def readers(self, names: Sequence[Name]) -> list[Cell]:
        self.require_width(len(names))
        return [
            Cell(
                position,
                partial(self._convert, at, names[position]),
                None
                if labels is None
                else {label: float(code) for code, label in enumerate(labels, FIRST_LABEL)},
            )
            for at, (position, labels) in enumerate(zip(self.positions, self.labels, strict=True))
        ]

    def require_width(self, width: int) -> None:
        if width != self.width:
            raise ValueError(f"X has {width} features, but the model is expecting {self.width} features.")

    def _convert(self, at: int, name: Name, value: Any) -> float:
        return number_in(name, value) if self.labels[at] is None else self._codes(at, name, [value]).item()

    def _source(self, at: int, column: Column, name: Name) -> Source:
        if self.labels[at] is None:
            numbers = column.as_floats(name)
            readable = numbers.dtype in (np.float64, np.int64, np.float32) and numbers.flags.aligned
            return numbers if readable else numbers.astype(np.float64)
        if at in self.watched:
            return column.convert(partial(self._convert, at, name))
        labels, places = column.factorize()
        return self._codes(at, name, [*labels, None]), places.astype(np.int32, copy=False)

    def _codes(self, at: int, name: Name, labels: list[Any]) -> Floats:
        codes = self._indexes[at].find_all(labels) + float(MISSING)
        if at in self.watched and not codes.all():
            warnings.warn(f"Found unknown categories in column {name!r} of X.", UserWarning, stacklevel=2)
        return codes
