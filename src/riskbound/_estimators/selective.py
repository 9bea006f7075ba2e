"""A regressor that withholds the predictions it is likely to get wrong."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from riskbound._adapters.registry import feature_names
from riskbound._compiled import CompiledModel
from riskbound._estimators.base import Origin, Wrapper, read_dataset, refuse_fit_params
from riskbound._kernels.threads import use_threads
from riskbound._selective.fit import UNCERTAINTIES, Selector, SelectorTraining, adopt
from riskbound._selective.gate import Gate
from riskbound._selective.thresholds import Certificate, Frontier, RankedRows
from riskbound._selective.uncertainty import LearnedError
from riskbound._stats.tolerances import Tolerance, ToleranceLike, as_tolerance
from riskbound._tables.frames import count_rows
from riskbound._tables.rows import rows_per_chunk, stream, stream_one
from riskbound._tables.schema import Schema
from riskbound._training.dataset import Dataset
from riskbound._training.leakage import TrainingRecord
from riskbound._training.prefit import is_frozen, needed_columns, own_copy
from riskbound._training.process_state import preserving_process_state
from riskbound._types import Flags, Floats, Model, Table
from riskbound._validation import as_probability, require_choice

_COVERAGE = 0.8
_TEACHING_SHARE = 0.5  # of the labelled rows, for a model that cannot be retrained


class NothingCertifiedWarning(UserWarning):
    """No share of rows could be certified at `max_risk`, so the gate accepts none."""


class Selection(NamedTuple):
    prediction: Floats
    """For every row, also those withheld."""
    accepted: Flags
    uncertainty: Floats


class _Demands(NamedTuple):
    """The parameters that move the threshold without any training."""

    coverage: float | None
    max_risk: float | None
    tolerance: Tolerance | None
    confidence_level: float


@dataclass(frozen=True, eq=False)
class _Calibration:
    data: Dataset
    labelled: bool
    demands: _Demands
    prediction: Floats
    ranked: RankedRows
    gate: Gate
    certificate: Certificate | None


class SelectiveRegressor(Wrapper):
    """Accepts the rows that it is least uncertain of: a share of them, or as many as a risk allows.

    Parameters
    ----------
    estimator
        Any regressor. X reaches it untouched.
    uncertainty
        "auto" predicts with a bootstrap ensemble's mean and learns the size of its error. It is also the one
        choice for a fitted model. "doubt_var", "doubt_int", "plugin", "scross" and "conformal_width" are the
        methods of "Model Agnostic Explainable Selective Regression via Uncertainty Estimation".
    coverage
        The share of rows to accept, at least and on average. None is 0.8, or with `max_risk` whatever can be
        certified. Where both are set and cannot both be met, `max_risk` holds, and a warning says so.
    max_risk, tolerance, confidence_level
        Accept as much as can be certified: with that confidence, accepted rows miss the tolerance at most
        `max_risk` of the time. A tolerance alone makes "auto" rank rows by their chance of a miss.
    n_bootstraps
        Members of the ensemble. None is the square root of the number of training rows.
    cv
        Folds for "scross" and "conformal_width".
    calibration_size
        The share or number of rows that set the threshold. With 0, call `calibrate` yourself.
    shuffle
        False calibrates on the last rows, for data in time order.
    n_jobs, random_state, verbose
        As for `ConformalRegressor`.

    Attributes
    ----------
    threshold_
        The highest uncertainty that is accepted. It follows `set_params` of `coverage`, `max_risk`,
        `tolerance` and `confidence_level` with no new fit.
    certificate_
        What `max_risk` could certify, or None without it.
    estimator_, estimators_
        The one model behind the prediction, or None where that is the members' mean; and the members.
    scoring_path_
        Whether the members run "fused" or "native", and why.
    """

    _selector: Selector
    _calibration: _Calibration | None
    _adopted: Model = None
    """The fitted model whose errors the selector has learned."""

    def __init__(
        self,
        estimator: Model,
        *,
        uncertainty: str = "auto",
        coverage: float | None = None,
        max_risk: float | None = None,
        tolerance: ToleranceLike | None = None,
        confidence_level: float = 0.95,
        n_bootstraps: int | None = None,
        cv: Any = 5,
        calibration_size: float = 0.25,
        shuffle: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.uncertainty = uncertainty
        self.coverage = coverage
        self.max_risk = max_risk
        self.tolerance = tolerance
        self.confidence_level = confidence_level
        self.n_bootstraps = n_bootstraps
        self.cv = cv
        self.calibration_size = calibration_size
        self.shuffle = shuffle
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @preserving_process_state()
    def fit(self, X: Table, y: ArrayLike, *, groups: ArrayLike | None = None, **fit_params: Any) -> Self:
        """Train clones of the estimator, then set the threshold on rows that they did not see."""
        demands = self._demands()
        if is_frozen(self.estimator):
            refuse_fit_params(fit_params)
            return self.calibrate(X, y, groups=groups)
        self._check_options(trains=True)
        with use_threads(self.n_jobs):
            trainer = self._trainer(X, y, groups, fit_params)
            data = trainer.data
            training, held_out = data.split(self.calibration_size, trainer.rng if self.shuffle else None)
            trainer = trainer.on(training)
            selector = getattr(
                SelectorTraining(trainer, self.n_bootstraps, self.cv, self.shuffle), self.uncertainty
            )()
            calibration = _calibrate(selector, data.take(held_out), True, demands) if len(held_out) else None
            origin = Origin(self.estimator, TrainingRecord(trainer.data))
            return self._install(Schema.of(data.X), origin, selector, calibration)

    @preserving_process_state()
    def calibrate(self, X: Table, y: ArrayLike | None = None, *, groups: ArrayLike | None = None) -> Self:
        """Set the threshold on rows that the model has never seen.

        Labels are needed for `max_risk` and `frontier`, and the first time for a model fitted elsewhere, whose
        errors are learned from half of the rows.
        """
        demands, origin, labelled = self._demands(), self._trained_here(), y is not None
        with use_threads(self.n_jobs):
            if origin is None and (labelled or self._adopted is not self.estimator):
                return self._adopt(X, y, groups, demands)
            X = self._match(X)
            data = read_dataset(X, y if labelled else np.zeros(count_rows(X)), groups).copy()
            if origin is not None:
                origin.record.require_fresh(data.X, data.y if labelled else None, data.ids())
            return self._install(
                self._schema, origin, self._selector, _calibrate(self._selector, data, labelled, demands)
            )

    def predict(self, X: Table) -> Floats:
        """A prediction for every row, accepted or not."""
        X = self._match(X)
        uncertainty = self._selector.uncertainty
        with use_threads(self.n_jobs):
            return stream_one(X, rows_per_chunk(uncertainty.members), uncertainty.predict)

    def select(self, X: Table, *, coverage: float | None = None) -> Selection:
        """Predict, and say which predictions to use. A `coverage` here replaces the model's own demands."""
        with use_threads(self.n_jobs):
            calibration = self._current()
            gate = calibration.gate
            if coverage is not None:
                threshold = calibration.ranked.threshold(as_probability(coverage, "coverage", allow_one=True))
                gate = replace(gate, threshold=threshold)
            prediction, uncertainty, accepted = stream(self._match(X), gate.chunk_rows, gate.score)
        return Selection(prediction, accepted, uncertainty)

    def frontier(self) -> Frontier:
        """Coverage against risk and its bound, on the calibration rows."""
        calibration = self._current()
        data, tolerance = calibration.data, calibration.demands.tolerance
        if not calibration.labelled:
            raise ValueError("frontier needs labels to measure errors. Call calibrate(X, y).")
        missed = None if tolerance is None else tolerance.misses(data.y, calibration.prediction, data.X)
        return calibration.ranked.frontier(
            data.y - calibration.prediction, missed, calibration.demands.confidence_level
        )

    def compile(self) -> CompiledModel:
        """A model for scoring code, with the columns prediction, uncertainty and accepted."""
        gate = self._current().gate
        return CompiledModel(self._schema, gate, self.n_jobs)

    @property
    def threshold_(self) -> float:
        return self._current().gate.threshold

    @property
    def certificate_(self) -> Certificate | None:
        return self._current().certificate

    @property
    def estimator_(self) -> Model | None:
        return self._selector.estimator

    @property
    def estimators_(self) -> Sequence[Model]:
        return self._selector.estimators

    @property
    def scoring_path_(self) -> str:
        return self._selector.uncertainty.members.path

    def _demands(self) -> _Demands:
        require_choice(self.uncertainty, "uncertainty", UNCERTAINTIES)
        if self.max_risk is not None and self.tolerance is None:
            raise ValueError("max_risk needs a tolerance, to say what counts as a miss. Give both.")
        return _Demands(
            None if self.coverage is None else as_probability(self.coverage, "coverage", allow_one=True),
            None if self.max_risk is None else as_probability(self.max_risk, "max_risk"),
            None if self.tolerance is None else as_tolerance(self.tolerance),
            as_probability(self.confidence_level, "confidence_level"),
        )

    def _check_options(self, trains: bool) -> None:
        folded = self.uncertainty in ("scross", "conformal_width")
        self._refuse_unused(
            n_bootstraps=(
                trains and self.uncertainty in ("auto", "doubt_var", "doubt_int"),
                'fit with uncertainty="auto", "doubt_var" or "doubt_int"',
            ),
            cv=(
                folded,
                'uncertainty="scross" or "conformal_width" (for rows in time order use shuffle=False)',
            ),
            calibration_size=(trains or self.calibration_size == 0, "a model that fit trains"),
            confidence_level=(self.tolerance is not None, "a tolerance"),
        )

    def _adopt(self, X: Table, y: ArrayLike | None, groups: ArrayLike | None, demands: _Demands) -> Self:
        if self.uncertainty != "auto":
            raise ValueError(
                f'uncertainty="{self.uncertainty}" must retrain the model, which calibrate and a FrozenEstimator '
                'rule out. Call fit with a model that can be cloned, or use "auto".'
            )
        self._check_options(trains=False)
        estimator, rng = own_copy(self.estimator), self._rng()
        if y is None:
            raise ValueError(
                "The errors of a model fitted elsewhere are learned from labels. Call calibrate(X, y)."
            )
        data = read_dataset(needed_columns(X, [estimator], [self.tolerance]), y, groups)
        teaching, held_out = data.split(1 - _TEACHING_SHARE, rng if self.shuffle else None)
        selector = adopt(estimator, data.take(teaching), rng)
        return self._install(
            Schema.of(data.X, feature_names(estimator)),
            None,
            selector,
            _calibrate(selector, data.take(held_out), True, demands),
        )

    def _install(
        self, schema: Schema, origin: Origin | None, selector: Selector, calibration: _Calibration | None
    ) -> Self:
        self._schema, self._origin, self._selector, self._calibration = schema, origin, selector, calibration
        self._adopted = self.estimator if origin is None else None
        return self

    def _current(self) -> _Calibration:
        """The calibration for the parameters as they are now."""
        self._require_fitted()
        calibration, demands = self._calibration, self._demands()
        if calibration is None:
            raise NotFittedError("fit set no rows aside (calibration_size=0). Call calibrate first.")
        if calibration.demands != demands:
            calibration = self._calibration = _calibrate(
                self._selector, calibration.data, calibration.labelled, demands
            )
        return calibration


