"""Linear models as one product."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from scipy import sparse

from riskbound._format.parts import Part
from riskbound._kernels.linear import Product
from riskbound._kernels.trees import checked_array
from riskbound._tables.frames import as_table
from riskbound._tables.schema import Schema
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.input_rules import require_two_dimensions, require_within
from riskbound._types import Floats, Indices, Table

LARGEST_FLOAT = float(np.finfo(np.float64).max)


class LinearMembers(Part):
    weights: Floats
    """(features, members)."""
    intercepts: Floats
    origin: str
    """The name of the models' class."""
    log_link: bool = False

    _product: Product = field(init=False, repr=False)
    _encoding: Encoding = field(init=False, repr=False)

    chunk_cells = 1 << 20

    def __post_init__(self) -> None:
        weights = checked_array(self.weights, "weights", np.float64, 2)
        intercepts = checked_array(self.intercepts, "intercepts", np.float64, 1)
        if not (np.isfinite(weights).all() and np.isfinite(intercepts).all()):
            raise ValueError("The model is damaged: a coefficient is not finite.")
        if not (isinstance(self.origin, str) and isinstance(self.log_link, bool)):
            raise ValueError("The model is damaged: its origin or link is unknown.")
        self._derive(_product=Product(weights, intercepts), _encoding=Encoding((None,) * len(weights)))

    @property
    def size(self) -> int:
        return len(self.intercepts)

    @property
    def path(self) -> str:
        return f"fused: {self.origin} coefficients (one product)"

    def predict(self, X: Table) -> Floats:
        X = as_table(X)
        require_two_dimensions(X)
        return self._multiply_sparse(X) if sparse.issparse(X) else self._multiply(self._encoding.matrix(X))

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        return self._multiply(self._encoding.row(values, schema.names))

    def predict_by(self, X: Table, members: Indices) -> Floats:
        """Row i's prediction by member `members[i]`."""
        weights = self.weights[:, members].T
        terms = X.multiply(weights) if sparse.issparse(X) else self._encoding.matrix(X) * weights
        return self._linked(np.ravel(terms.sum(axis=1)) + self.intercepts[members])

    def _multiply(self, matrix: np.ndarray) -> Floats:
        sums, all_finite = self._product.predict(matrix)
        if not all_finite:
            require_within(matrix, LARGEST_FLOAT, allow_nan=False)
        return self._linked(sums)

    def _multiply_sparse(self, X: Table) -> Floats:
        """SciPy adds a row's cells in the order in which they are stored: sorted, that is the kernel's."""
        self._encoding.require_width(X.shape[1])
        X = X.astype(np.float64).sorted_indices()
        require_within(X.data[None], LARGEST_FLOAT, allow_nan=False)
        return self._linked(X @ self.weights + self.intercepts)

    def _linked(self, sums: Floats) -> Floats:
        return np.exp(sums, out=sums) if self.log_link else sums
