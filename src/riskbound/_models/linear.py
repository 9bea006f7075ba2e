"""Linear models as one product."""

import numpy as np

from riskbound._models.base import FusedMembers
from riskbound._models.links import Link
from riskbound._models.routines import WeightedSums, require_finite_inputs
from riskbound._tables.rows import Chunk, Rows
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Floats, Indices


class LinearMembers(FusedMembers):
    weights: Floats
    """(features, members)."""
    intercepts: Floats
    origin: str
    """The name of the models' class."""
    log_link: bool = False

    def __post_init__(self) -> None:
        self._derive(
            model=WeightedSums(self.weights, self.intercepts),
            transform=InputRules(Encoding.of_numbers(len(self.weights))),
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
        require_finite_inputs(X.data[None])
        return X @ self.weights + self.intercepts
