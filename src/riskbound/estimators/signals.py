"""Cross-fits the scores from which a likelihood ratio is blended."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from riskbound._types import Floats, Indices, Model, Table
from riskbound.estimators.design import learn_design
from riskbound.members.base import Members
from riskbound.members.dataset import Dataset
from riskbound.members.fuse import fuse, fuse_logits
from riskbound.members.training import Sample, Trainer
from riskbound.serving.ratios import Design, Signal

_FOLDS = 5


class Fitted(NamedTuple):
    signal: Signal
    held_out: Floats
    """Each row's score from the model that did not see it."""


@dataclass(frozen=True, eq=False)
class Pool:
    """Calibration rows and then target rows, encoded alike."""

    inputs: Floats
    categories: Sequence[Any]
    n_calibration: int
    folds: Indices
    rng: np.random.Generator

    def tell_apart(self, classifier: Model) -> list[Fitted]:
        """Scores for being a target row: the user's classifier, or else a logistic model and small trees."""
        is_target = (np.arange(len(self.inputs)) >= self.n_calibration).astype(float)
        design = learn_design(self.inputs, self.categories)
        if classifier is not None:
            return [self._cross_fit(classifier, is_target, fuse_logits, design)]
        trees = HistGradientBoostingClassifier(
            learning_rate=0.2, max_iter=55, max_leaf_nodes=4, **self._tree_options()
        )
        return [
            self._cross_fit(LogisticRegression(max_iter=1000), is_target, fuse_logits, design),
            self._cross_fit(trees, is_target, fuse_logits),
        ]

    def foresee(self, errors: Floats) -> Fitted:
        """A score for having one of the largest errors.

        A classifier must search every direction, so it overlooks a slight shift. The one direction that moves
        the risk can be learned from the labels, and along it a far smaller shift shows.
        """
        ranks = np.searchsorted(np.sort(errors), errors) / len(errors)
        trees = HistGradientBoostingRegressor(
            learning_rate=0.3, max_iter=15, max_leaf_nodes=6, **self._tree_options()
        )
        return self._cross_fit(trees, ranks**3, fuse)

    def _cross_fit(
        self,
        estimator: Model,
        labels: Floats,
        join: Callable[[Sequence[Model], Table], Members],
        design: Design | None = None,
    ) -> Fitted:
        """Learn from the first rows, as many as have labels, and score all."""
        inputs, size = self.inputs if design is None else design(self.inputs), len(labels)
        samples = (Sample(np.flatnonzero(self.folds[:size] != fold)) for fold in range(_FOLDS))
        data = Dataset(_blank_if_scarce(inputs[:size], self.folds[:size]), labels)
        trained = Trainer(estimator, data, {}, self.rng).fit(samples, _FOLDS)
        members = join([model for model, _ in trained], inputs)
        return Fitted(Signal(members, design), members.predict(inputs)[np.arange(len(inputs)), self.folds])

    def _tree_options(self) -> dict[str, Any]:
        categorical = [at for at, labels in enumerate(self.categories) if labels]
        return {
            "categorical_features": categorical or None,
            "max_bins": max([63, *(len(self.categories[at]) for at in categorical)]),
            "min_samples_leaf": 10,
            "l2_regularization": 1.0,
            "early_stopping": False,
        }


def draw_folds(calibration: Dataset, n_target: int, rng: np.random.Generator) -> Indices:
    """Each fold gets the same share of both sides, so that a model's fold says nothing about a row's side.

    Groups stay whole, or a classifier would learn them by heart. That takes enough groups to fill the folds.
    """
    units, count = calibration.units()
    folds = (rng.permutation(count) % _FOLDS)[units]
    if count < _FOLDS or np.bincount(folds).max() > len(folds) / 2:
        folds = rng.permutation(len(folds)) % _FOLDS
    matching = np.sort(folds)[np.arange(n_target) * len(folds) // n_target]
    return np.concatenate([folds, rng.permutation(matching)])


def _blank_if_scarce(inputs: Floats, folds: Indices) -> Floats:
    """Boosting fails on a column with no value, so one that some fold's model would see empty is zeroed."""
    missing = np.isnan(inputs)
    scarce = np.any([missing[folds != fold].all(axis=0) for fold in range(_FOLDS)], axis=0)
    return np.where(scarce, 0.0, inputs) if scarce.any() else inputs
