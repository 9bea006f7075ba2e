"""Estimates likelihood ratios by telling target rows from calibration rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from riskbound._adapters.fuse import fuse, fuse_logits
from riskbound._models.base import Members
from riskbound._models.folds import FoldModels
from riskbound._shift.ratios import BaseScore, EstimatedRatio
from riskbound._shift.stacking import find_support_limit, stack_scores
from riskbound._shift.target import SEED, TargetSample, sample_rows
from riskbound._tables.frames import count_rows
from riskbound._tables.rows import Chunk, Rows
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import HeldOut
from riskbound._training.resampling import Folds
from riskbound._training.trainer import Sample, Trainer
from riskbound._transforms.features import Features
from riskbound._transforms.standardizer import Standardizer, learn_standardizer
from riskbound._types import Floats, Indices, Model, Table

_FOLDS = 5
_FEWEST_ROWS = 20
_RAREST_CATEGORY = 10
_CHUNK_ROWS = 8192
_BLUR = 0.25  # of the mean error


_Scored: TypeAlias = tuple[BaseScore, Floats]
"""A score, and its value for each row from the model that did not see that row."""


class Shift(NamedTuple):
    ratio: EstimatedRatio | None
    """None where nothing clearly beats a constant."""
    weights: Floats
    """Of the calibration rows. No row's weight comes from a classifier that trained on it."""
    sample_weights: Floats
    """The same, of the target sample."""
    sample: TargetSample

    def weights_of(self, model: Members, X: Table, sample: TargetSample) -> Floats:
        """The weights of the whole table that the sample came from."""
        if len(sample.rows) == count_rows(X):
            return self.sample_weights
        if (ratio := self.ratio) is None:
            return np.ones(count_rows(X))
        weights = Chunk(X).stream_one(_CHUNK_ROWS, lambda rows: ratio(rows, model(rows)[:, 0]))
        weights[sample.rows] = self.sample_weights
        return weights


def estimate_shift(models: FoldModels, held: HeldOut, target: TargetSample) -> Shift:
    """`models` are those that gave the held-out predictions."""
    rng, rows = np.random.default_rng(SEED), sample_rows(held.data.X)
    data, size = held.data.take(rows), len(rows)
    if min(size, len(target.rows)) < _FEWEST_ROWS:
        raise ValueError(
            f"A shift cannot be estimated from {size} calibration and {len(target.rows)} target rows. Give at "
            f"least {_FEWEST_ROWS} of each, or set likelihood_ratio."
        )
    features = Features.learn(data.X, target.X, positions=target.positions, rarest=_RAREST_CATEGORY)
    inputs = np.vstack([features.matrix(data.X), features.matrix(target.X)])
    inputs = np.column_stack([inputs, _comparable_predictions(models, held, rows, target, rng)])
    pool = Pool(
        inputs, [*features.encoding.categories, None], size, draw_folds(data, len(target.rows), rng), rng
    )

    errors = np.abs(data.y - held.prediction[rows])
    relative_errors = np.arctan2(errors, np.abs(held.prediction[rows]))  # ranks as the ratio does, even at 0
    fitted = [
        *pool.classify_domain(target.classifier),
        pool.rank_errors(errors),
        pool.rank_errors(relative_errors),
    ]
    scores = np.column_stack([held_out for _, held_out in fitted])
    if (terms := stack_scores(scores, size)) is None:
        return Shift(None, np.ones(len(held.data)), np.ones(len(target.rows)), target)

    slopes, intercept = terms
    ours, theirs = np.split(scores @ slopes + intercept, [size])
    base_scores = tuple(score for (score, _), slope in zip(fitted, slopes, strict=True) if slope)
    ratio = EstimatedRatio(
        features, base_scores, slopes[slopes > 0], intercept, find_support_limit(ours, theirs)
    )
    log_ratio = ours
    if size < len(held.data):
        log_ratio = held.evaluate(ratio.log_ratio)
        log_ratio[rows] = ours
    return Shift(ratio, ratio.of_log(log_ratio, calibrating=True), ratio.of_log(theirs), target)


