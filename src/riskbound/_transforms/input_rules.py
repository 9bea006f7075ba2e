"""How a library reads a table: what it refuses, and what it takes as missing."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Literal, TypeAlias

import numpy as np

from riskbound._tables.columns import kind_of
from riskbound._tables.frames import Name
from riskbound._tables.rows import Chunk, Rows
from riskbound._tables.sparse import dense_columns, is_sparse
from riskbound._transforms.base import Transform
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.operations import Chain, MarkMissing, Operation, Require
from riskbound._types import Indices

SparseRule: TypeAlias = Literal["zero", "missing", "refused"]


class InputRules(Transform):
    """Gives trees the numbers that their own library would have given them."""

    encoding: Encoding
    allow_nan: bool = True
    largest: float | None = None
    """The largest magnitude that is accepted, if there is one."""
    missing: tuple[float, float] | None = None
    """A closed range of numbers that count as missing."""
    absent: SparseRule = "zero"
    """What a sparse matrix holds where it stores no value."""
    typed: bool = False
    """Whether a frame's columns must be numeric or categorical as in training, while arrays hold codes."""
    narrow_integers: bool = False
    """Whether an array of integers is rounded to float32."""

    _for_arrays: Encoding = field(init=False, repr=False)
    _kinds: list[str] = field(init=False, repr=False)
    screen: Chain = field(init=False, repr=False)
    """What is refused and marked as missing in the encoded matrix."""

    def __post_init__(self) -> None:
        steps: list[Operation] = [] if self.missing is None else [MarkMissing(*self.missing)]
        if self.largest is not None or not self.allow_nan:
            steps.insert(0, Require(self.largest or np.inf, self.allow_nan))
        self._derive(
            _for_arrays=Encoding.of_numbers(self.encoding.width) if self.typed else self.encoding,
            _kinds=["number" if labels is None else "category" for labels in self.encoding.categories],
            screen=Chain(tuple(steps)),
        )

    def __call__(self, rows: Rows) -> np.ndarray:
        if isinstance(rows, Chunk):
            if is_sparse(rows.table):
                return self.of_sparse(rows, np.arange(self.encoding.width))
            if rows.grid() is not rows.table:
                raise ValueError(
                    "X is not a 2-D table. Reshape your data to one row per case: (rows, features)."
                )
            if self.typed and rows.names is not None:
                self._require_kinds(rows.names, rows.dtypes())
        return self._finish(rows, self.encoding_for(rows.labelled)(rows))

    def encoding_for(self, labelled: bool) -> Encoding:
        return self.encoding if labelled else self._for_arrays

    def of_sparse(self, rows: Rows, columns: Indices) -> np.ndarray:
        if self.absent == "refused":
            raise TypeError("X is sparse, but the model needs dense data. Convert it with X.toarray().")
        self.encoding.require_width(rows.table.shape[1])
        if self.largest is not None:  # scikit-learn takes NaN from dense tables only
            Require(self.largest, allow_nan=self.absent == "missing")(
                rows.table.data.astype(np.float64)[None]
            )
        return self._finish(
            rows, dense_columns(rows.table, columns, np.nan if self.absent == "missing" else 0.0)
        )

    def _finish(self, rows: Rows, matrix: np.ndarray) -> np.ndarray:
        return self.screen(
            matrix.astype(np.float32) if self.narrow_integers and rows.holds_integers() else matrix
        )

    def _require_kinds(self, names: Sequence[Name], dtypes: list[Any]) -> None:
        for name, kind, trained in zip(names, map(kind_of, dtypes), self._kinds, strict=False):
            if kind != trained:
                raise ValueError(
                    f"Column {name!r} of X has a dtype of the kind {kind!r}, but the model was trained on "
                    f"{trained!r} and refuses others. Give the column its training dtype."
                )
