"""Functions, and models that cannot be copied. Either may change after calibration, so each is watched."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from riskbound._adapters.base import Adapter
from riskbound._adapters.reading import Unfusable
from riskbound._adapters.traces import Trace
from riskbound._tables.frames import as_table, copy_table, count_rows, evenly_spaced, rows_to_keep
from riskbound._types import Floats, Table
from riskbound._validation import as_vector

_REFERENCE_ROWS = 16
_RANDOM_DRAWS, _RANDOM_MARGIN = 10, 5
"""A model that answers at random is asked so often, and may then stray by so many times the widest range seen."""
_BATCH_MARGIN = 2
"""Any model may stray by so many times the change that the size of its table made at calibration."""
_UNNOTICED_CHANGE, _MOST_BATCH_EFFECT = 1e-5, 0.05
"""As shares of the predictions' spread. The second is looser, since a batch's size changes how networks round."""


class _Reference(NamedTuple):
    """Some calibration rows, what the model predicted for them, and by how much that may vary."""

    rows: Table
    predictions: Floats
    tolerance: float


@dataclass(eq=False)
class BorrowedModel:
    """The user's own function or object, which must keep predicting as it did when it was calibrated.

    Its first table is the calibration's. A few of those rows are kept, and predicted again after every later table.
    """

    model: Any
    _reference: _Reference | None = field(default=None, repr=False)

    def predict(self, X: Table) -> Floats:
        X = as_table(X)
        if self._reference is None:
            return self._predict_first(X)
        predictions, (rows, before, tolerance) = self._ask(X), self._reference
        if not (change := np.abs(self._ask(copy_table(rows)) - before).max()) <= tolerance:
            raise ValueError(
                f"The model has changed since it was calibrated: its prediction for a calibration row has moved by "
                f"{change:.3g}, so its intervals and risks no longer hold. Call calibrate again."
            )
        return predictions

    def _predict_first(self, X: Table) -> Floats:
        places = evenly_spaced(count_rows(X), _REFERENCE_ROWS)
        rows, predictions = rows_to_keep(X, places), self._ask(X)
        if not np.isfinite(predictions).all():
            return predictions  # the caller refuses them, and names the row
        draws = [self._ask(copy_table(rows)) for _ in range(2)]
        if not np.array_equal(draws[0], draws[1]):
            draws += [self._ask(copy_table(rows)) for _ in range(_RANDOM_DRAWS - 2)]
        noise = _RANDOM_MARGIN * np.ptp(draws, axis=0).max() + _rounding(draws[0])
        batch_effect = np.abs(draws[0] - predictions[places]).max()
        if not batch_effect <= noise + _MOST_BATCH_EFFECT * predictions.std():
            raise ValueError(
                "The model's prediction for a row depends on the other rows that it is given, so a calibration would "
                "not carry over to new rows. Fix whatever it learns from its input, such as a mean, in advance."
            )
        # A server may score these rows in one batch with other callers' rows, and then rounds as for a larger table.
        tolerance = max(noise, _BATCH_MARGIN * batch_effect) + _UNNOTICED_CHANGE * predictions.std()
        self._reference = _Reference(rows, draws[0], tolerance)
        return predictions

    def _ask(self, X: Table) -> Floats:
        """A copy, since a session may write its next answer to the same buffer."""
        size, predict = count_rows(X), getattr(self.model, "predict", self.model)
        return as_vector(predict(X), "The model's prediction", size).copy()


def _rounding(predictions: Floats) -> float:
    """What a few additions in another order may change, in the precision that the predictions seem to have."""
    with np.errstate(over="ignore"):
        single = np.array_equal(predictions.astype(np.float32), predictions)
    return 8 * float(np.finfo(np.float32 if single else np.float64).eps) * np.abs(predictions).max()


class Borrowed(Adapter):
    library = "riskbound"
    classes = ("BorrowedModel",)

    @property
    def inner(self) -> Adapter:
        return self.adapter_of(self.model.model)

    def feature_names(self) -> tuple[str, ...] | None:
        return self.inner.feature_names()

    def spell(self, column: Any) -> str:
        return self.inner.spell(column)

    def is_traceable(self) -> bool:
        return self.inner.is_traceable()

    def trace(self, X: Table, y: Floats) -> Trace | None:
        return self.inner.trace(X, y)

    def no_reader(self) -> Unfusable:
        what = "cannot be copied" if hasattr(self.model.model, "predict") else "is a function"
        return Unfusable(f"the model {what}, and is checked for changes at each call")
