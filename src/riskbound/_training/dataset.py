"""Labelled rows, and the ways to divide them that keep each group on one side."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskbound._tables.frames import copy_table, count_rows, take_rows
from riskbound._tables.vectors import require_aligned
from riskbound._types import Floats, Indices, Table
from riskbound._validation import as_finite, as_groups

_LARGEST_LABEL = 1e100


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Table
    y: Floats
    groups: Indices | None = None
    """Codes into `group_ids`."""
    group_ids: np.ndarray | None = None
    labelled: bool = True
    """Otherwise y is all zero."""

    @classmethod
    def read(cls, X: Table, y: ArrayLike | None, groups: ArrayLike | None) -> "Dataset":
        """The user's arguments, checked. The rows are not copied."""
        require_aligned(X=X, y=y, groups=groups)
        size = count_rows(X)
        labels = np.zeros(size) if y is None else as_finite(y, "y", size)
        if size == 0:
            raise ValueError("X has no rows (0 samples). Give labelled rows to train or calibrate on.")
        largest = max(labels.max(), -labels.min())
        if largest and not 1 / _LARGEST_LABEL <= largest <= _LARGEST_LABEL:
            raise ValueError(
                f"The largest label has a size of {largest:.3g}, so squared errors would leave the range of floats. "
                "Rescale y so that it lies between 1e-100 and 1e100."
            )
        ids, codes = (None, None) if groups is None else as_groups(groups, size)
        return cls(X, labels, codes, ids, y is not None)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Indices) -> "Dataset":
        """A copy of some rows."""
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, X=take_rows(self.X, rows), y=self.y[rows], groups=groups)

    def copy(self) -> "Dataset":
        """Rows that the user's later changes to their arrays cannot reach."""
        return replace(self, X=copy_table(self.X), y=self.y.copy())

    def ids(self) -> np.ndarray | None:
        """Each row's group, as the user wrote it."""
        return None if self.group_ids is None else self.group_ids[self.groups]

    def units(self) -> tuple[Indices, int]:
        """Each row's group, numbered from 0, and their count. Without groups each row is its own."""
        if self.groups is None:
            return np.arange(len(self)), len(self)
        distinct, units = np.unique(self.groups, return_inverse=True)
        return units, len(distinct)

    def require_units(self, needed: int, purpose: str) -> None:
        count = self.units()[1]
        if count < needed:
            noun = "sample" if self.groups is None else "group"
            raise ValueError(
                f"{purpose} needs at least {needed} {noun}s, but got {count} {noun}(s). Give more."
            )

    def split(self, size: Any, rng: np.random.Generator | None) -> tuple[Indices, Indices]:
        """The rows kept, and those set aside: a share or a number. Without rng, the last are set aside."""
        wanted = _count_to_set_aside(size, len(self))
        if wanted == 0:
            return np.arange(len(self)), np.arange(0)
        self.require_units(2, "Setting rows aside")
        units, count = self.units()
        if rng is None:
            last_seen = np.empty(count, np.intp)
            last_seen[units] = np.arange(len(self))
            order = np.argsort(-last_seen)
        else:
            order = rng.permutation(count)
        # A fixed number of groups, since stopping at a number of rows would favour large groups.
        aside = np.zeros(count, bool)
        aside[order[: min(count - 1, -(-wanted * count // len(self)))]] = True
        return np.flatnonzero(~aside[units]), np.flatnonzero(aside[units])


def _count_to_set_aside(size: Any, total: int) -> int:
    if isinstance(size, numbers.Integral) and 0 <= int(size) < total:
        return int(size)
    if isinstance(size, numbers.Real) and 0 <= float(size) < 1:
        return math.ceil(round(float(size) * total, 6))
    raise ValueError(
        f"calibration_size is {size!r}. Give a share below 1, or a number of rows below {total}."
    )
