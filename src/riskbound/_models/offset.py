"""A model that could not be fused together with its offset."""

from collections.abc import Callable

import numpy as np

from riskbound._models.base import Members
from riskbound._models.composite import partly_fused
from riskbound._tables.rows import Chunk, Rows
from riskbound._types import Floats, Table


class BeforeOffset(Members):
    """One model that is fused, at least in part, without the offset. That then shifts or scales its predictions."""

    inner: Members
    split: Callable[[Table], tuple[Table, Floats]]
    """Gives the model's own columns, and the offset."""
    multiplies: bool
    """Whether the model has a log link."""
    replaced: float
    """The constant in the model's raw output whose place the offset takes."""

    chunk_values = 1 << 17

    @property
    def path(self) -> str:
        return f"{partly_fused(self.inner)}, with the offset applied afterwards"

    def _predict(self, rows: Rows) -> Floats:
        features, offset = self.split(rows.table)
        predictions = self.inner.evaluate(Chunk(features, rows.span.start))
        shift = offset[:, np.newaxis] - self.replaced
        return predictions * np.exp(shift) if self.multiplies else predictions + shift
