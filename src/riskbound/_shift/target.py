"""The rows of the population that a model is to be judged on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskbound._tables.frames import Name, count_rows, take_rows
from riskbound._tables.labels import Segments
from riskbound._tables.schema import Schema
from riskbound._types import Floats, Indices, Model, Table

_MOST_ROWS = 20_000  # from each side, to learn from


_ROWS_OF_WIDEST, _MOST_CELLS = 5000, 2_000_000
SEED = 0  # fixed, so that a report, a curve and an adapted model of the same rows share their weights


@dataclass(frozen=True, eq=False)
class TargetSample:
    """A copy of as many target rows as learning needs, and how to learn from them."""

    X: Table
    rows: Indices
    """Their places in the whole target table."""
    ignore: tuple[Name, ...]
    positions: list[int] | None
    """The columns that are not ignored, or None for all."""
    classifier: Model

    @classmethod
    def of(cls, X: Table, schema: Schema, ignore: Sequence[Name], classifier: Model) -> "TargetSample":
        ignore = (ignore,) if isinstance(ignore, str | int) else tuple(ignore)
        names = schema.names or range(schema.width or 0)
        if unknown := [name for name in ignore if name not in names]:
            raise ValueError(
                f"ignore has {unknown}, which are not columns of X. Use names, or an array's positions."
            )
        if classifier is not None and not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f"{type(classifier).__name__} has no predict_proba. Give a probabilistic classifier."
            )
        ignore = tuple(names[names.index(name)] for name in ignore)  # type: ignore[arg-type]
        positions = [at for at, name in enumerate(names) if name not in ignore] if ignore else None
        rows = sample_rows(X)
        return cls(take_rows(X, rows), rows, ignore, positions, classifier)


def sample_rows(X: Table) -> Indices:
    """As many rows as are worth learning from. Boosting copies its input several times, so wide tables give fewer."""
    size, width = (
        count_rows(X),
        X.shape[1] if len(getattr(X, "shape", ())) == 2 and not sparse.issparse(X) else 1,
    )
    most = min(_MOST_ROWS, max(_ROWS_OF_WIDEST, _MOST_CELLS // max(width, 1)))
    return (
        np.arange(size)
        if size <= most
        else np.sort(np.random.default_rng(SEED).choice(size, most, replace=False))
    )


def stratified_sample(weights: Floats, segments: Segments | None, size: int) -> tuple[Indices, Indices]:
    """About `size` rows, and for every row the place among them of one with its segment and a similar weight."""
    picked, stand_in = list[int](), np.empty(len(weights), np.intp)
    for rows in [np.arange(len(weights))] if segments is None else segments.values():
        rows, count = rows[np.argsort(weights[rows], kind="stable")], -(-len(rows) * size // len(weights))
        stand_in[rows] = len(picked) + np.arange(len(rows)) * count // len(rows)
        picked += rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)].tolist()
    return np.array(picked), stand_in
