"""Learns what a bootstrap ensemble's mean gets wrong, and keeps only what helps on held-out rows.

Bagging pulls predictions towards the middle, and trees fit smooth trends in steps. A ridge model of the
residual and shallow boosted trees of the label are cross-fitted, then stacked on the out-of-bag mean.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV

from riskbound._adapters.fit_params import parameter_names
from riskbound._adapters.sklearn_shown_columns import Columns, columns_shown
from riskbound._error_model.scales import ErrorInputs
from riskbound._mean_correction.correction import Correction, TrainingRange
from riskbound._models.linear import LinearMembers
from riskbound._training.dataset import Dataset
from riskbound._training.resampling import Folds
from riskbound._training.trainer import Trainer
from riskbound._types import Floats, Indices, Model

_FOLDS = 4
FEWEST_UNITS = 20  # rows, or groups
_PENALTIES = np.logspace(-6, 1, 8)  # for each row
_STANDARD_ERRORS = 1.0  # by which the held-out gain must exceed zero
_SECOND_OPINION = HistGradientBoostingRegressor(
    max_iter=60, learning_rate=0.25, max_depth=3, min_samples_leaf=5, max_bins=64, early_stopping=False
)


def correctable_columns(trainer: Trainer, members: Sequence[Model]) -> Columns:
    """Those that a correction may read and undo nothing that the user meant.

    It would ignore row weights, constraints and other losses, and reveal what a pipeline's steps hide.
    """
    names = parameter_names(trainer.estimator, trainer.fit_params)
    weighted = any(
        name == "sample_weight" and trainer.fit_params[key] is not None for key, name in names.items()
    )
    if weighted or not trainer.adapter.only_seeks_the_mean():
        return False
    return functools.reduce(operator.and_, map(columns_shown, members))


def learn_correction(
    inputs: ErrorInputs,
    data: Dataset,
    shown: Columns,
    mean: Floats,
    variance: Floats,
    rng: np.random.Generator,
) -> tuple[Correction, Floats, Floats]:
    """`data.X` is encoded, and the moments are out of bag. Also gives each row's held-out shift and gap."""
    matrix, labels = inputs.join(data.X, mean), inputs.standardise(data.y)
    if not isinstance(shown, bool):
        # Of a constant the learners learn nothing, so scoring may hand them the real column.
        matrix[:, np.flatnonzero(~shown[list(inputs.features.positions or range(len(shown)))])] = 0
    residuals, folds = labels - matrix[:, -1], Folds.draw(data, _FOLDS, rng)
    training_range = _range_of(matrix)
    slopes, intercept, trend = _fit_ridge(training_range(matrix), residuals, folds, rng)
    boosted = folds.train(Trainer(_SECOND_OPINION, replace(data, X=matrix[:, :-1], y=labels), {}, rng))
    gap = boosted.held.prediction - matrix[:, -1]
    proposals = np.column_stack([trend, gap])
    weights = _proven_weights(proposals, residuals, variance / inputs.unit**2, data.units()[0])
    correction = Correction(
        training_range,
        LinearMembers(weights[0] * slopes[:, np.newaxis], weights[:1] * intercept, "RidgeCV"),
        boosted.folds.members,
        float(weights[1]),
        float(data.y.min()),
        float(data.y.max()),
    )
    return correction, proposals @ weights, np.abs(gap)


def _range_of(matrix: Floats) -> TrainingRange:
    columns = np.ma.masked_invalid(matrix)
    low, high = columns.min(axis=0).filled(0), columns.max(axis=0).filled(0)
    mean = columns.mean(axis=0).filled(0).clip(low, high)  # rounding must not give a constant any spread
    return TrainingRange(mean, low - mean, high - mean)


def _fit_ridge(
    centred: Floats, residuals: Floats, folds: Folds, rng: np.random.Generator
) -> tuple[Floats, float, Floats]:
    """The folds' mean slopes and intercept, and each row's held-out prediction."""
    spread = centred.std(axis=0)
    spread[spread == 0] = np.inf
    ridge = RidgeCV(alphas=len(residuals) * _PENALTIES)
    models, held = folds.refit(Trainer(ridge, Dataset(centred / spread, residuals), {}, rng))
    slopes = np.mean([model.coef_ for model in models], axis=0) / spread
    return slopes, float(np.mean([model.intercept_ for model in models])), held.prediction


def _proven_weights(proposals: Floats, residuals: Floats, variance: Floats, units: Indices) -> Floats:
    """How much of each proposed shift to take: none, unless together they clearly cut the error.

    Rows on which the members agree count the most. They are the ones that a gate accepts, and a shift that
    suits the noisy rows can swamp their small errors.
    """
    precision = 1 / np.sqrt(variance + np.median(variance) / 2 + 1e-12)
    proposals, residuals = proposals * precision[:, np.newaxis], residuals * precision
    weights = nnls(proposals, residuals)[0]
    gains = np.bincount(units, residuals**2 - (residuals - proposals @ weights) ** 2)
    return weights * (gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))
