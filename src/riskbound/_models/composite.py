"""Members that are made of other members."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound._format.parts import require
from riskbound._kernels.bootstrap import moments
from riskbound._models.base import Members, combined_path
from riskbound._tables.frames import Name, as_table, copy_table
from riskbound._tables.rows import Chunk, Rows
from riskbound._tables.schema import Schema
from riskbound._types import Floats, Table


class AfterSteps(Members):
    """A fused model behind a pipeline's steps, which run as they are."""

    inner: Members
    steps: tuple[Any, ...]
    names: tuple[Name, ...] | None
    """The columns that the steps gave the model in training, if it knows them by name."""
    reason: str
    """Why the steps are not fused."""

    chunk_values = 1 << 17  # the steps may widen each row many times over

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def path(self) -> str:
        steps, rest = list(self.steps), self.inner
        while isinstance(rest, AfterSteps):
            steps, rest = [*steps, *rest.steps], rest.inner
        names = ", ".join(type(step).__name__ for step in steps)
        return f"{partly_fused(rest)}, after the Pipeline's own {names}, since {self.reason}"

    def _predict(self, rows: Rows) -> Floats:
        chunk = Chunk(transformed(rows.table, self.steps))
        if self.names is not None and chunk.names != self.names:
            raise ValueError(
                f"The Pipeline's steps gave its model the columns {chunk.names}, but it was trained on {self.names}. "
                "Use steps that give every table the same columns, such as OneHotEncoder in place of get_dummies."
            )
        return self.inner.evaluate(chunk)


def partly_fused(inner: Members) -> str:
    return f"partly {inner.path.removeprefix('partly ')}"


def transformed(X: Table, steps: Sequence[Any]) -> Table:
    X = copy_table(X)  # a step with copy=False writes to its input
    for step in steps:
        X = step.transform(X)
    return as_table(X)


class BeforeInverse(Members):
    """A fused model whose link is the user's own inverse transform."""

    inner: Members
    transformer: Any
    dtype: type
    """Of the model's own predictions, in which the inverse would have been computed."""

    chunk_values = 1 << 17

    @property
    def path(self) -> str:
        return f"{partly_fused(self.inner)}, before the TransformedTargetRegressor's own inverse"

    def link(self, raw: Floats) -> Floats:
        labels = self.transformer.inverse_transform(raw.astype(self.dtype, copy=False))
        return np.ascontiguousarray(labels, dtype=np.float64).reshape(-1, 1)

    def _predict(self, rows: Rows) -> Floats:
        return self.link(self.inner.evaluate(rows))


class OnColumns(Members):
    """A model that takes only some of the table's columns, or takes them in another order."""

    inner: Members
    positions: tuple[int, ...]
    schema: Schema
    """Of those columns."""

    takes_no_rows = True

    def __post_init__(self) -> None:
        require(
            len(self.positions) == self.schema.width and self.inner.size == 1,
            "its columns do not fit its model",
        )

    @property
    def path(self) -> str:
        return self.inner.path

    def _predict(self, rows: Rows) -> Floats:
        return self.inner.evaluate(rows.select(self.positions, self.schema))


class SideBySide(Members):
    """Groups of members that cannot share one form."""

    groups: tuple[Members, ...]

    takes_no_rows = True

    def __post_init__(self) -> None:
        require(self.groups, "it lacks its members")
        self._derive(chunk_values=min(Members.chunk_values, sum(group.chunk_values for group in self.groups)))

    @property
    def size(self) -> int:
        return sum(group.size for group in self.groups)

    @property
    def path(self) -> str:
        return combined_path(self.groups)

    def _predict(self, rows: Rows) -> Floats:
        return np.hstack([group.evaluate(rows) for group in self.groups])


class MeanOf(Members):
    """The members' mean as one model. Whoever else asks the same rows for the members shares their predictions."""

    inner: Members

    takes_no_rows = True

    @property
    def path(self) -> str:
        return self.inner.path

    def chunk_rows(self, width: int = 0) -> int:
        return self.inner.chunk_rows(width)

    def _predict(self, rows: Rows) -> Floats:
        return moments(rows.once(self.inner, self.inner))[0][:, np.newaxis]
