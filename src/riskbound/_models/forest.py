"""Tree ensembles, of whatever library, in one flat form."""

from dataclasses import field

from riskbound._format.parts import require
from riskbound._kernels.trees import Trees
from riskbound._models.base import FusedMembers
from riskbound._models.links import Link
from riskbound._models.routines import TreeSums
from riskbound._tables.rows import Chunk
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Floats

DENSE_VALUES = 1 << 22  # of a sparse matrix that are written out at once


class ForestMembers(FusedMembers):
    input_rules: InputRules
    trees: Trees
    origin: str
    """The name of the models' class."""

    model: TreeSums = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require(self.input_rules.encoding.width == self.trees.width, "its trees do not fit its columns")
        link = Link(self.trees.link, self.trees.single)
        self._derive(transform=self.input_rules, model=TreeSums(self.trees), link=link)

    @property
    def size(self) -> int:
        return len(self.trees.base)

    @property
    def path(self) -> str:
        return f"fused: {self.origin} trees ({self.model.forest.method})"

    def _of_sparse(self, rows: Chunk) -> Floats:
        columns, sums = self.model.narrowed
        size = max(1, DENSE_VALUES // len(columns))
        return rows.stream_one(size, lambda chunk: sums(self.input_rules.of_sparse(chunk, columns)))
