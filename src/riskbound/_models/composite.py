"""Members that are made of other members."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound._format.parts import Part
from riskbound._models.base import Members
from riskbound._tables.frames import Name, as_table, column_names, copy_table, take_columns
from riskbound._tables.schema import Schema
from riskbound._types import Floats, Model, Table


class _Wrapped(Part):
    """One model, fused, with steps around it that run as they are."""

    inner: Members

    size = 1
    chunk_cells = 1 << 17  # the steps may widen each row many times over

    def predict(self, X: Table) -> Floats:
        raise NotImplementedError

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        return self.predict(schema.table_of(values))


class AfterSteps(_Wrapped):
    steps: tuple[Model, ...]
    names: tuple[Name, ...] | None
    """The columns that the steps gave the model in training, if it knows them by name."""

    @property
    def path(self) -> str:
        return f"{self.inner.path}, after the Pipeline's own steps"

    def predict(self, X: Table) -> Floats:
        X = transformed(X, self.steps)
        if self.names is not None and (names := column_names(X)) != self.names:
            raise ValueError(
                f"The Pipeline's steps gave its model the columns {names}, but it was trained on {self.names}. Use "
                "steps that give every table the same columns, such as OneHotEncoder in place of get_dummies."
            )
        return self.inner.predict(X)


def transformed(X: Table, steps: Sequence[Model]) -> Table:
    X = copy_table(X)  # a step with copy=False writes to its input
    for step in steps:
        X = step.transform(X)
    return as_table(X)


class BeforeInverse(_Wrapped):
    transformer: Model
    dtype: type
    """Of the model's own predictions, in which the inverse would have been computed."""

    @property
    def path(self) -> str:
        return f"{self.inner.path}, before the TransformedTargetRegressor's own inverse"

    def predict(self, X: Table) -> Floats:
        return self.inverse(self.inner.predict(X))

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        return self.inverse(self.inner.predict_row(values, schema))

    def inverse(self, predictions: Floats) -> Floats:
        if not len(predictions):
            return predictions
        labels = self.transformer.inverse_transform(predictions.astype(self.dtype, copy=False))
        return np.ascontiguousarray(labels, dtype=np.float64).reshape(-1, 1)


class OnColumns(Part):
    """A model that takes only some of the table's columns, or takes them in another order."""

    inner: Members
    positions: tuple[int, ...]
    schema: Schema
    """Of those columns."""

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def path(self) -> str:
        return self.inner.path

    @property
    def chunk_cells(self) -> int:
        return self.inner.chunk_cells

    def predict(self, X: Table) -> Floats:
        return self.inner.predict(take_columns(X, self.positions))

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        return self.inner.predict_row([values[position] for position in self.positions], self.schema)


class SideBySide(Part):
    """Groups of members that cannot share one form."""

    groups: tuple[Members, ...]

    def __post_init__(self) -> None:
        if not (
            isinstance(self.groups, tuple)
            and self.groups
            and all(hasattr(group, "chunk_cells") for group in self.groups)
        ):
            raise ValueError("The model is damaged: it lacks its members.")

    @property
    def size(self) -> int:
        return sum(group.size for group in self.groups)

    @property
    def path(self) -> str:
        return "; ".join(dict.fromkeys(group.path for group in self.groups))

    @property
    def chunk_cells(self) -> int:
        return min(1 << 22, sum(group.chunk_cells for group in self.groups))

    def predict(self, X: Table) -> Floats:
        return np.hstack([group.predict(X) for group in self.groups])

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        return np.hstack([group.predict_row(values, schema) for group in self.groups])
