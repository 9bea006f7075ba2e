"""Prediction intervals around any regressor."""

import copy
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from riskbound._adapters.registry import feature_names
from riskbound._compiled import CompiledModel
from riskbound._conformal import queries
from riskbound._conformal.fit import Method, build_scorer
from riskbound._conformal.mondrian import By, locate
from riskbound._conformal.outputs import IntervalOutputs
from riskbound._conformal.scorer import IntervalScorer
from riskbound._estimators.base import Origin, Wrapper, read_dataset, refuse_fit_params
from riskbound._kernels.threads import use_threads
from riskbound._shift.fit import estimate_shift
from riskbound._shift.ratios import GivenRatio, Ratio
from riskbound._shift.target import TargetSample
from riskbound._tables.frames import Name
from riskbound._tables.schema import Schema
from riskbound._training.held_out import HeldOut, Models, predict_all
from riskbound._training.leakage import TrainingRecord
from riskbound._training.prefit import is_frozen, needed_columns, own_copy
from riskbound._training.process_state import preserving_process_state
from riskbound._types import Floats, Model, Table

_CV_NEEDS = (
    'method="cv+", or a "normalized" scale that fit learns (for rows in time order use shuffle=False, and for a '
    "fitted model call calibrate)"
)


@dataclass(frozen=True, eq=False)
class _Fit:
    """Everything that the scorer is built from."""

    method: Method
    schema: Schema
    models: Models
    held: HeldOut | None
    origin: Origin | None = None
    target: TargetSample | None = None
    """Of an adapted model. `calibrate` keeps it, and `fit` starts afresh."""

    @property
    def signed(self) -> bool:
        return self.method.conformity_score == "signed"


