"""Tree ensembles, of whatever library, in one flat form."""

from collections.abc import Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from riskbound._format.parts import Part
from riskbound._kernels.forest import Forest
from riskbound._kernels.trees import Trees
from riskbound._tables.schema import Schema
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Floats, Indices, Table

DENSE_CELLS = 1 << 22  # of a sparse matrix that are written out at once


class ForestMembers(Part):
    input_rules: InputRules
    trees: Trees
    origin: str
    """The name of the models' class."""

    _forest: Forest = field(init=False, repr=False)

    chunk_cells = 1 << 20

    def __post_init__(self) -> None:
        if not (
            isinstance(self.input_rules, InputRules)
            and isinstance(self.trees, Trees)
            and isinstance(self.origin, str)
            and self.input_rules.encoding.width == self.trees.width
        ):
            raise ValueError("The model is damaged: its trees do not fit its columns.")
        self._derive(_forest=Forest(self.trees))

    @property
    def size(self) -> int:
        return len(self.trees.base)

    @property
    def path(self) -> str:
        return f"fused: {self.origin} trees ({self._forest.method})"

    def predict(self, X: Table) -> Floats:
        if sparse.issparse(X):
            return self._predict_sparse(X.tocsr())
        return self._forest.predict(self.input_rules.matrix(X))

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        return self._forest.predict(self.input_rules.row(values, schema))

    def _predict_sparse(self, X: Table) -> Floats:
        columns, forest = self._narrow_form
        step = max(1, DENSE_CELLS // len(columns))
        chunks = (X[start : start + step] for start in range(0, max(1, X.shape[0]), step))
        return np.vstack([forest.predict(self.input_rules.dense(chunk, columns)) for chunk in chunks])

    @cached_property
    def _narrow_form(self) -> tuple[Indices, Forest]:
        """The columns to write out, and trees that read just those. A vocabulary is mostly unused."""
        feature, width = self.trees.feature, self.trees.width
        used = np.flatnonzero(np.bincount(feature.clip(0), minlength=1))
        if not 0 < 2 * len(used) < width:
            return np.arange(width), self._forest
        renumbered = np.where(feature < 0, -1, np.searchsorted(used, feature)).astype(np.int32)
        return used, Forest(replace(self.trees, feature=renumbered, width=len(used)))
