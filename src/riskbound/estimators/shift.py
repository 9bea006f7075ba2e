"""Estimates likelihood ratios by telling target rows from calibration rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskbound._types import Floats, Indices, Model, Table
from riskbound.estimators.blend import blend, find_reach
from riskbound.estimators.held_out import HeldOut, Models, predict_all
from riskbound.estimators.signals import Pool, draw_folds
from riskbound.members.base import Members
from riskbound.members.features import Features
from riskbound.members.tables import Name, Schema, count_rows, take_rows
from riskbound.serving.ratios import EstimatedRatio
from riskbound.serving.rows import Rows, stream_one

_MOST_ROWS = 20_000  # from each side, to learn from
_FEWEST_ROWS = 20
_RAREST_CATEGORY = 10
_CHUNK_ROWS = 8192
_BLUR = 0.25  # of the mean error
_SEED = 0  # fixed, so that a report, a curve and an adapted model of the same rows share their weights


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
    def of(cls, X: Table, schema: Schema, ignore: Sequence[Name], classifier: Model) -> "TargetSample":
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
        rows = sample_rows(count_rows(X))
        return cls(take_rows(X, rows), rows, ignore, positions, classifier)


class Shift(NamedTuple):
    ratio: EstimatedRatio | None
    """None where nothing clearly beats a constant."""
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


def estimate_shift(models: Models, held: HeldOut, target: TargetSample) -> Shift:
    rng, rows = np.random.default_rng(_SEED), sample_rows(len(held.data))
    data, size = held.data.take(rows), len(rows)
    if min(size, len(target.rows)) < _FEWEST_ROWS:
        raise ValueError(
            f"A shift cannot be estimated from {size} calibration and {len(target.rows)} target rows. Give at "
            f"least {_FEWEST_ROWS} of each, or set likelihood_ratio."
        )
    features = Features.learn(data.X, target.X, positions=target.positions, rarest=_RAREST_CATEGORY)
    encoded = np.vstack([features.matrix(data.X), features.matrix(target.X)])
    inputs = np.column_stack([encoded, _comparable_predictions(models, held, rows, target, rng)])
    pool = Pool(
        inputs, [*features.encoding.categories, None], size, draw_folds(data, len(target.rows), rng), rng
    )

    errors = np.abs(data.y - held.prediction[rows])
    relative_errors = np.arctan2(errors, np.abs(held.prediction[rows]))  # ranks as the ratio does, even at 0
    fitted = [*pool.tell_apart(target.classifier), pool.foresee(errors), pool.foresee(relative_errors)]
    scores = np.column_stack([each.held_out for each in fitted])
    if (terms := blend(scores, size)) is None:
        return Shift(None, np.ones(len(held.data)), np.ones(len(target.rows)))

    slopes, intercept = terms
    ours, theirs = np.split(scores @ slopes + intercept, [size])
    signals = tuple(each.signal for each, slope in zip(fitted, slopes, strict=True) if slope)
    ratio = EstimatedRatio(features, signals, slopes[slopes > 0], intercept, find_reach(ours, theirs))
    log_ratio = ours
    if size < len(held.data):
        log_ratio = held.evaluate(ratio.log_ratio)
        log_ratio[rows] = ours
    return Shift(ratio, ratio.of_log(log_ratio, calibrating=True), ratio.of_log(theirs))


def sample_rows(size: int) -> Indices:
    if size <= _MOST_ROWS:
        return np.arange(size)
    return np.sort(np.random.default_rng(_SEED).choice(size, _MOST_ROWS, replace=False))


def _comparable_predictions(
    models: Models, held: HeldOut, rows: Indices, target: TargetSample, rng: np.random.Generator
) -> Floats:
    """Predictions for the calibration and then the target rows, which differ only if the rows do.

    Held-out predictions come from other models than the deployed one, which a classifier would notice. So each
    target row borrows a calibration row's model, and a blur hides the trace that a row leaves by its absence.
    """
    if target.ignore:  # a prediction would bring the ignored columns back in
        return np.zeros(len(rows) + len(target.rows))
    if (folds := models.folds) is None or held.folds is None:
        return np.concatenate([held.prediction[rows], predict_all(models.model, target.X)])
    borrowed = rng.choice(held.folds, len(target.rows))

    def predict(chunk: Rows) -> Floats:
        return np.take_along_axis(folds.predict(chunk), borrowed[chunk.span, np.newaxis], axis=1)[:, 0]

    predictions = np.concatenate([held.prediction[rows], stream_one(target.X, folds.chunk_rows, predict)])
    return rng.normal(predictions, _BLUR * np.abs(held.data.y - held.prediction).mean())
