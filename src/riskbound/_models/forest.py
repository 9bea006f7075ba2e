"""Tree ensembles, of whatever library, in one flat form."""

from dataclasses import field, replace
from functools import cached_property

import numpy as np

from riskbound._format.parts import require
from riskbound._kernels.forest import Forest
from riskbound._kernels.trees import Trees
from riskbound._models.base import FusedMembers
from riskbound._models.links import Link
from riskbound._tables.rows import Chunk
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Floats, Indices

DENSE_VALUES = 1 << 22  # of a sparse matrix that are written out at once


class ForestMembers(FusedMembers):
    input_rules: InputRules
    trees: Trees
    origin: str
    """The name of the models' class."""

    _forest: Forest = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require(self.input_rules.encoding.width == self.trees.width, "its trees do not fit its columns")
        forest, link = Forest(self.trees), Link(self.trees.link, self.trees.single)
        self._derive(_forest=forest, transform=self.input_rules, model=forest.predict, link=link)

    @property
    def size(self) -> int:
        return len(self.trees.base)

    @property
    def path(self) -> str:
        return f"fused: {self.origin} trees ({self._forest.method})"

    def _of_sparse(self, rows: Chunk) -> Floats:
        columns, forest = self._narrow_form
        size = max(1, DENSE_VALUES // len(columns))
        return rows.stream_one(size, lambda chunk: forest.predict(self.input_rules.of_sparse(chunk, columns)))

    @cached_property
    def _narrow_form(self) -> tuple[Indices, Forest]:
        """The columns to write out, and trees that read just those. A vocabulary is mostly unused."""
        feature, width = self.trees.feature, self.trees.width
        used = np.flatnonzero(np.bincount(feature.clip(0), minlength=1))
        if not 0 < 2 * len(used) < width:
            return np.arange(width), self._forest
        renumbered = np.where(feature < 0, -1, np.searchsorted(used, feature)).astype(np.int32)
        return used, Forest(replace(self.trees, feature=renumbered, width=len(used)))
