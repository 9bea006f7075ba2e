"""The user's table as numbers that our own helper models can learn from."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound._format.parts import require
from riskbound._tables.columns import NUMBERS, TIMES, Column
from riskbound._tables.frames import as_table, take_columns
from riskbound._tables.labels import Label, as_codes, as_label
from riskbound._tables.rows import Chunk, Rows
from riskbound._tables.sparse import fullest_columns, is_sparse
from riskbound._transforms.base import Transform
from riskbound._transforms.encoding import LARGEST_FLOAT32, Encoding
from riskbound._types import Table

_MOST_CATEGORIES = 250
_MOST_SPARSE_COLUMNS = 200


class Features(Transform):
    """Some columns of a table, encoded.

    A rare category counts as missing. Nothing can be learned from it, and it may be a name or an id, which
    must not end up in a model file.
    """

    encoding: Encoding
    positions: tuple[int, ...] | None = None
    """The columns used, or None for all."""

    def __post_init__(self) -> None:
        require(min(self.positions or (), default=0) >= 0, "a column's position is negative")

    @classmethod
    def learn(cls, *tables: Table, positions: Sequence[int] | None = None, rarest: int = 5) -> "Features":
        """Features that suit all the tables alike. Of a wide sparse matrix, the fullest columns are used."""
        tables = tuple(map(as_table, tables))
        if is_sparse(tables[0]):
            positions = fullest_columns(tables, positions, _MOST_SPARSE_COLUMNS)
        if positions is not None:
            tables = tuple(take_columns(table, positions) for table in tables)
        counts = zip(*map(_count_categories, tables), strict=True)
        encoding = Encoding(tuple(_common_labels(column, rarest) for column in counts), lenient=True)
        return cls(encoding, None if positions is None else tuple(positions))

    def __call__(self, rows: Rows) -> np.ndarray:
        return self.encoding(rows if self.positions is None else rows.select(self.positions))


def _count_categories(X: Table) -> list[Counter[Label] | None]:
    if is_sparse(X):
        return [None] * X.shape[1]
    if (numbers := (rows := Chunk(X)).numbers()) is not None:
        return [None if usable else Counter() for usable in _has_usable_number(numbers).tolist()]
    return list(map(_count_labels, rows.columns()))


def _has_usable_number(numbers: np.ndarray) -> Any:
    return (np.abs(numbers, dtype=np.float64) <= LARGEST_FLOAT32).any(axis=0)


def _count_labels(column: Column) -> Counter[Label] | None:
    """None for numbers and times. Other objects, and a column of nothing but missing values, have no labels.

    They come in order of first appearance, so that ties do not depend on what the labels are called.
    """
    if column.kind in ("number", "time"):
        return None if _has_usable_number(column.numbers()) else Counter()
    labels, places = column.factorize()
    used, codes = as_codes(places, "X")
    counts = {
        labels[at]: count
        for at, count in zip(used, np.bincount(codes), strict=True)
        if at >= 0 and labels[at] is not None
    }
    if column.kind != "category" and counts and all(isinstance(label, NUMBERS + TIMES) for label in counts):
        return None
    plain = column.kind == "category" or all(
        isinstance(label, (str, bytes, *NUMBERS, *TIMES)) for label in counts
    )
    return Counter({as_label(label): count for label, count in counts.items() if plain})


def _common_labels(counts: Sequence[Counter[Label] | None], rarest: int) -> tuple[Label, ...] | None:
    pooled = sum(filter(None, counts), Counter[Label]())
    if not pooled and None in counts:
        return None
    return tuple(label for label, count in pooled.most_common(_MOST_CATEGORIES) if count >= rarest)
