"""A separate calibration for each value of `by`. Without `by` there is just one."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, TypeAlias

import numpy as np

from riskbound._format.parts import require
from riskbound._stats.masses import CalibratedScores, PointMasses
from riskbound._tables.frames import Name, names_of, position_of
from riskbound._tables.labels import Label, LabelIndex, Segments, as_codes, rows_of
from riskbound._tables.rows import Rows
from riskbound._types import Indices, Table

By: TypeAlias = Name | Callable[[Table], Any]
"""As the user gives it."""
Locator: TypeAlias = int | Callable[[Table], Any]
"""With a column's name replaced by its position, which also serves arrays and single rows."""


def locate(by: By, X: Table) -> Locator:
    return by if callable(by) else position_of(names_of(X), by, "by")


def labels_of(rows: Rows, by: Locator) -> tuple[list[Any], Indices]:
    """Labels, and each row's place among them."""
    return as_codes(rows.ask(by, "by"), "by", rows.size) if callable(by) else rows.factorize(by)


def segments_of(rows: Rows, by: Locator) -> Segments:
    labels, places = labels_of(rows, by)
    present, places = as_codes(places, "by")
    distinct, merged = as_codes(np.fromiter((labels[place] for place in present), object), "by")
    return rows_of(distinct, merged[places])


class Mondrian(CalibratedScores):
    labels: tuple[Label | None, ...]
    masses: tuple[PointMasses, ...]

    _index: LabelIndex = field(init=False, repr=False)

    def __post_init__(self) -> None:
        forms = {(part.n_folds, part.signed) for part in self.masses}
        require(
            len(self.labels) == len(self.masses) and len(forms) == 1, "its segments are unlike each other"
        )
        self._derive(_index=LabelIndex(self.labels))

    @property
    def parts(self) -> Sequence[PointMasses]:
        return self.masses

    def find(self, rows: Rows, by: Locator) -> Indices:
        """Each row's place among the segments, or −1."""
        labels, places = labels_of(rows, by)
        return self._index.find_all(labels)[places]
