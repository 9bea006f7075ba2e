"""Prediction intervals around any regressor."""

import copy
import html
import numbers
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from riskbound._adapters.registry import feature_names
from riskbound._compiled import CompiledModel
from riskbound._conformal.build import Models, build_scorer
from riskbound._conformal.fit import Method, ScoreName
from riskbound._conformal.mondrian import By, locate
from riskbound._conformal.outputs import IntervalOutputs
from riskbound._conformal.queries import IntervalQueries
from riskbound._conformal.scorer import IntervalScorer
from riskbound._estimators.base import Fit, Wrapper, require_labels
from riskbound._shift.fit import Shift, estimate_shift
from riskbound._shift.ratios import GivenRatio, Ratio
from riskbound._shift.target import TargetSample
from riskbound._tables.frames import Name
from riskbound._tables.rows import Chunk
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import HeldOut
from riskbound._training.prefit import is_frozen, needed_columns
from riskbound._training.process_state import preserving_process_state
from riskbound._training.trainer import Trainer
from riskbound._types import Floats, MethodName, Model, Seed, Splitter, Table

_CV_NEEDS = (
    'method="cv+", or a "normalized" scale that fit learns (for rows in time order use shuffle=False, and for a '
    "fitted model call calibrate)"
)


class Weighted(NamedTuple):
    """A scorer, with the weights that it was built from."""

    scorer: IntervalScorer
    weights: Floats | None = None
    shift: Shift | None = None


@dataclass(repr=False, eq=False)
class ConformalRegressor(IntervalQueries, Wrapper[Models, Weighted]):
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

    _TRAINING = ("estimator", *(option.name for option in fields(Method) if option.name != "shuffle"))

    estimator: Model
    _: KW_ONLY
    method: MethodName = "split"
    conformity_score: ScoreName = "absolute"
    cv: Splitter = 5
    n_bootstraps: int | None = None
    calibration_size: float = 0.25
    shuffle: bool = True
    assume_independent: bool = False
    likelihood_ratio: Callable[[Table], ArrayLike] | None = None
    by: By | None = None
    scale_estimator: Model | Callable[[Table], ArrayLike] | None = None
    quantile_estimators: Sequence[Model] | None = None
    quantile_level: float = 0.9
    max_refits: int = 20_000
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool = False

    def calibrate(self, X: Table, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Calibrate a fitted model, or the one that `fit` trained, on rows that it has never seen."""
        if self._method().method != "split":
            raise ValueError(
                f'method="{self.method}" must retrain, and calibrate does not. Call fit, or use "split".'
            )
        require_labels(y)
        return self._calibrate(X, y, groups)

    @preserving_process_state()
    def adapt(self, X_target: Table, *, ignore: Sequence[Name] = (), classifier: Any = None) -> Self:
        """A copy whose intervals hold for the population of X_target. Nothing of the user's is retrained.

        Parameters
        ----------
        ignore
            Columns that differ but say nothing about the errors, such as ids and years.
        classifier
            Tells target rows from calibration rows, in place of ours. It gets a finite, standardised matrix.
        """
        self._calibration()
        fit, adapted = self._fitted(), copy.copy(self)
        adapted.likelihood_ratio = None
        with self._working():
            target = TargetSample.of(self._match(X_target).table, fit.schema, ignore, classifier)
            return adapted._install(
                replace(fit, params=fit.params | {"likelihood_ratio": None}, target=target)
            )

    def compile(self, *, confidence_level: float = 0.9) -> CompiledModel:
        """A model for scoring code, with the columns prediction, lower and upper."""
        outputs = IntervalOutputs(self._calibration().scorer, confidence_level)
        return CompiledModel(self._fitted().schema, outputs, self.n_jobs)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return super().__repr__(N_CHAR_MAX) + self._adaptation()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """For notebooks, where scikit-learn's diagram alone would hide the adaptation."""
        bundle = super()._repr_mimebundle_(**options)
        if self._adaptation() and "text/html" in bundle:
            bundle["text/html"] += f"<code>{html.escape(self._adaptation())}</code>"
        return bundle

    def _scorer_and_rows(self, X: Table) -> tuple[IntervalScorer, Chunk]:
        return self._calibration().scorer, self._match(X)

    def _adaptation(self) -> str:
        target = self._fit and self._fit.target
        return f".adapt(<{len(target.rows):,} target rows>)" if target else ""

    def _method(self) -> Method:
        return Method(**{option.name: getattr(self, option.name) for option in fields(Method)})

    def _check_params(self, trains: bool) -> None:
        if self.likelihood_ratio is not None and not callable(self.likelihood_ratio):
            raise ValueError("likelihood_ratio must be a function X -> ratios. For arrays, use Calibration.")
        if self.by is not None and not (callable(self.by) or isinstance(self.by, str | int)):
            raise ValueError(
                f"by is a {type(self.by).__name__}. Give a column name, or a function X -> labels."
            )
        method, score = self._method().method, self.conformity_score
        teaches_scale = score == "normalized" and not self._method().scale_is_given(is_frozen)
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

    def _sets_rows_aside(self) -> bool:
        return self.method == "split"

    def _train(self, trainer: Trainer) -> tuple[Models, HeldOut | None]:
        method = self._method()
        return (
            (method.train_split(trainer), None)
            if self._sets_rows_aside()
            else method.train_resampled(trainer)
        )

    def _columns_for(self, estimator: Model, X: Table) -> Table:
        models: list[Any] = [estimator, *(self.quantile_estimators or ())]
        models += [self.scale_estimator] if feature_names(self.scale_estimator) else []
        readers = self.by, self.likelihood_ratio, self.scale_estimator, getattr(self, "tolerance", None)
        return needed_columns(X, models, readers)

    def _adopt(self, estimator: Model, data: Dataset, rng: np.random.Generator) -> tuple[Models, HeldOut]:
        return self._method().adopt(estimator, data, rng)

    def _calibration_of(self, fit: Fit[Models, Weighted], held: HeldOut) -> Weighted:
        ratio: Ratio | None = None
        by, function, weights, shift = fit.params["by"], fit.params["likelihood_ratio"], None, None
        if fit.target is not None:
            if function is not None:
                raise ValueError(
                    "An adapted copy estimates its own likelihood_ratio. Leave it out, or call fit."
                )
            shift = estimate_shift(fit.models.of_held_out, held, fit.target)
            ratio, weights = shift.ratio, None if shift.ratio is None else shift.weights
        elif function is not None:
            ratio = GivenRatio(function)
            weights = ratio.of_held_out(held)
        signed = fit.params["conformity_score"] == "signed"
        by = None if by is None else locate(by, held.data.X)
        scorer = build_scorer(fit.models, held, signed=signed, by=by, ratio=ratio, weights=weights)
        return Weighted(scorer, weights, shift)
