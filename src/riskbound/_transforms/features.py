"""The user's table as numbers that our own helper models can learn from."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from riskbound._format.parts import Part, require
from riskbound._tables.frames import Name, take_columns
from riskbound._tables.labels import Label
from riskbound._transforms.encoding import Encoding
from riskbound._types import Floats, Table

_MOST_CATEGORIES = 250
_MOST_SPARSE_COLUMNS = 200


class Features(Part):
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
        if sparse.issparse(tables[0]):
            allowed = np.arange(tables[0].shape[1]) if positions is None else np.array(positions, dtype=int)
            filled = sum(np.ravel((table != 0).sum(axis=0)) for table in tables)[allowed]  # type: ignore[index]
            positions = np.sort(allowed[np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS]]).tolist()
        if positions is not None:
            tables = tuple(take_columns(table, positions) for table in tables)
        counts = zip(*map(_count_categories, tables), strict=True)
        encoding = Encoding(tuple(_common_labels(column, rarest) for column in counts), lenient=True)
        return cls(encoding, None if positions is None else tuple(positions))

    def matrix(self, X: Table) -> np.ndarray:
        return self.encoding.matrix(X if self.positions is None else take_columns(X, self.positions))

    def row(self, values: Sequence[Any], names: Sequence[Name] | None = None) -> Floats:
        if self.positions is not None:
            values, names = (
                [values[at] for at in self.positions],
                names and [names[at] for at in self.positions],
            )
        return self.encoding.row(values, names)


def _count_categories(X: Table) -> list[Counter[Label] | None]:
    encoding = Encoding.learn(X)
    counts: list[Counter[Label] | None] = [
        None if labels is None else Counter() for labels in encoding.categories
    ]
    if any(encoding.categories):
        for position, codes in enumerate(encoding.matrix(X).T):
            if labels := encoding.categories[position]:
                seen = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(labels))
                counts[position] = Counter(dict(zip(labels, seen.tolist(), strict=True)))
    return counts


def _common_labels(counts: Sequence[Counter[Label] | None], rarest: int) -> tuple[Label, ...] | None:
    pooled = sum(filter(None, counts), Counter[Label]())
    if not pooled and None in counts:
        return None
    return tuple(label for label, count in pooled.most_common(_MOST_CATEGORIES) if count >= rarest)
