"""Single passes over a sequence."""

import numpy as np

from riskbound._kernels import _sequences
from riskbound._types import Flags, Floats, Indices


def all_finite(values: Floats) -> bool:
    """As `np.isfinite(values).all()`, in a fraction of its fixed cost and with no temporary."""
    return _sequences.all_finite(values.ravel("K"), values.size)


def number_distinct(keys: np.ndarray) -> tuple[Indices, Indices]:
    """The first row of each distinct integer, and each row's place among those."""
    codes, firsts = np.empty(len(keys), np.intp), np.empty(len(keys), np.intp)
    count = (
        _sequences.number_distinct(np.ascontiguousarray(keys, np.int64), codes, firsts) if len(keys) else 0
    )
    return firsts[:count], codes


def bet_on_change(
    missed: Flags, payoffs: Floats, wealth: Floats, seen: int, horizon: float, goal: float
) -> tuple[Floats, int | None]:
    """The bets' wealth after a batch, and the row at which it first reached the goal."""
    wealth = wealth.copy()
    row = _sequences.bet_on_change(missed.view(np.uint8), payoffs, wealth, seen, horizon, goal)
    return wealth, row if row >= 0 else None
