"""The background's usual values, and moves away from them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskbound._tables import assembly
from riskbound._tables.frames import (
    Name,
    count_rows,
    names_of,
    position_of,
    sample_of,
    take_columns,
    take_rows,
    with_numbers,
)
from riskbound._types import Floats, Table

_MOST_VALUES, _FEWEST_ROWS = 1 << 22, 1000  # to measure the background on


@dataclass(frozen=True, eq=False)
class Shifts:
    names: Sequence[Name]
    """An array's columns go by position."""
    medians: Floats
    deviations: Floats
    """NaN for a feature that is not a number, or is constant."""
    seed: int

    @classmethod
    def learn(cls, X: Table, names: Sequence[Name] | None, rng: np.random.Generator) -> "Shifts":
        numbers = assembly.as_numbers(
            take_rows(X, sample_of(count_rows(X), max(_FEWEST_ROWS, _MOST_VALUES // X.shape[1]), rng))
        )
        filled = ~np.isnan(numbers).all(axis=0)  # NumPy would warn of the others, such as columns of text
        medians, deviations = np.full((2, numbers.shape[1]), np.nan)
        with np.errstate(all="ignore"):
            medians[filled] = np.nanmedian(numbers[:, filled], axis=0)
            deviations[filled] = np.nanstd(numbers[:, filled] - medians[filled], axis=0)
        deviations[deviations == 0] = np.nan
        return cls(names or names_of(X), medians, deviations, int(rng.integers(2**63)))

    @property
    def immovable(self) -> tuple[Name, ...]:
        return tuple(self.names[at] for at in np.flatnonzero(np.isnan(self.deviations)).tolist())

    def positions(self, features: Iterable[Any] | None) -> list[int]:
        """Of the features named, or of all that can move."""
        if features is None:
            positions = np.flatnonzero(~np.isnan(self.deviations)).tolist()
        else:
            listed = [features] if np.isscalar(features) else features
            positions = list(dict.fromkeys(map(self._position, listed)))
        if not positions:
            raise ValueError("There is no feature to shift. It takes a number that varies in the background.")
        return positions

    def apply(self, X: Table, positions: Sequence[int], shift: float, noise: float) -> Table:
        """A feature's draws are the same whichever others move. A missing value stays missing."""
        if not (math.isfinite(shift) and 0 <= noise < math.inf):
            raise ValueError(
                f"shift is {shift!r} and noise is {noise!r}. Give finite numbers, and a noise of 0 or more."
            )
        moved = {}
        for position, numbers in zip(
            positions, assembly.as_numbers(take_columns(X, positions)).T, strict=True
        ):
            draws = np.random.default_rng([self.seed, position]).normal(shift, noise, count_rows(X))
            moved[position] = numbers + draws * self.deviations[position]
        return with_numbers(X, moved)

    def _position(self, feature: Any) -> int:
        position = position_of(self.names, feature, "features")
        if np.isnan(self.deviations[position]):
            raise ValueError(
                f"{feature!r} has no standard deviation to shift it by. Choose a number that varies in the "
                "background."
            )
        return position
