"""A separate calibration for each value of `by`. Without `by` there is just one."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeAlias

import numpy as np

from riskbound._format.parts import Part
from riskbound._kernels.masses import Centres
from riskbound._stats.masses import PointMasses
from riskbound._tables.frames import Name, position_of
from riskbound._tables.labels import Label, Segments, as_label, split_rows
from riskbound._tables.rows import Rows, call_user
from riskbound._types import Floats, Table

By: TypeAlias = Name | Callable[[Table], Any]
"""As the user gives it."""
Locator: TypeAlias = int | Callable[[Table], Any]
"""With a column's name replaced by its position, which also serves arrays and single rows."""


def locate(by: By, X: Table) -> Locator:
    return by if callable(by) else position_of(X, by)


def segments_of(rows: Rows, by: Locator) -> Segments:
    return split_rows(*call_user(by, rows)) if callable(by) else rows.split_by(by)


def stored_label(label: Any) -> Label | None:
    return None if label is None else as_label(label)


class Mondrian(Part, stored_as="mondrian"):
    labels: tuple[Label | None, ...]
    masses: tuple[PointMasses, ...]

    by_label: dict[Label | None, PointMasses] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.derive(by_label=dict(zip(self.labels, self.masses, strict=True)))

    def ask(
        self,
        question: Callable[..., Floats],
        segments: Segments | None,
        unseen: float | Floats,
        centres: Centres,
        *per_row: Floats,
        out: Floats | None = None,
    ) -> Floats:
        """`question(masses, centres, *per_row)` for each segment's rows, and `unseen` where it has none."""
        if segments is None:
            return question(self.masses[0], centres, *per_row)
        answers = np.empty((len(centres.upper), *np.shape(unseen))) if out is None else out
        for label, picked in segments.items():
            masses = self.by_label.get(stored_label(label))
            if masses is None:
                answers[picked] = unseen
            else:
                found = question(masses, centres.take(picked), *(values[picked] for values in per_row))
                _as_records(answers)[picked] = _as_records(found)
        return answers


def _as_records(answers: Floats) -> np.ndarray:
    """A view with one item for each row. NumPy scatters those several times as fast as short rows."""
    return answers.reshape(len(answers), -1).view((np.void, answers[0].nbytes))[:, 0]
