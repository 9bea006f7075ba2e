"""Trains each uncertainty score of `SelectiveRegressor`."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskbound._adapters.fit_params import relabel_validation
from riskbound._adapters.fuse import fuse
from riskbound._conformal.fit import build_scorer
from riskbound._error_model.fit import encode_rows, fit_ensemble_scale, learn_scale
from riskbound._mean_correction.fit import can_correct, learn_correction, only_seeks_the_mean
from riskbound._models.base import Members
from riskbound._models.folds import FoldModels
from riskbound._selective.uncertainty import (
    ConformalWidth,
    DoubtVariance,
    DoubtWidth,
    LearnedError,
    SquaredResidual,
    Uncertainty,
)
from riskbound._tables.frames import take_rows
from riskbound._tables.rows import whole
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import HeldOut, Models, out_of_bag_moments, predict_all
from riskbound._training.prefit import fuse_on_own_columns
from riskbound._training.resampling import Bootstrap, FoldEnsemble, Folds
from riskbound._training.trainer import Trainer
from riskbound._types import Floats, Model

UNCERTAINTIES = ("auto", "doubt_var", "doubt_int", "plugin", "scross", "conformal_width")
_RESIDUAL_LEVELS = (np.arange(100) + 0.5) / 100
_MOST_RESIDUALS = 1 << 20


class Selector(NamedTuple):
    uncertainty: Uncertainty
    estimator: Model | None
    """The one model behind the prediction, if there is one."""
    estimators: Sequence[Model]


class SelectorTraining:
    """Models are trained when a score first needs them, and shared by all the scores that do."""

    def __init__(
        self, trainer: Trainer, n_bootstraps: int | None = None, cv: Any = 5, shuffle: bool = True
    ) -> None:
        trainer.require_retrainable()
        self._data, self._n_bootstraps, self._cv, self._shuffle = trainer.data, n_bootstraps, cv, shuffle
        # A generator for each part, so that it comes out the same whichever others were trained.
        rngs = trainer.rng.spawn(4)
        self._for_full, self._for_bootstrap, self._for_folds, self._for_helper = (
            replace(trainer, rng=rng) for rng in rngs
        )

    def auto(self) -> Selector:
        plan, models, members = self._bootstrap
        mean, variance = out_of_bag_moments(members, self._data.X, plan.absent)
        rows = plan.out_of_bag
        correct = only_seeks_the_mean(self._for_bootstrap)
        error = learn_ensemble_error(
            members, self._data.take(rows), mean[rows], variance[rows], correct, self._helper_rng()
        )
        return Selector(error, None, models)

    def doubt_var(self) -> Selector:
        (_, models, members), (estimator, model) = self._bootstrap, self._full
        return Selector(DoubtVariance(model, members), estimator, models)

    def doubt_int(self) -> Selector:
        (_, models, members), (estimator, model) = self._bootstrap, self._full
        return Selector(DoubtWidth(model, members, self._residual_quantiles()), estimator, models)

    def plugin(self) -> Selector:
        return self._learn_squared_residuals(predict_all(self._full[1], self._data.X), [])

    def scross(self) -> Selector:
        ensemble = self._folds[1]
        return self._learn_squared_residuals(ensemble.held_out, ensemble.models)

    def conformal_width(self) -> Selector:
        (folds, ensemble), (estimator, model) = self._folds, self._full
        models = Models(estimator, model, ensemble.models, FoldModels(ensemble.members))
        held = HeldOut(Dataset(self._data.X, self._data.y), ensemble.held_out, folds.of_row)
        return Selector(ConformalWidth(build_scorer(models, held)), estimator, ensemble.models)

    @cached_property
    def _full(self) -> tuple[Model, Members]:
        estimator = self._for_full.fit_all_rows()
        return estimator, fuse([estimator], self._data.X)

    @cached_property
    def _bootstrap(self) -> tuple[Bootstrap, list[Model], Members]:
        plan = Bootstrap(self._data, self._n_bootstraps, self._for_bootstrap.rng)
        return plan, *plan.train(self._for_bootstrap)

    @cached_property
    def _folds(self) -> tuple[Folds, FoldEnsemble]:
        folds = Folds.draw(self._data, self._cv, self._for_folds.rng, self._shuffle)
        return folds, folds.train(self._for_folds)

    def _helper_rng(self) -> np.random.Generator:
        return copy.deepcopy(self._for_helper.rng)

    def _learn_squared_residuals(self, prediction: Floats, members: Sequence[Model]) -> Selector:
        estimator, model = self._full
        squares = (self._data.y - prediction) ** 2
        squares = np.maximum(
            squares, 1e-12 * squares.mean() or 1e-30
        )  # the estimator may take their logarithm
        # Early stopping must judge a model of squared residuals by squared residuals, not by the labels.
        fit_params = relabel_validation(
            estimator, self._for_helper.fit_params, lambda y, fitted: (y - fitted) ** 2
        )
        trainer = replace(
            self._for_helper,
            data=replace(self._data, y=squares),
            fit_params=fit_params,
            rng=self._helper_rng(),
        )
        return Selector(
            SquaredResidual(model, fuse([trainer.fit_all_rows()], self._data.X)), estimator, members
        )

    def _residual_quantiles(self) -> Floats:
        """The .632+ blend of training and out-of-bag residuals: the more overfitted, the more of the latter."""
        (plan, _, members), rng = self._bootstrap, self._helper_rng()
        rows = rng.permutation(plan.out_of_bag)[: max(100, _MOST_RESIDUALS // members.size)]
        absent = np.unpackbits(plan.absent[rows], axis=1, count=members.size, bitorder="little").view(bool)
        out_of_bag = (self._data.y[rows, None] - whole(take_rows(self._data.X, rows)).predict(members))[
            absent
        ]
        fitted = predict_all(self._full[1], self._data.X)
        training, uninformed = self._data.y - fitted, self._data.y - rng.permutation(fitted)
        least, actual, most = (np.abs(residuals).mean() for residuals in (training, out_of_bag, uninformed))
        overfitting = np.clip((actual - least) / (most - least), 0, 1) if most > least else 0
        weight = 0.632 / (1 - 0.368 * overfitting)
        blend = (1 - weight) * np.quantile(training, _RESIDUAL_LEVELS) + weight * np.quantile(
            out_of_bag, _RESIDUAL_LEVELS
        )
        return np.sort(blend)


def adopt(estimator: Model, data: Dataset, rng: np.random.Generator) -> Selector:
    """The default score for a model that cannot be retrained: its errors on these rows teach the scale."""
    model = fuse_on_own_columns(estimator, data.X)
    scale = learn_scale(data.X, data.y, predict_all(model, data.X), rng)
    return Selector(LearnedError(model, scale), estimator, [estimator])


def learn_ensemble_error(
    members: Members, data: Dataset, mean: Floats, variance: Floats, correct: bool, rng: np.random.Generator
) -> LearnedError:
    """`mean` and `variance` are out of bag. With `correct`, the mean is improved first where it can be."""
    inputs, data, rows = encode_rows(data, mean, rng)
    mean, variance = mean[rows], variance[rows]
    spread = np.sqrt(variance) / inputs.unit
    if not (correct and can_correct(data)):
        return LearnedError(members, fit_ensemble_scale(inputs, data, mean, (spread,), rng))
    correction, shift, gap = learn_correction(inputs, data, mean, variance, rng)
    scale = fit_ensemble_scale(inputs, data, correction.apply(mean, shift * inputs.unit), (spread, gap), rng)
    return LearnedError(members, scale, correction=correction)
