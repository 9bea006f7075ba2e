"""Estimates likelihood ratios by telling target rows from calibration rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from riskbound._adapters.fuse import fuse, fuse_logits
from riskbound._models.base import Members
from riskbound._models.folds import FoldModels
from riskbound._shift.ratios import BaseScore, EstimatedRatio
from riskbound._shift.stacking import find_support_limit, stack_scores
from riskbound._shift.target import SEED, ErrorScores, Target, TargetSample, sample_rows
from riskbound._tables.rows import Chunk, Rows
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import HeldOut
from riskbound._training.resampling import Folds
from riskbound._training.trainer import Sample, Trainer
from riskbound._transforms.features import Features
from riskbound._transforms.standardizer import Standardizer, learn_standardizer
from riskbound._types import Floats, Indices, Model, Table

_FOLDS = 5
_PENALTY = 30.0
_FEWEST_ROWS = 20
_RAREST_CATEGORY = 10
_CHUNK_ROWS = 8192
_BLUR = 0.25  # of the mean error


_Scored: TypeAlias = tuple[BaseScore, Floats]
"""A score, and its value for each row from the model that did not see that row."""


class Shift(NamedTuple):
    """No row's weight or error score comes from a model that trained on it."""

    ratio: EstimatedRatio | None
    """None where nothing clearly beats a constant."""
    weights: Floats
    """Of the calibration rows."""
    sample: TargetSample
    sample_weights: Floats
    score_errors: Callable[[Rows, Floats], Floats]
    error_scores: Floats
    """Of the calibration rows."""
    sample_error_scores: Floats

    def target(self, model: Members, rows: Chunk, sample: Indices) -> Target:
        """The whole table, in which these are the rows of the sample."""
        prediction = model.predict_all(rows)
        weights, scores = self.sample_weights, self.sample_error_scores
        if len(sample) < rows.size:

            def score(chunk: Rows) -> tuple[Floats, Floats]:
                own = prediction[chunk.span]
                return np.ones(len(own)) if self.ratio is None else self.ratio(chunk, own), self.score_errors(
                    chunk, own
                )

            weights, scores = rows.stream(_CHUNK_ROWS, score)
            weights[sample], scores[sample] = self.sample_weights, self.sample_error_scores
        error_scores = ErrorScores(self.error_scores, scores, rows.table, prediction)
        return Target(self.weights, weights, "estimated", None, self.sample.ignore, error_scores)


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
    of_errors = [pool.rank_errors(errors), pool.rank_errors(relative_errors)]
    fitted = [*pool.classify_domain(target.classifier), *of_errors]
    of_errors.append(pool.rank_errors(errors, linear=True))

    score_errors = partial(_score_errors, features, tuple(score for score, _ in of_errors))
    error_scores, of_sample = np.split(np.column_stack([held_out for _, held_out in of_errors]), [size])
    error_scores = _for_all_rows(held, rows, error_scores, score_errors)
    scores = np.column_stack([held_out for _, held_out in fitted])
    if (terms := stack_scores(scores, size)) is None:
        return Shift(
            None,
            np.ones(len(held.data)),
            target,
            np.ones(len(of_sample)),
            score_errors,
            error_scores,
            of_sample,
        )

    slopes, intercept = terms
    ours, theirs = np.split(scores @ slopes + intercept, [size])
    base_scores = tuple(score for (score, _), slope in zip(fitted, slopes, strict=True) if slope)
    ratio = EstimatedRatio(
        features, base_scores, slopes[slopes > 0], intercept, find_support_limit(ours, theirs)
    )
    weights = ratio.of_log(_for_all_rows(held, rows, ours, ratio.log_ratio), calibrating=True)
    return Shift(ratio, weights, target, ratio.of_log(theirs), score_errors, error_scores, of_sample)


def _for_all_rows(
    held: HeldOut, rows: Indices, values: Floats, function: Callable[[Rows, Floats], Floats]
) -> Floats:
    """The sample's rows keep their cross-fitted values."""
    if len(rows) == len(held.data):
        return values
    found = held.evaluate(function)
    found[rows] = values
    return found


def _score_errors(
    features: Features, scores: tuple[BaseScore, ...], rows: Rows, prediction: Floats
) -> Floats:
    inputs = np.column_stack([features(rows), prediction])
    return np.column_stack([score.by_fold(inputs).mean(axis=1) for score in scores])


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
        standardizer = self._standardizer
        if classifier is not None:
            return [self._cross_fit(classifier, is_target, fuse_logits, standardizer)]
        trees = HistGradientBoostingClassifier(
            learning_rate=0.2, max_iter=55, max_leaf_nodes=4, **self._tree_options()
        )
        return [
            self._cross_fit(LogisticRegression(max_iter=1000), is_target, fuse_logits, standardizer),
            self._cross_fit(trees, is_target, fuse_logits),
        ]

    def rank_errors(self, errors: Floats, linear: bool = False) -> _Scored:
        """A score for having one of the largest errors.

        A classifier must search every direction, so it overlooks a slight shift. The one direction that moves
        the risk can be learned from the labels, and along it a far smaller shift shows.
        """
        ranks = np.searchsorted(np.sort(errors), errors) / len(errors)
        if linear:  # unlike trees, it carries a trend on past the last calibration row
            return self._cross_fit(Ridge(_PENALTY), ranks**3, fuse, self._standardizer)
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

    @cached_property
    def _standardizer(self) -> Standardizer:
        return learn_standardizer(self.inputs, self.categories)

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
