"""Learns how large a model's error is, from errors on rows that it did not train on."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from riskbound._kernels.threads import thread_count
from riskbound._types import Floats, Table
from riskbound.members.features import Features
from riskbound.members.fuse import fuse
from riskbound.members.tables import take_rows
from riskbound.serving.scales import ErrorInputs, LearnedScale

_MOST_ROWS = 50_000
_FLOOR = 0.02  # of the mean error, so that no row's scale is zero


def learn_scale(
    X: Table, y: Floats, prediction: Floats, rng: np.random.Generator, variance: Floats | None = None
) -> LearnedScale:
    """`prediction` is held out, and `variance` is that of the members behind it."""
    if len(y) > _MOST_ROWS:
        rows = rng.choice(len(y), _MOST_ROWS, replace=False)
        return learn_scale(
            take_rows(X, rows), y[rows], prediction[rows], rng, None if variance is None else variance[rows]
        )
    errors = np.abs(y - prediction)
    inputs = ErrorInputs(Features.learn(X), float(np.median(prediction)), typical_error(y, prediction))
    matrix = inputs.join(inputs.features.matrix(X), prediction, variance)
    forest = ExtraTreesRegressor(
        n_estimators=64,
        min_samples_leaf=10,
        max_leaf_nodes=200,
        max_features=0.5,
        n_jobs=thread_count(),
        random_state=int(rng.integers(2**31 - 1)),
    )
    forest.fit(matrix, errors / inputs.unit).set_params(n_jobs=None)
    return LearnedScale(inputs, fuse([forest], matrix), _FLOOR)


def typical_error(y: Floats, prediction: Floats) -> float:
    """The mean absolute error, kept clear of zero for a model that makes none."""
    return max(float(np.abs(y - prediction).mean()), 1e-12 * float(np.std(prediction))) or 1.0
