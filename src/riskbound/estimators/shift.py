"""Estimates likelihood ratios by telling target rows from calibration rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from riskbound._types import Floats, Indices, Model, Table
from riskbound.estimators.held_out import HeldOut, predict_all
from riskbound.members.base import Members, NativeMembers
from riskbound.members.dataset import Dataset
from riskbound.members.features import Features
from riskbound.members.fuse import fuse_logits
from riskbound.members.tables import Name, Schema, count_rows, take_rows
from riskbound.members.training import Sample, Trainer
from riskbound.serving.ratios import Design, EstimatedRatio, ratio_of
from riskbound.serving.rows import stream_one

_MOST_ROWS = 20_000  # from each side, to learn from
_FEWEST_ROWS = 20
_FOLDS = 5
_RAREST_CATEGORY = 10
_MOST_INDICATORS = 40  # for one column
_CHUNK_ROWS = 8192
_CERTAINTY = 1e-15  # how near to 0 or 1 a classifier's probability is taken to be


@dataclass(frozen=True, eq=False)
class TargetSample:
    """A copy of as many target rows as learning needs, and how to learn from them."""

    X: Table
    rows: Indices
    """Their places in the whole target table."""
    ignore: tuple[Name, ...]
    positions: list[int] | None
    """The columns that are not ignored, or None for all."""
    classifier: Model

    @classmethod
    def of(
        cls, X: Table, schema: Schema, ignore: Sequence[Name], classifier: Model, rng: np.random.Generator
    ) -> "TargetSample":
        ignore = (ignore,) if isinstance(ignore, str | int) else tuple(ignore)
        names = schema.names or range(schema.width or 0)
        if unknown := [name for name in ignore if name not in names]:
            raise ValueError(
                f"ignore has {unknown}, which are not columns of X. Use names, or an array's positions."
            )
        if classifier is not None and not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f"{type(classifier).__name__} has no predict_proba. Give a probabilistic classifier."
            )
        positions = [at for at, name in enumerate(names) if name not in ignore] if ignore else None
        rows = sample_rows(count_rows(X), rng)
        return cls(take_rows(X, rows), rows, ignore, positions, classifier)


class Shift(NamedTuple):
    ratio: EstimatedRatio | None
    """None where no classifier beats a constant."""
    weights: Floats
    """Of the calibration rows. No row's weight comes from a classifier that trained on it."""
    sample_weights: Floats
    """The same, of the target sample."""

    def weights_of(self, model: Members, X: Table, sample: TargetSample) -> Floats:
        """The weights of the whole table that the sample came from."""
        if len(sample.rows) == count_rows(X):
            return self.sample_weights
        if (ratio := self.ratio) is None:
            return np.ones(count_rows(X))
        weights = stream_one(X, _CHUNK_ROWS, lambda rows: ratio(rows, rows.predict(model)[:, 0]))
        weights[sample.rows] = self.sample_weights
        return weights


class _Candidate(NamedTuple):
    models: list[Model]
    design: Design | None
    log_odds: Floats
    """Each row's, from the model that did not see it."""
    losses: Floats


