"""What every transform offers."""

import numpy as np

from riskbound._format.parts import Part
from riskbound._tables.rows import Chunk, Rows
from riskbound._types import Table


class Transform(Part):
    def __call__(self, rows: Rows) -> np.ndarray:
        """A float32 or float64 matrix in any memory order. It may be shared, and must not be written to."""
        raise NotImplementedError

    def matrix(self, X: Table) -> np.ndarray:
        return self(Chunk(X))