class ConformalRegressor(Wrapper):
    """Intervals that cover the true value at a chosen rate, whatever the model.

    Parameters
    ----------
    estimator
        Any regressor. X reaches it untouched.
    method
        "split" sets rows aside to calibrate. "cv+", "jackknife+" and "bootstrap" use every row for both.
    conformity_score
        "absolute" gives every row the same width and "signed" treats the two sides apart. "normalized" and
        "quantile" adapt the width to the row.
    cv
        A number of folds, or a splitter that holds each row out exactly once.
    n_bootstraps
        The members for "bootstrap". None is the square root of the number of rows.
    calibration_size
        The share or number of rows that "split" sets aside. With 0, call `calibrate` yourself.
    shuffle
        False calibrates on the last rows, for data in time order, and keeps folds contiguous.
    likelihood_ratio
        A function `X -> (rows,)`: the target's density over the training data's, on any scale.
    by
        A column name, or a function `X -> labels`. Each value gets a calibration of its own.
    scale_estimator
        For "normalized": a model of the absolute error, or a function `X -> (rows,)`, in place of ours.
    quantile_estimators
        For "quantile": a (lower, upper) pair of models, in place of those made from `estimator`.
    quantile_level
        For "quantile": the central share that the quantile models are trained to enclose.
    max_refits
        The most models that "jackknife+" or "cv+" may train.
    n_jobs
        Cores for training and scoring. None uses all that OpenMP's limits allow.
    random_state
        Seeds the splits, and any model that has no seed of its own.
    verbose
        Show a progress bar while members train.

    Attributes
    ----------
    estimator_
        The model behind `predict`.
    estimators_
        The fold or bootstrap members.
    scoring_path_
        Whether they run "fused" or "native", and why.
    """

    _fit: _Fit
    _scorer: IntervalScorer | None

    def __init__(
        self,
        estimator: Model,
        *,
        method: str = "split",
        conformity_score: str = "absolute",
        cv: Any = 5,
        n_bootstraps: int | None = None,
        calibration_size: float = 0.25,
        shuffle: bool = True,
        likelihood_ratio: Callable[[Table], ArrayLike] | None = None,
        by: By | None = None,
        scale_estimator: Any = None,
        quantile_estimators: Sequence[Model] | None = None,
        quantile_level: float = 0.9,
        max_refits: int = 20_000,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.conformity_score = conformity_score
        self.cv = cv
        self.n_bootstraps = n_bootstraps
        self.calibration_size = calibration_size
        self.shuffle = shuffle
        self.likelihood_ratio = likelihood_ratio
        self.by = by
        self.scale_estimator = scale_estimator
        self.quantile_estimators = quantile_estimators
        self.quantile_level = quantile_level
        self.max_refits = max_refits
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @preserving_process_state()
    def fit(self, X: Table, y: ArrayLike, *, groups: ArrayLike | None = None, **fit_params: Any) -> Self:
        """Train clones of the estimator, then calibrate. No group lies on both sides of any split."""
        method = self._checked_method()
        self._check_options(trains=not is_frozen(self.estimator))
        with use_threads(self.n_jobs):
            if is_frozen(self.estimator) and method.method == "split":
                refuse_fit_params(fit_params)
                return self._install(self._adopt(method, X, y, groups))
            trainer = self._trainer(X, y, groups, fit_params)
            data, schema = trainer.data, Schema.of(trainer.data.X)
            if method.method != "split":
                return self._install(_Fit(method, schema, *method.train_resampled(trainer)))
            training, calibration = data.split(self.calibration_size, trainer.rng if self.shuffle else None)
            trainer = trainer.on(training)
            models, origin = method.train_split(trainer), Origin(self.estimator, TrainingRecord(trainer.data))
            held = HeldOut.by_split(models, data.take(calibration)) if len(calibration) else None
            return self._install(_Fit(method, schema, models, held, origin))

    @preserving_process_state()
    def calibrate(self, X: Table, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Calibrate a fitted model, or the one that `fit` trained, on rows that it has never seen."""
        method, origin = self._checked_method(), self._trained_here()
        if method.method != "split":
            raise ValueError(
                f'method="{self.method}" must retrain, and calibrate does not. Call fit, or use "split".'
            )
        self._check_options(trains=origin is not None)
        with use_threads(self.n_jobs):
            if origin is not None:
                return self._install(self._refresh(method, origin, X, y, groups))
            target = self._fit.target if self.__sklearn_is_fitted__() else None
            return self._install(replace(self._adopt(method, X, y, groups), target=target))

    def predict(self, X: Table) -> Floats:
        with use_threads(self.n_jobs):
            X = self._match(X)
            return predict_all(self._fit.models.model, X)

    def predict_interval(self, X: Table, *, confidence_level: float | Sequence[float] = 0.9) -> Floats:
        """Lower and upper ends, (rows, 2), or (rows, 2, levels) for a sequence of levels."""
        with use_threads(self.n_jobs):
            return queries.intervals(self._calibrated()[0], self._match(X), confidence_level)

    def predict_cdf(self, X: Table, y: ArrayLike) -> Floats:
        """The probability that each row's label is at most y.

        y is one number, one for each row, or a grid of shape (1, points) or (rows, points).
        """
        with use_threads(self.n_jobs):
            return queries.cdf(self._calibrated()[0], self._match(X), y)

    def predict_quantiles(self, X: Table, q: float | Sequence[float]) -> Floats:
        """(rows, levels), or (rows,) for one level. Each is rounded away from the median."""
        with use_threads(self.n_jobs):
            return queries.quantiles(self._calibrated()[0], self._match(X), q)

    @preserving_process_state()
    def adapt(self, X_target: Table, *, ignore: Sequence[Name] = (), classifier: Model = None) -> Self:
        """A copy whose intervals hold for the population of X_target. Nothing of the user's is retrained.

        Parameters
        ----------
        ignore
            Columns that differ but say nothing about the errors, such as ids and years.
        classifier
            Tells target rows from calibration rows, in place of ours. It gets a finite, standardised matrix.
        """
        self._calibrated()
        adapted = copy.copy(self)
        adapted.likelihood_ratio = None
        with use_threads(self.n_jobs):
            target = TargetSample.of(self._match(X_target), self._schema, ignore, classifier)
            return adapted._install(replace(self._fit, target=target))

    def compile(self, *, confidence_level: float = 0.9) -> CompiledModel:
        """A model for scoring code, with the columns prediction, lower and upper."""
        outputs = IntervalOutputs(self._calibrated()[0], confidence_level)
        return CompiledModel(self._schema, outputs, self.n_jobs)

    @property
    def estimator_(self) -> Model:
        return self._fit.models.estimator

    @property
    def estimators_(self) -> Sequence[Model]:
        return self._fit.models.estimators

    @property
    def scoring_path_(self) -> str:
        return (self._fit.models.model if self._scorer is None else self._scorer.members).path

    def _checked_method(self) -> Method:
        if self.likelihood_ratio is not None and not callable(self.likelihood_ratio):
            raise ValueError("likelihood_ratio must be a function X -> ratios. For arrays, use Calibration.")
        if self.by is not None and not (callable(self.by) or isinstance(self.by, str | int)):
            raise ValueError(
                f"by is a {type(self.by).__name__}. Give a column name, or a function X -> labels."
            )
        return Method(**{option.name: getattr(self, option.name) for option in fields(Method)})

    def _check_options(self, trains: bool) -> None:
        method, score = self.method, self.conformity_score
        given_scale = self.scale_estimator is not None and (
            is_frozen(self.scale_estimator) or not hasattr(self.scale_estimator, "fit")
        )
        teaches_scale = score == "normalized" and not given_scale
        self._refuse_unused(
            cv=(method == "cv+" or (method == "split" and trains and teaches_scale), _CV_NEEDS),
            n_bootstraps=(method == "bootstrap", 'method="bootstrap"'),
            calibration_size=(
                method == "split" and (trains or self.calibration_size == 0),
                'fit with method="split"',
            ),
            shuffle=(
                method == "split"
                or teaches_scale
                or (method == "cv+" and isinstance(self.cv, numbers.Integral)),
                'method="split", or "cv+" with a number of folds',
            ),
            scale_estimator=(score == "normalized", 'conformity_score="normalized"'),
            quantile_estimators=(score == "quantile", 'conformity_score="quantile"'),
            quantile_level=(
                score == "quantile" and self.quantile_estimators is None,
                'conformity_score="quantile" without quantile_estimators',
            ),
            max_refits=(method in ("cv+", "jackknife+"), 'method="cv+" or "jackknife+"'),
        )

    def _adopt(self, method: Method, X: Table, y: ArrayLike, groups: ArrayLike | None) -> _Fit:
        estimator = own_copy(self.estimator)
        models = [estimator, *(self.quantile_estimators or ())]
        models += [self.scale_estimator] if feature_names(self.scale_estimator) else []
        data = read_dataset(needed_columns(X, models, self._readers()), y, groups).copy()
        adopted, held = method.adopt(estimator, data, self._rng())
        return _Fit(method, Schema.of(data.X, feature_names(estimator)), adopted, held.given_as(X))

    def _readers(self) -> list[Any]:
        """The options that may look at columns which the model does not use."""
        return [self.by, self.likelihood_ratio, self.scale_estimator]

    def _refresh(
        self, method: Method, origin: Origin, X: Table, y: ArrayLike, groups: ArrayLike | None
    ) -> _Fit:
        if method.conformity_score != self._fit.method.conformity_score:
            raise ValueError(
                "conformity_score has changed since fit, and needs other models. Call fit again."
            )
        data = read_dataset(self._match(X), y, groups).copy()
        origin.record.require_fresh(data.X, data.y, data.ids())
        return replace(self._fit, held=HeldOut.by_split(self._fit.models, data).given_as(X))

    def _install(self, fit: _Fit) -> Self:
        scorer = None
        if fit.held is not None:
            by = None if self.by is None else locate(self.by, fit.held.data.X)
            ratio, weights = self._weighting(fit, fit.held)
            scorer = build_scorer(
                fit.models, fit.held, signed=fit.signed, by=by, ratio=ratio, weights=weights
            )
        self._fit, self._scorer, self._schema, self._origin = fit, scorer, fit.schema, fit.origin
        return self

    def _weighting(self, fit: _Fit, held: HeldOut) -> tuple[Ratio | None, Floats | None]:
        """The likelihood ratio, and the held-out rows' weights."""
        if self.likelihood_ratio is not None:
            ratio = GivenRatio(self.likelihood_ratio)
            return ratio, held.weights_by(ratio)
        if fit.target is None:
            return None, None
        shift = estimate_shift(fit.models, held, fit.target)
        return (None, None) if shift.ratio is None else (shift.ratio, shift.weights)

    def _calibrated(self) -> tuple[IntervalScorer, HeldOut]:
        self._require_fitted()
        if self._scorer is None or self._fit.held is None:
            raise NotFittedError("fit set no rows aside (calibration_size=0). Call calibrate first.")
        return self._scorer, self._fit.held