def estimate_shift(model: Members, held: HeldOut, target: TargetSample, rng: np.random.Generator) -> Shift:
    rows = sample_rows(len(held.data), rng)
    tables = take_rows(held.data.X, rows), target.X
    sizes = len(rows), len(target.rows)
    if min(sizes) < _FEWEST_ROWS:
        raise ValueError(
            f"A shift cannot be estimated from {sizes[0]} calibration and {sizes[1]} target rows. Give at least "
            f"{_FEWEST_ROWS} of each, or set likelihood_ratio."
        )
    features = Features.learn(*tables, positions=target.positions, rarest=_RAREST_CATEGORY)
    predictions = np.concatenate([held.prediction[rows], predict_all(model, target.X)])
    inputs = np.column_stack([np.vstack([features.matrix(table) for table in tables]), predictions])
    is_target = np.repeat([0.0, 1.0], sizes)
    folds = np.concatenate([rng.permutation(size) % _FOLDS for size in sizes])
    offset = math.log(sizes[0] / sizes[1])

    def attempt(classifier: Model, design: Design | None) -> _Candidate:
        data = Dataset(inputs if design is None else design(inputs), is_target)
        samples = (Sample(np.flatnonzero(folds != fold)) for fold in range(_FOLDS))
        models = [fitted for fitted, _ in Trainer(classifier, data, {}, rng).fit(samples, _FOLDS)]
        log_odds = np.empty(len(folds))
        for fold, fitted in enumerate(models):
            log_odds[folds == fold] = _LogOdds(fitted).predict(data.X[folds == fold])
        return _Candidate(models, design, log_odds, _log_losses(log_odds, is_target))

    design = _design(inputs, features)
    if target.classifier is not None:
        best = attempt(target.classifier, design)
    else:
        candidates = attempt(LogisticRegression(max_iter=500), design), attempt(_small_trees(features), None)
        best = min(candidates, key=lambda candidate: candidate.losses.sum())
        if not _beats(best.losses, _log_losses(np.full(len(folds), -offset), is_target)):
            return Shift(None, np.ones(len(held.data)), np.ones(sizes[1]))

    if target.classifier is None:
        log_odds = fuse_logits(best.models, inputs if best.design is None else best.design(inputs))
    else:
        log_odds = NativeMembers(tuple(map(_LogOdds, best.models)), "the user's own classifier")
    ratio = EstimatedRatio(features, best.design, log_odds, offset)
    held_out = ratio_of(best.log_odds + offset)
    weights = held.evaluate(ratio) if len(rows) < len(held.data) else np.empty(len(rows))
    weights[rows] = held_out[: len(rows)]
    return Shift(ratio, weights, held_out[len(rows) :])


def sample_rows(size: int, rng: np.random.Generator) -> Indices:
    return np.arange(size) if size <= _MOST_ROWS else np.sort(rng.choice(size, _MOST_ROWS, replace=False))


def _small_trees(features: Features) -> Model:
    """Enough rounds to drive the odds of a region without calibration rows past any number of rows."""
    categorical = [at for at, labels in enumerate(features.encoding.categories) if labels]
    return HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_iter=70,
        max_leaf_nodes=4,
        min_samples_leaf=20,
        max_bins=255 if categorical else 63,
        categorical_features=categorical or None,
        early_stopping=False,
    )


def _design(inputs: Floats, features: Features) -> Design:
    """Numbers are held to the pooled rows' central 99.6%, so that one outlier cannot take an absurd weight."""
    numeric, limits, indicators = [], [], []
    for at, (column, labels) in enumerate(zip(inputs.T, [*features.encoding.categories, None], strict=True)):
        present = column[~np.isnan(column)]
        if len(present) < len(column):
            indicators.append((at, -1))
        if labels is not None:
            indicators += [(at, code) for code in range(min(len(labels), _MOST_INDICATORS))]
        elif len(present):
            low, high = np.quantile(present, [0.002, 0.998])
            clipped = np.clip(present, low, high)
            numeric.append(at)
            limits.append((low, high, clipped.mean(), clipped.std() if low < high else 1.0))
    sources, codes = np.array(indicators, dtype=np.intp).reshape(-1, 2).T
    return Design(np.array(numeric, np.intp), np.array(limits).T.copy(), sources.copy(), codes.astype(float))


def _log_losses(log_odds: Floats, is_target: Floats) -> Floats:
    return np.logaddexp(0, log_odds) - is_target * log_odds


def _beats(losses: Floats, constant_losses: Floats) -> bool:
    return bool(losses.sum() < constant_losses.sum())


class _LogOdds(NamedTuple):
    classifier: Model

    def predict(self, inputs: Floats) -> Floats:
        return logit(np.clip(self.classifier.predict_proba(inputs)[:, 1], _CERTAINTY, 1 - _CERTAINTY))
