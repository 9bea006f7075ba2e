"""Learns how large a model's error is, from errors on rows that it did not train on."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from riskbound._adapters.fuse import fuse
from riskbound._error_model.scales import ErrorInputs, LearnedScale
from riskbound._kernels.bootstrap import moments
from riskbound._kernels.threads import thread_count
from riskbound._stats.scores import typical_error
from riskbound._tables.frames import sample_of
from riskbound._training.dataset import Dataset
from riskbound._transforms.features import Features
from riskbound._types import Floats, Indices, Table

_MOST_ROWS = 50_000
_MOST_VALUES = 20_000_000
_FLOOR = 0.005  # of the mean error, so that no row's scale is zero
_POWERS = [tenths / 10 for tenths in range(1, 14)]  # never 0, which would leave a gate nothing to rank by
_FEWEST_FOR_POWER = 30
_NORMAL_ROOT = 0.8222  # the mean of √|z|, so that the scale of normal errors is their standard deviation


def learn_scale(X: Table, y: Floats, prediction: Floats, rng: np.random.Generator) -> LearnedScale:
    """For one model, whose `prediction` is held out."""
    inputs, data, rows = encode_rows(Dataset(X, y), prediction, rng)
    matrix, roots = inputs.join(data.X, prediction[rows]), _roots(data.y - prediction[rows], inputs.unit)
    forest = _grow(matrix, roots, rng, min_samples_leaf=3, bootstrap=True)
    return LearnedScale(inputs, fuse([forest], matrix), _FLOOR, _best_power(forest, matrix, roots))


def encode_rows(
    data: Dataset, prediction: Floats, rng: np.random.Generator
) -> tuple[ErrorInputs, Dataset, Indices]:
    """As many rows as are worth learning from, with X as numbers, and which rows those are."""
    features = Features.learn(data.X)
    most = min(_MOST_ROWS, _MOST_VALUES // max(features.encoding.width, 1) + 1)
    rows = sample_of(len(data), most, rng)
    data, prediction = data.take(rows), prediction[rows]
    inputs = ErrorInputs(features, float(np.median(prediction)), typical_error(data.y, prediction))
    return inputs, replace(data, X=features.matrix(data.X)), rows


def fit_ensemble_scale(
    inputs: ErrorInputs,
    data: Dataset,
    prediction: Floats,
    hints: tuple[Floats, ...],
    rng: np.random.Generator,
) -> LearnedScale:
    """It only ranks rows, so it needs no power, and no rows are left out of bag to choose one."""
    matrix = inputs.join(data.X, prediction, *hints)
    forest = _grow(matrix, _roots(data.y - prediction, inputs.unit), rng, min_samples_leaf=5)
    return LearnedScale(inputs, fuse([forest], matrix), _FLOOR)


def _roots(errors: Floats, unit: float) -> Floats:
    """What the trees learn. Without the root, one wild error would set the scale of all its neighbours."""
    return np.sqrt(np.abs(errors) / unit) / _NORMAL_ROOT


def _grow(matrix: Floats, roots: Floats, rng: np.random.Generator, **settings: Any) -> ExtraTreesRegressor:
    forest = ExtraTreesRegressor(
        n_estimators=32,
        max_leaf_nodes=256,
        max_features=min(matrix.shape[1], max(24, matrix.shape[1] // 3)),
        n_jobs=thread_count(),
        random_state=int(rng.integers(2**31 - 1)),
        **settings,
    )
    # Splits of so few rows often tie. Rounding keeps a prediction's last bit from choosing among them.
    return forest.fit(matrix, roots.round(5)).set_params(n_jobs=None)


def _best_power(forest: ExtraTreesRegressor, matrix: Floats, roots: Floats) -> float:
    """The power of the scale that makes the out-of-bag errors most likely.

    It is low where errors are alike and the trees have learned noise, and over 1 where they blur real contrasts.
    """
    absent = np.ones((len(roots), len(forest)), bool)
    for tree, rows in enumerate(forest.estimators_samples_):
        absent[rows, tree] = False
    predictions = np.column_stack([tree.predict(matrix) for tree in forest])
    known = absent.any(axis=1)
    if np.count_nonzero(known) < _FEWEST_FOR_POWER or not roots.any():
        return 1.0
    held_out = moments(predictions, np.packbits(absent, axis=1, bitorder="little"))[0]
    logs = np.log(held_out[known] ** 2 + _FLOOR) / 2
    logs -= logs.mean()
    return min(_POWERS, key=lambda power: np.mean(roots[known] * np.exp(-power * logs)))
