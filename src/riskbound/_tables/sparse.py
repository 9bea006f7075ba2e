"""Sparse matrices, which `as_table` has put in the CSR format."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from riskbound._types import Floats, Indices, Table


def is_sparse(X: Table) -> bool:
    return type(X) is not np.ndarray and sparse.issparse(X)


def dense_columns(X: Table, columns: Indices, empty: float) -> Floats:
    """Some columns, with `empty` where no value is stored."""
    stored = X[:, columns].tocoo()
    stored.sum_duplicates()
    matrix = np.full(stored.shape, empty)
    matrix[stored.row, stored.col] = stored.data
    return matrix


def fullest_columns(tables: Sequence[Table], among: Sequence[int] | None, count: int) -> list[int]:
    allowed = np.arange(tables[0].shape[1]) if among is None else np.array(among, dtype=int)
    filled = np.sum([np.ravel((table != 0).sum(axis=0)) for table in tables], axis=0)[allowed]
    return np.sort(allowed[np.argsort(-filled, kind="stable")[:count]]).tolist()
