"""Trained models with their held-out predictions, and the scorer that these calibrate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskbound._error_model.scales import Scale
from riskbound._kernels.bootstrap import moments
from riskbound._models.base import Members
from riskbound._models.folds import FoldModels
from riskbound._shift.ratios import GivenRatio
from riskbound._tables.frames import as_table, column_names, copy_table, take_rows
from riskbound._tables.rows import MOST_ROWS, Rows, rows_per_chunk, stream, stream_one, whole
from riskbound._training.dataset import Dataset
from riskbound._types import Bits, Floats, Indices, Model, Table
from riskbound._validation import as_calibration_weights


@dataclass(frozen=True, eq=False)
class Models:
    estimator: Model
    """The deployed model."""
    model: Members
    estimators: Sequence[Model]
    folds: FoldModels | None = None
    quantile_pair: tuple[FoldModels, FoldModels] | None = None
    scale: Scale | None = None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows with what models that did not see them predict."""

    data: Dataset
    prediction: Floats
    folds: Indices | None = None
    quantiles: tuple[Floats, Floats] | None = None
    calibrating: Indices | None = None
    """The rows whose scores count, where the others taught the scale."""
    context: Table = None
    """The table as it was given, if it had further columns. Reports can be segmented by those."""

    @classmethod
    def by_split(cls, models: Models, data: Dataset) -> "HeldOut":
        held = cls(data, predict_all(models.model, data.X))
        if models.quantile_pair is None:
            return held
        lower, upper = (predict_all(side.members, data.X) for side in models.quantile_pair)
        return replace(held, quantiles=(lower, upper))

    def given_as(self, X: Table) -> "HeldOut":
        """The same rows, with the user's table as their context if it has further columns."""
        X = as_table(X)
        further = len(column_names(X) or ()) > len(column_names(self.data.X) or ())
        return replace(self, context=copy_table(X)) if further else self

    def evaluate(self, function: Callable[[Rows, Floats], Floats]) -> Floats:
        return stream_one(self.data.X, MOST_ROWS, lambda rows: function(rows, self.prediction[rows.span]))

    def weights_by(self, ratio: GivenRatio) -> Floats:
        weights = as_calibration_weights(
            self.evaluate(ratio), "The calibration rows' likelihood ratios"
        ).copy()
        again = ratio(whole(take_rows(self.data.X, slice(min(8, len(weights) // 2)))))
        if not np.allclose(again, weights[: len(again)], rtol=1e-4, atol=0):
            raise ValueError(
                "likelihood_ratio gives a row another value among other rows, so calibration and target rows "
                "would be on different scales. Do not normalise within X: any fixed scale will do."
            )
        return weights


def predict_all(model: Members, X: Table) -> Floats:
    return stream_one(X, rows_per_chunk(model), lambda rows: rows.predict(model)[:, 0])


def out_of_bag_moments(members: Members, X: Table, absent: Bits) -> Sequence[Floats]:
    """Each training row's mean and variance over the members that did not see it."""
    return stream(X, rows_per_chunk(members), lambda rows: moments(rows.predict(members), absent[rows.span]))
