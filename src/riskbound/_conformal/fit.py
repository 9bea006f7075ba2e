"""Trains the models of each conformal method and conformity score."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskbound._adapters.fuse import fuse
from riskbound._adapters.registry import as_quantile_model
from riskbound._conformal.mondrian import Locator, Mondrian, segments_of
from riskbound._conformal.scorer import IntervalScorer, centre_and_spread, uncross
from riskbound._error_model.fit import learn_scale, typical_error
from riskbound._error_model.scales import FunctionScale, ModelScale, Scale
from riskbound._models.folds import FoldModels
from riskbound._shift.ratios import Ratio
from riskbound._stats.masses import PointMasses
from riskbound._stats.scores import design_effect, two_sided_scores, upper_scores
from riskbound._tables.labels import Label, as_label
from riskbound._tables.rows import whole
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import HeldOut, Models, out_of_bag_moments, predict_all
from riskbound._training.prefit import fuse_on_own_columns, is_fitted, is_frozen, own_copy
from riskbound._training.resampling import Bootstrap, Folds
from riskbound._training.trainer import Trainer
from riskbound._types import Floats, Indices, Model, Table
from riskbound._validation import as_probability, require_choice

_SCALE_SHARE = 0.5  # of the held-out rows, where no others can teach the scale
_SCALE_FLOOR = 0.05  # of the mean error, for a user's scale model


@dataclass(frozen=True)
class Method:
    """The options of `ConformalRegressor` that decide what is trained."""

    method: str = "cv+"
    conformity_score: str = "absolute"
    cv: Any = 5
    n_bootstraps: int | None = None
    shuffle: bool = True
    max_refits: int = 20_000
    scale_estimator: Any = None
    quantile_estimators: Sequence[Model] | None = None
    quantile_level: float = 0.9

    def __post_init__(self) -> None:
        require_choice(self.method, "method", ("split", "cv+", "jackknife+", "bootstrap"))
        require_choice(
            self.conformity_score, "conformity_score", ("absolute", "signed", "normalized", "quantile")
        )
        if self.quantile_estimators is not None and len(self.quantile_estimators) != 2:
            raise ValueError("quantile_estimators must be a pair: (lower, upper).")

    def train_split(self, trainer: Trainer) -> Models:
        """Everything that split conformal learns before it sees a calibration row."""
        data = trainer.data
        models = _deploy(trainer.fit_all_rows(), data.X)
        if self.conformity_score == "quantile":
            sides = (
                own_copy(side) if is_frozen(side) else replace(trainer, estimator=side).fit_all_rows()
                for side in self._quantile_estimators(trainer.estimator)
            )
            return replace(models, quantile_pair=_pair(sides, data.X))
        if self.conformity_score != "normalized":
            return models
        if self._scale_is_given(is_frozen):
            return replace(models, scale=self._given_scale(data.X))
        folds = Folds.draw(data, self.cv, trainer.rng, self.shuffle)
        return replace(models, scale=self._learn_scale(data, folds.refit(trainer)[1], trainer.rng))

    def adopt(self, estimator: Model, data: Dataset, rng: np.random.Generator) -> tuple[Models, HeldOut]:
        """Split conformal around the fitted models that the user brings."""
        models = _deploy(estimator, data.X)
        if self.conformity_score == "quantile":
            if self.quantile_estimators is None:
                raise ValueError(
                    "calibrate trains nothing. Pass fitted quantile_estimators=(lower, upper), or call fit."
                )
            sides = (own_copy(side, "One of quantile_estimators") for side in self.quantile_estimators)
            models = replace(models, quantile_pair=_pair(sides, data.X))
        return self._with_scale(models, HeldOut.by_split(models, data), is_fitted, rng)

    def train_resampled(self, trainer: Trainer) -> tuple[Models, HeldOut]:
        """CV+, jackknife+ or jackknife+-after-bootstrap: every row both trains and calibrates."""
        sides = self._quantile_estimators(trainer.estimator) if self.conformity_score == "quantile" else ()
        for estimator in (trainer.estimator, *sides):
            replace(trainer, estimator=estimator).require_retrainable()
        plan = self._plan(trainer)
        models = _deploy(trainer.fit_all_rows(), trainer.data.X)
        estimators, folds, prediction = self._cross_fit(plan, trainer, models.estimator)
        models = replace(models, estimators=estimators, folds=folds)
        if isinstance(plan, Bootstrap):
            held = HeldOut(trainer.data.take(plan.out_of_bag), prediction, np.arange(len(prediction)))
        else:
            held = HeldOut(trainer.data.copy(), prediction, plan.of_row)
        if sides:
            lower, upper = (self._cross_fit(plan, replace(trainer, estimator=side)) for side in sides)
            models = replace(models, quantile_pair=(lower[1], upper[1]))
            held = replace(held, quantiles=(lower[2], upper[2]))
        return self._with_scale(models, held, is_frozen, trainer.rng)

    def _plan(self, trainer: Trainer) -> Folds | Bootstrap:
        if self.method == "bootstrap":
            return Bootstrap(trainer.data, self.n_bootstraps, trainer.rng)
        if self.method == "cv+":
            folds = Folds.draw(trainer.data, self.cv, trainer.rng, self.shuffle)
        else:
            folds = Folds.one_out(trainer.data)
        if folds.needs_refits(trainer):
            folds.require_within(self.max_refits)  # before any model is trained
        return folds

    def _cross_fit(
        self, plan: Folds | Bootstrap, trainer: Trainer, full_model: Model = None
    ) -> tuple[Sequence[Model], FoldModels, Floats]:
        if isinstance(plan, Folds):
            models, members, held_out = plan.train(trainer, full_model, self.max_refits)
            return models, FoldModels(members), held_out
        models, members = plan.train(trainer)
        mean, _ = out_of_bag_moments(members, trainer.data.X, plan.absent)
        return models, FoldModels(members, plan.absent[plan.out_of_bag]), mean[plan.out_of_bag]

    def _quantile_estimators(self, estimator: Model) -> Sequence[Model]:
        tail = (1 - as_probability(self.quantile_level, "quantile_level")) / 2
        return self.quantile_estimators or [
            as_quantile_model(estimator, round(level, 12)) for level in (tail, 1 - tail)
        ]

    def _with_scale(
        self, models: Models, held: HeldOut, is_ready: Callable[[Model], bool], rng: np.random.Generator
    ) -> tuple[Models, HeldOut]:
        if self.conformity_score != "normalized":
            return models, held
        if self._scale_is_given(is_ready):
            return replace(models, scale=self._given_scale(held.data.X)), held
        teaching, calibrating = held.data.split(_SCALE_SHARE, rng if self.shuffle else None)
        scale = self._learn_scale(held.data.take(teaching), held.prediction[teaching], rng)
        return replace(models, scale=scale), replace(held, calibrating=calibrating)

    def _scale_is_given(self, is_ready: Callable[[Model], bool]) -> bool:
        given = self.scale_estimator
        return given is not None and (not hasattr(given, "fit") or is_ready(given))

    def _given_scale(self, X: Table) -> Scale:
        if not hasattr(self.scale_estimator, "predict"):
            return FunctionScale(self.scale_estimator)
        model = fuse_on_own_columns(own_copy(self.scale_estimator, "scale_estimator"), X)
        typical = float(np.abs(predict_all(model, X)).mean())
        return ModelScale(model, _SCALE_FLOOR * typical or 1.0)

    def _learn_scale(self, data: Dataset, prediction: Floats, rng: np.random.Generator) -> Scale:
        if self.scale_estimator is None:
            return learn_scale(data.X, data.y, prediction, rng)
        errors = replace(data, y=np.abs(data.y - prediction))
        model = Trainer(self.scale_estimator, errors, {}, rng).fit_all_rows()
        return ModelScale(fuse([model], data.X), _SCALE_FLOOR * typical_error(data.y, prediction))


def _deploy(estimator: Model, X: Table) -> Models:
    return Models(estimator, fuse_on_own_columns(estimator, X), [estimator])


def _pair(sides: Iterable[Model], X: Table) -> tuple[FoldModels, FoldModels]:
    lower, upper = (FoldModels(fuse_on_own_columns(side, X)) for side in sides)
    return lower, upper


def build_scorer(
    models: Models,
    held: HeldOut,
    *,
    signed: bool = False,
    by: Locator | None = None,
    ratio: Ratio | None = None,
    weights: Floats | None = None,
) -> IntervalScorer:
    """`weights` are the held-out rows' own ratios."""
    data = held.data
    scale = None if models.scale is None else held.evaluate(models.scale)
    segments = _calibrating_rows(held, by, weights)
    n_folds = 1 if models.folds is None else models.folds.count

    def mondrian(scores: Floats, lower_scores: Floats | None = None) -> Mondrian:
        def masses(rows: Indices | slice) -> PointMasses:
            columns: tuple[Any, ...] = lower_scores, weights, held.folds, data.groups
            lower, own, folds, groups = (None if column is None else column[rows] for column in columns)
            return PointMasses(scores[rows], lower, own, folds, n_folds, design_effect(scores[rows], groups))

        return Mondrian(tuple(segments), tuple(map(masses, segments.values())))

    centre, least_spread = held.prediction, None
    if held.quantiles is not None:
        lower, upper = uncross(*held.quantiles)
        least_spread = _SCALE_FLOOR * float(np.median(upper - lower) / 2) or typical_error(data.y, centre)
        centre, scale = centre_and_spread(lower, upper, least_spread)
    above, below = upper_scores(data.y, centre, scale), upper_scores(-data.y, -centre, scale)
    for_scores = for_residuals = mondrian(above, below)
    if held.quantiles is not None:
        for_scores = mondrian(two_sided_scores(data.y, lower, upper))
    elif not signed:
        for_scores = mondrian(np.maximum(above, below))
    return IntervalScorer(
        models.model,
        for_scores,
        for_residuals,
        models.folds,
        models.quantile_pair,
        models.scale,
        ratio,
        by,
        least_spread,
    )


def _calibrating_rows(
    held: HeldOut, by: Locator | None, weights: Floats | None
) -> dict[Label | None, Indices | slice]:
    """The rows whose scores count, for each value of `by` that has any with weight."""
    segments: dict[Any, Any] = {None: slice(None) if held.calibrating is None else held.calibrating}
    if by is not None:
        segments = segments_of(whole(held.data.X), by)
        if held.calibrating is not None:
            counts = np.isin(np.arange(len(held.data)), held.calibrating)
            segments = {label: rows[counts[rows]] for label, rows in segments.items() if counts[rows].any()}
    weighty = {
        None if label is None else as_label(label): rows
        for label, rows in segments.items()
        if weights is None or weights[rows].any()
    }
    if not weighty:
        raise ValueError("No calibration row has any weight. Check likelihood_ratio, or give more rows.")
    return weighty
