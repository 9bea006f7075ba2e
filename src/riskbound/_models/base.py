"""Fitted models that predict together: fused into flat forms, or running their own `predict`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import ClassVar

import numpy as np

from riskbound._format.parts import Part
from riskbound._models.links import Link
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.frames import copy_table
from riskbound._tables.recorded import RecordedMatrix
from riskbound._tables.rows import MOST_ROWS, Chunk, Rows
from riskbound._tables.sparse import is_sparse
from riskbound._transforms.base import Transform
from riskbound._transforms.operations import LARGEST_FLOAT, Require
from riskbound._types import Floats, Indices, Model, Table
from riskbound._validation import as_vector, require_finite

_FEWEST_ROWS = 16


class Members(Part):
    chunk_values: ClassVar[int] = 1 << 22
    """How many predictions (rows times models) are best asked for at once."""
    takes_no_rows: ClassVar[bool] = False
    """Whether an empty table may be passed on. The user's own models refuse one."""

    @property
    def size(self) -> int:
        """The number of models."""
        return 1

    @property
    def path(self) -> str:
        """How predictions are made and why, starting with "fused", "partly fused" or "native"."""
        raise NotImplementedError

    def _predict(self, rows: Rows) -> Floats:
        raise NotImplementedError

    def evaluate(self, rows: Rows) -> Floats:
        """C-ordered (rows, size) predictions, for rows whose columns are in training order."""
        return self._predict(rows) if rows.size or self.takes_no_rows else np.empty((0, self.size))

    def __call__(self, rows: Rows) -> Floats:
        """As `evaluate`, refusing any prediction that is not finite."""
        predictions = self.evaluate(rows)
        if isinstance(predictions, Symbolic):
            return Require(LARGEST_FLOAT, allow_nan=False)(predictions)
        return require_finite(predictions, "The model's prediction", rows.span.start)

    def predict(self, X: Table) -> Floats:
        return self.evaluate(RecordedMatrix(X) if isinstance(X, Symbolic) else Chunk(X))

    def predict_by(self, rows: Rows, members: Indices) -> Floats:
        """Row i's prediction by member `members[i]`."""
        return np.take_along_axis(self(rows), members[:, np.newaxis], axis=1)[:, 0]

    def predict_all(self, rows: Chunk) -> Floats:
        """The first member's predictions for a table of any length."""
        return rows.stream_one(self.chunk_rows(), lambda chunk: self(chunk)[:, 0])

    def chunk_rows(self, width: int = 0) -> int:
        """How many rows to score at once, where each takes `width` numbers, and at least one for each member."""
        return max(_FEWEST_ROWS, min(MOST_ROWS, self.chunk_values // max(self.size, width)))


def path_of(main: Members, *others: Members | None) -> str:
    """The path of the models that take most of the time, with those of any others that run some Python."""
    return combined_path([main, *(each for each in others if each and not each.path.startswith("fused"))])


def combined_path(groups: Iterable[Members]) -> str:
    """The path of models that score together. It starts with "fused" only if each of theirs does."""
    paths = dict.fromkeys(group.path for group in groups)
    kinds = {path.partition(":")[0] for path in paths}
    return "partly fused: " * (len(kinds) > 1) + "; ".join(paths)


class FusedMembers(Members):
    """Three separate parts: a transform from table to matrix, a model of the matrix, and a link."""

    transform: Transform = field(init=False, repr=False)
    model: Callable[[np.ndarray], Floats] = field(init=False, repr=False)
    link: Link = field(init=False, repr=False)

    chunk_values, takes_no_rows = 1 << 20, True

    def _predict(self, rows: Rows) -> Floats:
        if isinstance(rows, Chunk) and is_sparse(rows.table):
            return self.link(self._of_sparse(rows))
        return self.link(self.model(self.transform(rows)))

    def _of_sparse(self, rows: Chunk) -> Floats:
        """The model's raw output, without writing out the whole matrix."""
        raise NotImplementedError


class NativeMembers(Members):
    """Models that run their own `predict`."""

    models: Sequence[Model]
    reason: str

    @property
    def size(self) -> int:
        return len(self.models)

    @property
    def path(self) -> str:
        return f"native: {self.reason}"

    def _predict(self, rows: Rows) -> Floats:
        # Each gets a copy, since a step with copy=False writes to its input.
        own = (model.predict(copy_table(rows.table)) for model in self.models)
        return np.stack([as_vector(column, "The model's prediction") for column in own], axis=1)