def _comparable_predictions(
    models: FoldModels, held: HeldOut, rows: Indices, target: TargetSample, rng: np.random.Generator
) -> Floats:
    """Predictions for the calibration and then the target rows, which differ only if the rows do.

    Held-out predictions come from other models than the deployed one, which a classifier would notice. So each
    target row borrows a calibration row's model, and a blur hides the trace that a row leaves by its absence.
    """
    if target.ignore:  # a prediction would bring the ignored columns back in
        return np.zeros(len(rows) + len(target.rows))
    if held.folds is None:
        return np.concatenate([held.prediction[rows], models.members.predict_all(Chunk(target.X))])
    borrowed = rng.choice(held.folds, len(target.rows))

    def predict(chunk: Rows) -> Floats:
        return models.predict_by(chunk, borrowed[chunk.span])

    predictions = np.concatenate(
        [held.prediction[rows], Chunk(target.X).stream_one(models.members.chunk_rows(), predict)]
    )
    return rng.normal(predictions, _BLUR * np.abs(held.data.y - held.prediction).mean())


@dataclass(frozen=True, eq=False)
class Pool:
    """Calibration rows and then target rows, encoded alike."""

    inputs: Floats
    categories: Sequence[Any]
    n_calibration: int
    folds: Indices
    rng: np.random.Generator

    def classify_domain(self, classifier: Any) -> list[_Scored]:
        """Scores for being a target row: the user's classifier, or else a logistic model and small trees."""
        is_target = (np.arange(len(self.inputs)) >= self.n_calibration).astype(float)
        standardizer = learn_standardizer(self.inputs, self.categories)
        if classifier is not None:
            return [self._cross_fit(classifier, is_target, fuse_logits, standardizer)]
        trees = HistGradientBoostingClassifier(
            learning_rate=0.2, max_iter=55, max_leaf_nodes=4, **self._tree_options()
        )
        return [
            self._cross_fit(LogisticRegression(max_iter=1000), is_target, fuse_logits, standardizer),
            self._cross_fit(trees, is_target, fuse_logits),
        ]

    def rank_errors(self, errors: Floats) -> _Scored:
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
        standardizer: Standardizer | None = None,
    ) -> _Scored:
        """Learn from the first rows, as many as have labels, and score all."""
        inputs, size = self.inputs if standardizer is None else standardizer(self.inputs), len(labels)
        samples = (Sample(np.flatnonzero(self.folds[:size] != fold)) for fold in range(_FOLDS))
        data = Dataset(_blank_if_scarce(inputs[:size], self.folds[:size]), labels)
        trained = Trainer(estimator, data, {}, self.rng).fit(samples, _FOLDS)
        members = join([model for model, _ in trained], inputs)
        return (BaseScore(members, standardizer), members.predict(inputs)[np.arange(len(inputs)), self.folds])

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
    folds = Folds.draw(calibration, _FOLDS, rng).of_row if calibration.units()[1] >= _FOLDS else None
    if folds is None or np.bincount(folds).max() > len(folds) / 2:
        folds = Folds.draw(Dataset(calibration.X, calibration.y), _FOLDS, rng).of_row
    matching = np.sort(folds)[np.arange(n_target) * len(folds) // n_target]
    return np.concatenate([folds, rng.permutation(matching)])


def _blank_if_scarce(inputs: Floats, folds: Indices) -> Floats:
    """Boosting fails on a column with no value, so one that some fold's model would see empty is zeroed."""
    missing = np.isnan(inputs)
    scarce = np.any([missing[folds != fold].all(axis=0) for fold in range(_FOLDS)], axis=0)
    return np.where(scarce, 0.0, inputs) if scarce.any() else inputs
