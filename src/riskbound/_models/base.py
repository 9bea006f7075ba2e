"""What every group of fitted models offers, and the group that simply calls their `predict`."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from riskbound._format.parts import Part
from riskbound._tables.frames import copy_table
from riskbound._tables.schema import Schema
from riskbound._types import Floats, Model, Table
from riskbound._validation import as_vector


@runtime_checkable
class Members(Protocol):
    """Fitted models that predict together."""

    @property
    def size(self) -> int:
        """The number of models."""

    @property
    def path(self) -> str:
        """How predictions are made and why, starting with "fused" or "native"."""

    @property
    def chunk_cells(self) -> int:
        """How many predictions (rows times models) are best asked for at once."""

    def predict(self, X: Table) -> Floats:
        """C-ordered (rows, size) predictions for a table whose columns are in training order."""

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        """(1, size) predictions for one row's values, in training order."""


class NativeMembers(Part):
    """Models that run their own `predict`."""

    models: Sequence[Model]
    reason: str

    chunk_cells = 1 << 22  # each call has a high fixed cost

    @property
    def size(self) -> int:
        return len(self.models)

    @property
    def path(self) -> str:
        return f"native: {self.reason}"

    def predict(self, X: Table) -> Floats:
        # Each gets a copy, since a step with copy=False writes to its input.
        columns = [as_vector(model.predict(copy_table(X)), "The model's prediction") for model in self.models]
        return np.stack(columns, axis=1)

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        return self.predict(schema.table_of(values))