def _calibrate(selector: Selector, data: Dataset, labelled: bool, demands: _Demands) -> _Calibration:
    if demands.max_risk is not None and not labelled:
        raise ValueError("max_risk needs labels to count misses. Call calibrate(X, y).")
    uncertainty = selector.uncertainty
    if isinstance(uncertainty, LearnedError):
        uncertainty = replace(uncertainty, tolerance=demands.tolerance)
    prediction, scores = stream(data.X, rows_per_chunk(uncertainty.members), uncertainty.score)
    ranked, certificate = RankedRows(scores, data.groups), None
    if demands.max_risk is not None and demands.tolerance is not None:
        missed = demands.tolerance.misses(data.y, prediction, data.X)
        certificate = ranked.certify(missed, demands.max_risk, demands.confidence_level)
        certificate = replace(certificate, wanted_coverage=demands.coverage)
        if not certificate.certified or certificate.falls_short:
            kind = UserWarning if certificate.certified else NothingCertifiedWarning
            warnings.warn(repr(certificate), kind, stacklevel=3)
    threshold = (
        ranked.threshold(demands.coverage or _COVERAGE) if certificate is None else certificate.threshold
    )
    return _Calibration(
        data, labelled, demands, prediction, ranked, Gate(uncertainty, threshold), certificate
    )
