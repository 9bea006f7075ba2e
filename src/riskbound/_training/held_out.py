"""The one record of rows that models did not train on, with what those models say of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskbound._models.folds import FoldModels
from riskbound._stats.bands import Band
from riskbound._stats.dependence import INDEPENDENT, Dependence
from riskbound._tables.frames import as_table, column_names, copy_table, take_rows
from riskbound._tables.rows import MOST_ROWS, Chunk, Rows
from riskbound._tables.vectors import as_exact_array, require_aligned, require_length
from riskbound._training.dataset import Dataset
from riskbound._types import Flags, Floats, Indices, Model, Table


@dataclass(frozen=True, eq=False)
class HeldOut:
    data: Dataset
    prediction: Floats
    folds: Indices | None = None
    """With several models, the one that did not see each row."""
    quantiles: tuple[Floats, Floats] | None = None
    uncertainty: Floats | None = None
    """A gate's score, or a bootstrap's out-of-bag variance."""
    calibrating: Flags | None = None
    """The rows whose scores count, where the others taught the scale."""
    context: Table = None
    """The table as it was given, if it had further columns. Reports can be segmented by those."""
    kept: Flags | None = None
    """Which of the rows that were given these are, where copies were left out."""

    def given_as(self, X: Table) -> "HeldOut":
        """The same rows, with the user's table as their context if it has further columns."""
        X = as_table(X)
        further = len(column_names(X) or ()) > len(column_names(self.data.X) or ())
        return replace(self, context=copy_table(X)) if further else self

    def distinct(self) -> "HeldOut":
        """With each set of copies counted once."""
        if self.data.twins is None:
            return self
        rows = np.flatnonzero(kept := self.data.distinct())
        if not len(rows):
            raise ValueError(
                "Every calibration row copies a training row. Give rows that the model has never seen."
            )
        per_row = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(
            self,
            **per_row,
            data=replace(self.data.take(rows), twins=None),
            quantiles=self.quantiles and (self.quantiles[0][rows], self.quantiles[1][rows]),
            context=None if self.context is None else take_rows(self.context, rows),
            kept=kept,
        )

    def of_given(self, values: ArrayLike) -> ArrayLike:
        """Of one value for each row that was given, those of the rows that were kept."""
        if self.kept is None:
            require_aligned(**{"the calibration rows": self.data.X, "by": values})
            return values
        require_length(array := as_exact_array(values), "by", len(self.kept))
        return array[self.kept]

    def dependence(self, band: Band, rows: Any = slice(None), cautious: bool = True) -> Dependence:
        """Of neighbours' misses of these bands, unless groups or the user state which rows are independent."""
        if self.data.assume_independent or self.data.groups is not None:
            return INDEPENDENT
        return Dependence.of(self.data.y[rows], self.prediction[rows], band.take(rows), cautious)

    @property
    def seems_independent(self) -> bool:
        return self.data.order is None and (self.kept is None or bool(self.kept.all()))

    @property
    def noticed(self) -> dict[str, Any]:
        """What a report must say of how the rows were treated, by the names of its fields."""
        repeats = 0 if self.kept is None else len(self.kept) - len(self.data)
        found = {
            "ordered": self.data.order is not None,
            "repeats": repeats,
            "assume_independent": self.data.assume_independent,
        }
        return {name: value for name, value in found.items() if value}

    def evaluate(self, function: Callable[[Rows, Floats], Floats]) -> Floats:
        """A function of rows and their predictions, such as a scale or a likelihood ratio."""
        return Chunk(self.data.X).stream_one(
            MOST_ROWS, lambda rows: function(rows, self.prediction[rows.span])
        )


class Ensemble(NamedTuple):
    """The models of a resampling plan."""

    estimators: Sequence[Model]
    folds: FoldModels
    held: HeldOut
