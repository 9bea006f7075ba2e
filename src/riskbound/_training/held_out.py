"""The one record of rows that models did not train on, with what those models say of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from riskbound._models.folds import FoldModels
from riskbound._tables.frames import as_table, column_names, copy_table
from riskbound._tables.rows import MOST_ROWS, Chunk, Rows
from riskbound._training.dataset import Dataset
from riskbound._types import Floats, Indices, Model, Table


@dataclass(frozen=True, eq=False)
class HeldOut:
    data: Dataset
    prediction: Floats
    folds: Indices | None = None
    """With several models, the one that did not see each row."""
    quantiles: tuple[Floats, Floats] | None = None
    uncertainty: Floats | None = None
    """A gate's score, or a bootstrap's out-of-bag variance."""
    calibrating: Indices | None = None
    """The rows whose scores count, where the others taught the scale."""
    context: Table = None
    """The table as it was given, if it had further columns. Reports can be segmented by those."""

    def given_as(self, X: Table) -> "HeldOut":
        """The same rows, with the user's table as their context if it has further columns."""
        X = as_table(X)
        further = len(column_names(X) or ()) > len(column_names(self.data.X) or ())
        return replace(self, context=copy_table(X)) if further else self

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
