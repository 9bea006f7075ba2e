"""scikit-learn's estimators that combine the predictions of other models."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from riskbound._adapters.base import Adapter
from riskbound._adapters.sklearn_parameters import require_known_parameters
from riskbound._adapters.stage import Stage
from riskbound._programs.symbolic import Symbolic
from riskbound._types import Table


class Combination(Adapter):
    library = "sklearn"
    classes = ("VotingRegressor", "StackingRegressor", "BaggingRegressor")

    @property
    def is_flat(self) -> bool:
        return False

    def only_seeks_the_mean(self) -> bool:
        return False

    def lower(self, stage: Stage) -> Symbolic:
        model = self.model
        require_known_parameters([model])
        if self.kind == "BaggingRegressor":
            stage = stage.after(_as_array, stage.columns)
            members = zip(model.estimators_, model.estimators_features_, strict=True)
            return _mean([self.lower_inner(member, stage.select(columns)) for member, columns in members])
        predictions = [self.lower_inner(member, stage) for member in model.estimators_]
        if self.kind == "VotingRegressor":
            return _mean(predictions, model._weights_not_none)
        stacked = [*predictions, *(stage.columns if model.passthrough else ())]
        return self.lower_inner(model.final_estimator_, stage.after(model.transform, stacked))


def _as_array(rows: Table) -> Table:
    return check_array(rows, accept_sparse="csr", dtype=None, ensure_all_finite=False)


def _mean(predictions: list[Any], weights: Any = None) -> Symbolic:
    if weights is None:
        return sum(predictions[1:], predictions[0]) / len(predictions)
    terms = [prediction * np.float64(weight) for prediction, weight in zip(predictions, weights, strict=True)]
    return sum(terms[1:], terms[0]) / np.sum(weights, dtype=np.float64)
