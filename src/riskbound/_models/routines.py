"""The kernels that turn a matrix into raw predictions, in forms that a program can call and a file can hold."""

from dataclasses import field, replace
from functools import cached_property

import numpy as np

from riskbound._format.parts import require, require_shape
from riskbound._kernels.forest import Forest
from riskbound._kernels.linear import Product
from riskbound._kernels.program import Routine
from riskbound._kernels.trees import Trees
from riskbound._programs.symbolic import Symbolic
from riskbound._transforms.operations import LARGEST_FLOAT, Require
from riskbound._types import Floats, Indices

require_finite_inputs = Require(LARGEST_FLOAT, allow_nan=False)


class TreeSums(Routine):
    trees: Trees

    forest: Forest = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._derive(forest=Forest(self.trees))

    @property
    def routine(self) -> object:
        return self.forest.routine

    def __call__(self, matrix: np.ndarray) -> Floats:
        if isinstance(matrix, Symbolic):
            columns, sums = self.narrowed
            return matrix[:, columns].call(sums, len(self.trees.base))
        return self.forest.predict(matrix)

    @cached_property
    def narrowed(self) -> tuple[Indices, "TreeSums"]:
        """The columns that some split reads, and trees of just those. A vocabulary is mostly unused."""
        feature = self.trees.feature
        used = np.flatnonzero(np.bincount(feature + 1)[1:]) if feature.max(initial=-1) >= 0 else np.arange(1)
        if len(used) == self.trees.width:
            return used, self
        renumbered = np.where(feature < 0, -1, np.searchsorted(used, feature)).astype(np.int32)
        return used, TreeSums(replace(self.trees, feature=renumbered, width=len(used)))


class WeightedSums(Routine):
    weights: Floats
    """(inputs, outputs)."""
    intercepts: Floats

    _product: Product = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require_shape(self.intercepts, "intercepts", None)
        require_shape(self.weights, "weights", None, len(self.intercepts))
        require(
            np.isfinite(self.weights).all() and np.isfinite(self.intercepts).all(),
            "a coefficient is not finite",
        )
        self._derive(
            _product=Product(np.ascontiguousarray(self.weights), np.ascontiguousarray(self.intercepts))
        )

    @property
    def routine(self) -> object:
        return self._product.routine

    def __call__(self, matrix: np.ndarray) -> Floats:
        """A sum that is not finite reveals bad input, which spares good input a pass."""
        if isinstance(matrix, Symbolic):
            return require_finite_inputs(matrix).call(self, len(self.intercepts))
        sums, all_finite = self._product.predict(matrix)
        if not all_finite:
            require_finite_inputs(matrix)
        return sums
