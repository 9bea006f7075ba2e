"""Linear models as one product."""

from functools import partial

import numpy as np

from riskbound._format.parts import require, require_shape
from riskbound._kernels.linear import Product
from riskbound._models.base import FusedMembers
from riskbound._models.links import Link
from riskbound._tables.rows import Chunk, Rows
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.input_rules import InputRules
from riskbound._transforms.operations import Require
from riskbound._types import Floats, Indices

_require_finite = Require(float(np.finfo(np.float64).max), allow_nan=False)


class LinearMembers(FusedMembers):
    weights: Floats
    """(features, members)."""
    intercepts: Floats
    origin: str
    """The name of the models' class."""
    log_link: bool = False

    def __post_init__(self) -> None:
        require_shape(self.intercepts, "intercepts", None)
        require_shape(self.weights, "weights", None, self.size)
        require(
            np.isfinite(self.weights).all() and np.isfinite(self.intercepts).all(),
            "a coefficient is not finite",
        )
        product = Product(np.ascontiguousarray(self.weights), np.ascontiguousarray(self.intercepts))
        self._derive(
            transform=InputRules(Encoding.of_numbers(len(self.weights))),
            model=partial(_multiply, product),
            link=Link("exp" if self.log_link else "identity"),
        )

    @property
    def size(self) -> int:
        return len(self.intercepts)

    @property
    def path(self) -> str:
        return f"fused: {self.origin} coefficients (one product)"

    def predict_by(self, rows: Rows, members: Indices) -> Floats:
        terms = self.transform(rows) * self.weights[:, members].T
        return self.link(terms.sum(axis=1) + self.intercepts[members])

    def _of_sparse(self, rows: Chunk) -> Floats:
        """SciPy adds a row's values in the order in which they are stored: sorted, that is the kernel's."""
        X = rows.table.astype(np.float64).sorted_indices()
        _require_finite(X.data[None])
        return X @ self.weights + self.intercepts


def _multiply(product: Product, matrix: np.ndarray) -> Floats:
    """A sum that is not finite reveals bad input, which spares good input a pass."""
    sums, all_finite = product.predict(matrix)
    if not all_finite:
        _require_finite(matrix)
    return sums
