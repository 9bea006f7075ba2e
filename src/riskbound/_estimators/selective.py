"""A regressor that withholds the predictions it is likely to get wrong."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from riskbound._compiled import CompiledModel
from riskbound._estimators.base import Fit, Wrapper
from riskbound._kernels.threads import use_threads
from riskbound._selective.decision import Decision, Demands
from riskbound._selective.fit import Selector, SelectorTraining, UncertaintyName, adopt
from riskbound._selective.thresholds import Certificate, Frontier
from riskbound._stats.tolerances import ToleranceLike
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import HeldOut
from riskbound._training.prefit import needed_columns
from riskbound._training.process_state import preserving_process_state
from riskbound._training.trainer import Trainer
from riskbound._types import Flags, Floats, Model, Seed, Splitter, Table
from riskbound._validation import as_probability, require_choice

_TEACHING_SHARE = 0.5  # of the labelled rows, for a model that cannot be retrained


class NothingCertifiedWarning(UserWarning):
    """No share of rows could be certified at `max_risk`, so the gate accepts none."""


class Selection(NamedTuple):
    prediction: Floats
    """For every row, also those withheld."""
    accepted: Flags
    uncertainty: Floats


@dataclass(repr=False, eq=False)
class SelectiveRegressor(Wrapper[Selector, Decision]):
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

    _LIVE = Demands._fields
    _TRAINING = ("estimator", "uncertainty", "n_bootstraps", "cv")

    estimator: Model
    _: KW_ONLY
    uncertainty: UncertaintyName = "auto"
    coverage: float | None = None
    max_risk: float | None = None
    tolerance: ToleranceLike | None = None
    confidence_level: float = 0.95
    n_bootstraps: int | None = None
    cv: Splitter = 5
    calibration_size: float = 0.25
    shuffle: bool = True
    assume_independent: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool = False

    @preserving_process_state()
    def calibrate(self, X: Table, y: ArrayLike | None = None, *, groups: ArrayLike | None = None) -> Self:
        """Set the threshold on rows that the model has never seen.

        Labels are needed for `max_risk` and `frontier`, and the first time for a model fitted elsewhere, whose
        errors are learned from half of the rows.
        """
        return self._calibrate(X, y, groups)

    def select(self, X: Table, *, coverage: float | None = None) -> Selection:
        """Predict, and say which predictions to use. A `coverage` here replaces the model's own demands."""
        _, ranked, gate, _ = self._calibration()
        if coverage is not None:
            gate = replace(
                gate, threshold=ranked.threshold(as_probability(coverage, "coverage", allow_one=True))
            )
        with use_threads(self.n_jobs):
            prediction, uncertainty, accepted = self._match(X).stream(gate.chunk_rows, gate.score)
        return Selection(prediction, accepted, uncertainty)

    def frontier(self) -> Frontier:
        """Coverage against risk and its bound, on the calibration rows."""
        (demands, ranked, *_), held = self._calibration(), self._fitted().held
        if held is None or not held.data.labelled:
            raise ValueError("frontier needs labels to measure errors. Call calibrate(X, y).")
        tolerance = demands.tolerance
        missed = None if tolerance is None else tolerance.misses(held.data.y, held.prediction, held.data.X)
        return ranked.frontier(held.data.y - held.prediction, missed, demands.confidence_level)

    def compile(self) -> CompiledModel:
        """A model for scoring code, with the columns prediction, uncertainty and accepted."""
        gate = self._calibration().gate
        return CompiledModel(self._fitted().schema, gate, self.n_jobs)

    @property
    def threshold_(self) -> float:
        return self._calibration().gate.threshold

    @property
    def certificate_(self) -> Certificate | None:
        return self._calibration().certificate

    def _check_params(self, trains: bool) -> None:
        require_choice(self.uncertainty, "uncertainty", UncertaintyName)
        Demands.of(vars(self))
        if not trains and self.uncertainty != "auto":
            raise ValueError(
                f'uncertainty="{self.uncertainty}" must retrain the model, which calibrate and a FrozenEstimator '
                'rule out. Call fit with a model that can be cloned, or use "auto".'
            )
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

    def _train(self, trainer: Trainer) -> tuple[Selector, None]:
        training = SelectorTraining(trainer, self.n_bootstraps, self.cv, self.shuffle)
        return getattr(training, self.uncertainty)().with_reference(trainer.data, trainer.rng), None

    def _columns_for(self, estimator: Model, X: Table) -> Table:
        return needed_columns(X, [estimator], [self.tolerance])

    def _adopt(self, estimator: Model, data: Dataset, rng: np.random.Generator) -> tuple[Selector, HeldOut]:
        teaching, aside = data.split(1 - _TEACHING_SHARE, rng if self.shuffle else None)
        selector = adopt(estimator, data.take(teaching), rng)
        return selector, selector.hold_out(data.take(aside))

    def _calibration_of(self, fit: Fit[Selector, Decision], held: HeldOut) -> Decision:
        return Decision.of(fit.models.uncertainty, held, fit.models.reference, Demands.of(fit.params))

    def _install(self, fit: Fit[Selector, Decision]) -> Self:
        super()._install(fit)
        certificate = fit.held and self.certificate_
        if certificate and (not certificate.certified or certificate.falls_short):
            kind = UserWarning if certificate.certified else NothingCertifiedWarning
            warnings.warn(repr(certificate), kind, stacklevel=3)
        return self

    def _apply_live(self, fit: Fit[Selector, Decision]) -> None:
        """Demands that cannot be met yet are refused on use, since the next call may supply what they lack."""
        try:
            self._install(fit)
        except ValueError as error:
            self._fit = replace(fit, calibration=str(error))
