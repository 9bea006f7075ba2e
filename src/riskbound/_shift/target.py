"""The rows of the population that a model is to be judged on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskbound._tables.frames import Name, count_rows, take_rows
from riskbound._tables.schema import Schema
from riskbound._types import Indices, Model, Table

_MOST_ROWS = 20_000  # from each side, to learn from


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
        positions = [at for at, name in enumerate(names) if name not in ignore] if ignore else None
        rows = sample_rows(count_rows(X))
        return cls(take_rows(X, rows), rows, ignore, positions, classifier)


def sample_rows(size: int) -> Indices:
    if size <= _MOST_ROWS:
        return np.arange(size)
    return np.sort(np.random.default_rng(SEED).choice(size, _MOST_ROWS, replace=False))
