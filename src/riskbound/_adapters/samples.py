"""Chooses the real rows on which models are read and verified."""

import numpy as np

from riskbound._tables.columns import Column
from riskbound._tables.frames import count_columns, count_rows, evenly_spaced, take_rows
from riskbound._tables.rows import Chunk
from riskbound._tables.sparse import is_sparse
from riskbound._types import Indices, Table

REAL_ROWS = 64


_MOST_SEARCHED, _MOST_VARIED = 20_000, 256


def some_rows(X: Table) -> Table:
    return take_rows(X, evenly_spaced(count_rows(X), REAL_ROWS))


def varied_rows(X: Table) -> Table:
    """Some rows, and others that show each column's labels, its kinds of missing value and its extremes."""
    if is_sparse(X) or not count_columns(X):
        return some_rows(X)
    searched = evenly_spaced(count_rows(X), _MOST_SEARCHED)
    gaps, others = zip(*map(_telling_rows, Chunk(take_rows(X, searched)).columns()), strict=True)
    chosen = np.unique(np.concatenate(others))
    chosen = np.concatenate([*gaps, chosen[evenly_spaced(len(chosen), _MOST_VARIED)]])
    return take_rows(X, np.union1d(searched[chosen], evenly_spaced(count_rows(X), REAL_ROWS)))


def _telling_rows(column: Column) -> tuple[Indices, Indices]:
    """The first row with each kind of gap, and those with the extremes or the first labels."""
    if column.kind in ("number", "time"):
        values = column.numbers().astype(np.float64)
        missing = np.isnan(values)
        return np.flatnonzero(missing)[:1], np.where(missing, -np.inf, [values, -values]).argmax(axis=1)
    labels, places = column.factorize()
    gaps = np.flatnonzero(np.array([*(label is None for label in labels), True])[places])
    objects = np.asarray(column.values, object)[gaps] if column.kind == "object" else gaps[:1]
    kinds = np.unique([value is None for value in objects], return_index=True)[1]
    return gaps[kinds], np.unique(places, return_index=True)[1][:REAL_ROWS]
