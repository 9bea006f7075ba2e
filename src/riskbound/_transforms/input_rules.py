"""How a library reads a table: what it refuses, and what it takes as missing."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy import sparse

from riskbound._format.parts import Part
from riskbound._kernels.forest import all_within
from riskbound._tables.columns import kinds_of
from riskbound._tables.frames import as_table, column_names
from riskbound._tables.schema import Schema
from riskbound._transforms.encoding import Encoding
from riskbound._types import Floats, Indices, Table

SPARSE_RULES = ("zero", "missing", "refused")


class InputRules(Part):
    """Gives trees the numbers that their own library would have given them."""

    encoding: Encoding
    allow_nan: bool = True
    largest: float | None = None
    """The largest magnitude that is accepted, if there is one."""
    missing: tuple[float, float] | None = None
    """A closed range of numbers that count as missing."""
    absent: str = "zero"
    """What the empty cells of a sparse matrix are: "zero", "missing" or "refused"."""
    typed: bool = False
    """Whether a frame's columns must be numeric or categorical as in training, while arrays hold codes."""
    narrow_integers: bool = False
    """Whether an array of integers is rounded to float32."""

    _uncoded: Encoding = field(init=False, repr=False)
    _kinds: list[str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        bounds = (0.0, 0.0) if self.missing is None else self.missing
        if not (
            isinstance(self.encoding, Encoding)
            and all(isinstance(switch, bool) for switch in (self.allow_nan, self.typed, self.narrow_integers))
            and isinstance(self.largest, float | None)
            and isinstance(bounds, tuple)
            and [type(bound) for bound in bounds] == [float, float]
            and isinstance(self.absent, str)
            and self.absent in SPARSE_RULES
        ):
            raise ValueError("The model is damaged: its rules for reading a table make no sense.")
        self._derive(
            _uncoded=Encoding((None,) * self.encoding.width) if self.typed else self.encoding,
            _kinds=["number" if labels is None else "category" for labels in self.encoding.categories],
        )

    def matrix(self, X: Table) -> np.ndarray:
        X = as_table(X)
        if sparse.issparse(X):
            return self.dense(X, slice(None))
        if not isinstance(X, np.ndarray) and is_into_dataframe(X):
            if self.typed:
                self._require_kinds(X)
            return self._screen(self.encoding.matrix(X))
        require_two_dimensions(X)
        return self._screen(self._uncoded.matrix(self._narrowed(X)))

    def dense(self, X: Table, columns: Indices | slice) -> np.ndarray:
        """Some columns of a sparse matrix."""
        if self.absent == "refused":
            raise TypeError("X is sparse, but the model needs dense data. Convert it with X.toarray().")
        self.encoding.require_width(X.shape[1])
        if self.largest is not None:  # scikit-learn takes NaN from dense tables only
            require_within(X.data.astype(np.float64)[None], self.largest, allow_nan=False)
        cells = X[:, columns].tocoo()
        cells.sum_duplicates()
        matrix = np.full(cells.shape, np.nan if self.absent == "missing" else 0.0)
        matrix[cells.row, cells.col] = self._narrowed(cells.data)
        return self._screen(matrix)

    def row(self, values: Sequence[Any], schema: Schema) -> Floats:
        if schema.names is not None:
            return self._screen(self.encoding.row(values, schema.names))
        if self.narrow_integers:
            values = self._narrowed(np.asarray(values))
        return self._screen(self._uncoded.row(values))

    def _narrowed(self, array: Any) -> Any:
        return array.astype(np.float32) if self.narrow_integers and array.dtype.kind in "iu" else array

    def _require_kinds(self, X: Table) -> None:
        for position, (kind, trained) in enumerate(zip(kinds_of(X), self._kinds, strict=False)):
            if kind != trained:
                raise ValueError(
                    f"Column {(column_names(X) or ())[position]!r} of X has a dtype of the kind {kind!r}, but the "
                    f"model was trained on {trained!r} and refuses others. Give the column its training dtype."
                )

    def _screen(self, matrix: np.ndarray) -> np.ndarray:
        if self.largest is not None or not self.allow_nan:
            require_within(matrix, self.largest or np.inf, self.allow_nan)
        if self.missing is None:
            return matrix
        low, high = np.array(self.missing)  # Python floats would be rounded to a float32 matrix's type
        return np.where((low <= matrix) & (matrix <= high), np.nan, matrix)


def require_within(matrix: np.ndarray, largest: float, allow_nan: bool) -> None:
    if all_within(matrix, largest, allow_nan):
        return
    if not allow_nan and np.isnan(matrix).any():
        raise ValueError("Input X contains NaN, which the model does not accept. Impute or drop those rows.")
    raise ValueError(
        "Input X contains infinity or a value too large for the model. Repair or drop those rows."
    )


def require_two_dimensions(X: Table) -> None:
    if len(getattr(X, "shape", ())) != 2:
        raise ValueError("X is not a 2-D table. Reshape your data to one row per case: (rows, features).")
