"""The rows of the population that a model is to be judged on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riskbound._tables.frames import (
    Name,
    count_columns,
    count_rows,
    names_of,
    position_of,
    same_table,
    sample_of,
    take_rows,
)
from riskbound._tables.labels import Segments
from riskbound._tables.schema import Schema
from riskbound._tables.sparse import is_sparse
from riskbound._types import Flags, Floats, Indices, Table, Weighting

_MOST_ROWS = 20_000  # from each side, to learn from


_ROWS_OF_WIDEST, _MOST_VALUES = 5000, 2_000_000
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
    classifier: Any

    @classmethod
    def of(cls, X: Table, schema: Schema, ignore: Sequence[Name], classifier: Any) -> "TargetSample":
        if count_rows(X) == 0:
            raise ValueError("X has no rows, so there is no population to speak of. Give target rows.")
        names, listed = schema.names or names_of(X), (ignore,) if isinstance(ignore, str | int) else ignore
        ignore = tuple(names[position_of(names, name, "ignore")] for name in listed)
        if classifier is not None and not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f"{type(classifier).__name__} has no predict_proba. Give a probabilistic classifier."
            )
        positions = [at for at, name in enumerate(names) if name not in ignore] if ignore else None
        rows = sample_rows(X)
        return cls(take_rows(X, rows), rows, ignore, positions, classifier)

    def same_as(self, other: "TargetSample") -> bool:
        return (
            self.ignore == other.ignore
            and self.classifier is other.classifier
            and same_table(self.X, other.X)
        )


def sample_rows(X: Table) -> Indices:
    """As many rows as are worth learning from. Boosting copies its input several times, so wide tables give fewer."""
    size, width = count_rows(X), 1 if is_sparse(X) else count_columns(X) or 1
    most = min(_MOST_ROWS, max(_ROWS_OF_WIDEST, _MOST_VALUES // width))
    return sample_of(size, most, np.random.default_rng(SEED))


def stratified_sample(weights: Floats, segments: Segments | None, size: int) -> tuple[Indices, Indices]:
    """About `size` rows, and for every row the place among them of one with its segment and a similar weight."""
    picked, stand_in = list[int](), np.empty(len(weights), np.intp)
    for rows in [np.arange(len(weights))] if segments is None else segments.values():
        rows, count = rows[np.argsort(weights[rows], kind="stable")], -(-len(rows) * size // len(weights))
        stand_in[rows] = len(picked) + np.arange(len(rows)) * count // len(rows)
        picked += rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)].tolist()
    return np.array(picked), stand_in


@dataclass(frozen=True, eq=False)
class Target:
    """The population to speak of, where it is not the calibration rows' own."""

    weights: Floats
    """Of the calibration rows."""
    own_weights: Floats
    """Of the target rows."""
    weighting: Weighting = "given"
    unseen: Flags | None = None
    """Target rows that count as misses whatever their weight."""
    ignored: tuple[Name, ...] = ()
    error_scores: "ErrorScores | None" = None


class ErrorScores(NamedTuple):
    """Cross-fitted scores that rise with a row's error, one column for each, and what a band is drawn around."""

    of_calibration: Floats
    of_target: Floats
    target_X: Table
    target_prediction: Floats
