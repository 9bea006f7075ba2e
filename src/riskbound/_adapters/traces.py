"""What a fitted model keeps of its training rows, set beside some given rows."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from riskbound._types import Floats, Table

_MOST_TREES, _FEWEST_TREES, _MOST_VISITS = 48, 2, 400_000


class Leaves(NamedTuple):
    """One tree. Arrays other than `reached` have an entry for each of its nodes or leaves."""

    reached: np.ndarray
    """The entry that each given row ends in."""
    counts: np.ndarray
    """The training rows that ended there, or their weight. It is 0 for a split."""
    means: np.ndarray | None = None
    """Their mean label, less the steps of the earlier trees. None if the tree does not tell."""
    steps: np.ndarray | None = None
    """What boosting adds to the prediction."""


class TreeTrace(NamedTuple):
    trees: Sequence[Leaves]
    y: Floats
    """The given labels, less the constant that boosting starts from."""
    drawn: float = 1.0
    """The share of the training rows that each tree drew at random."""


class LinearTrace(NamedTuple):
    """On the training rows, `X.T @ errors` is a combination of the penalty's gradients."""

    X: Table
    errors: Floats
    columns: np.ndarray
    """The positions of the columns that this holds for."""
    gradients: Floats
    """A column for each term of the penalty, with a row for each column of X."""
    intercept: bool
    """Whether the errors also add up to 0."""


class StoredTrace(NamedTuple):
    X: Table
    y: Floats
    stored_X: Table
    stored_y: Floats | None = None


Trace: TypeAlias = TreeTrace | LinearTrace | StoredTrace
"""Each holds the given rows as the model itself receives them, after any steps before it."""


def trees_to_read(rows: int) -> int:
    """The more rows there are, the fewer trees are read, which bounds the cost."""
    return min(_MOST_TREES, max(_FEWEST_TREES, _MOST_VISITS // rows))


def unshrunk(steps: np.ndarray, counts: np.ndarray, rate: float, l2: float = 0.0) -> np.ndarray:
    """The mean errors that gave these boosting steps, at a learning rate and an L2 penalty."""
    return steps / rate * (counts + l2) / np.where(counts > 0, counts, 1)
