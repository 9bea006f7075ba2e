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
from riskbound._tables.frames import Name
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import HeldOut
from riskbound._training.prefit import needed_columns
from riskbound._training.process_state import preserving_process_state
from riskbound._training.trainer import Trainer
from riskbound._types import Flags, Floats, Model, Seed, Splitter, Table
from riskbound._validation import as_probability, require_choice

_TEACHING_SHARE = 0.5  # of the labelled rows, for a model that cannot be retrained


class NothingCertifiedWarning(UserWarning):
    """No share of rows could be certified at ``max_risk``, so the gate accepts none.

    The message names the lowest risk that the same rows would certify, if there is one. Label more rows,
    widen the tolerance or raise ``max_risk``.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 2))
    >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
    >>> gate = rb.SelectiveRegressor(LinearRegression(), tolerance=2.0, random_state=0).fit(X, y)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     gate = gate.set_params(max_risk=0.001)
    >>> caught[0].category is rb.NothingCertifiedWarning
    True
    """


class Selection(NamedTuple):
    """A gate's predictions and decisions, as `SelectiveRegressor.select` returns them.

    Attributes
    ----------
    prediction : ndarray of shape (n_rows,)
        A prediction for every row, withheld or not.
    accepted : ndarray of bool of shape (n_rows,)
        Whether to use the prediction.
    uncertainty : ndarray of shape (n_rows,)
        The score that was compared with the threshold. Lower is more certain.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 2))
    >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
    >>> gate = rb.SelectiveRegressor(LinearRegression(), tolerance=2.0, random_state=0).fit(X, y)
    >>> prediction, accepted, uncertainty = gate.select(X[:100])
    >>> np.array_equal(accepted, uncertainty <= gate.threshold_)
    True
    """

    prediction: Floats
    accepted: Flags
    uncertainty: Floats


@dataclass(repr=False, eq=False)
class SelectiveRegressor(Wrapper[Selector, Decision]):
    """A regressor that withholds the predictions that it is likely to get wrong.

    This is selective regression, or regression with a reject option, and the manual calls such a model a
    :term:`gate`. It scores each row's uncertainty, and accepts the rows at or below a threshold. The
    threshold is set either to accept a share of the rows, or to accept as many as a limit on the risk allows.

    Parameters
    ----------
    estimator : regressor or callable
        The model. `fit` trains clones of it. `calibrate` takes one that is already fitted, or a function from
        X to predictions. X reaches it as given, except that a frame's columns are matched to those of training.
    uncertainty : {"auto", "doubt_var", "doubt_int", "plugin", "scross", "conformal_width"}, default "auto"
        How rows are scored. All but the first are from [1]_, and must retrain the model.

        - ``"auto"`` predicts with a bootstrap ensemble's mean, and learns the size of its error. It also
          serves a fitted model, whose predictions it leaves as they are.
        - ``"doubt_var"`` is the variance of a bootstrap ensemble's predictions.
        - ``"doubt_int"`` is the width of a bootstrap prediction interval.
        - ``"plugin"`` is a second model's prediction of the squared training residual.
        - ``"scross"`` is the same for cross-validated residuals.
        - ``"conformal_width"`` is the width of the CV+ interval.
    coverage : float, optional
        The share of rows to accept, at least and on average. The default is 0.8, or with `max_risk` whatever
        can be certified. If both are set and cannot both be met, `max_risk` holds and a warning says so.
    max_risk : float, optional
        The highest probability with which an accepted row may miss `tolerance`. The gate accepts as much as
        it can certify.
    tolerance : float, Tolerance or callable, optional
        What counts as a miss. It also makes ``"auto"`` rank the rows by their chance of a miss.
    confidence_level : float, default 0.95
        The probability with which the certificate and the bounds of `frontier` are to hold. It needs a
        tolerance.
    n_bootstraps : int, optional
        The number of clones in the ensemble. By default, the square root of the number of training rows. For
        ``"auto"`` the default is at most 24, and a forest or bagging model then serves as its own ensemble.
    cv : int, splitter or iterable, default 5
        The folds for ``"scross"`` and ``"conformal_width"``.
    offset : str or int, optional
        A column of X on the model's link scale, such as log exposure: its name, or its position in an array.
        It is no feature. It is added to the model's raw output, in training and in every prediction.
    calibration_size : float or int, default 0.25
        The share or number of rows that set the threshold. With 0, call `calibrate` after `fit`.
    shuffle : bool, default True
        If False, the last rows calibrate, which suits rows in time order.
    assume_independent : bool, default False
        By default, rows that copy each other or resemble their neighbours are held out together, and count for
        less. True switches those checks off. See :doc:`/dependence`.
    n_jobs : int, optional
        The cores for training ensemble members and for scoring. By default, all that OpenMP's limits allow. A
        model that is trained alone keeps its own thread settings.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        Seeds the splits, and any model that has no seed of its own.
    verbose : bool, optional
        Whether to show a progress bar while the members train. By default, it shows only on a terminal, once
        training has lasted two seconds.

    Warns
    -----
    NothingCertifiedWarning
        From `fit`, `calibrate` or `set_params`, if no share of rows can be certified at `max_risk`.

    See Also
    --------
    RejectionExplainer : Why a row was withheld.

    Notes
    -----
    Thresholds for `max_risk` are tested in the manner of [2]_. :doc:`/guarantees` states what the certificate
    assumes. `set_params` applies `coverage`, `max_risk`, `tolerance` and `confidence_level` at once, without
    training.

    References
    ----------
    .. [1] A. Pugnana, C. Mougan and D. S. Nielsen, "Model Agnostic Explainable Selective Regression via
       Uncertainty Estimation", arXiv:2311.09145, 2023.
    .. [2] A. N. Angelopoulos, S. Bates, E. J. Candès, M. I. Jordan and L. Lei, "Learn then test: Calibrating
       predictive algorithms to achieve risk control", Annals of Applied Statistics 19(2), 1641-1662, 2025.

    Examples
    --------
    Accepting half of the rows more than halves the mean squared error.

    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 2))
    >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
    >>> gate = rb.SelectiveRegressor(LinearRegression(), coverage=0.5, random_state=0)
    >>> prediction, accepted, _ = gate.fit(X[:1500], y[:1500]).select(X[1500:])
    >>> rb.metrics.delta_mse(y[1500:], prediction, accepted) < -0.5
    True
    """

    _LIVE = Demands._fields
    _TRAINING = ("estimator", "offset", "uncertainty", "n_bootstraps", "cv")

    estimator: Model
    _: KW_ONLY
    uncertainty: UncertaintyName = "auto"
    coverage: float | None = None
    max_risk: float | None = None
    tolerance: ToleranceLike | None = None
    confidence_level: float = 0.95
    n_bootstraps: int | None = None
    cv: Splitter = 5
    offset: Name | None = None
    calibration_size: float = 0.25
    shuffle: bool = True
    assume_independent: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    @preserving_process_state()
    def calibrate(self, X: Table, y: ArrayLike | None = None, *, groups: ArrayLike | None = None) -> Self:
        """Set the threshold on rows that the model has never seen.

        For a model that was fitted elsewhere, half of the labelled rows teach the gate its errors, and the
        other half set the threshold.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows, with the columns that the model was fitted on.
        y : array_like of shape (n_rows,), optional
            The true values. They are needed for `max_risk` and `frontier`, and the first time for a model
            that was fitted elsewhere.
        groups : array_like of shape (n_rows,), optional
            The entity that each row belongs to, such as a patient or a machine, where the rows of one entity
            are not independent. The bound then counts entities.

        Returns
        -------
        self
            The calibrated gate.

        Raises
        ------
        ValueError
            If `fit` trained on these rows or groups, or if an option of training has changed since.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.uniform(size=(2000, 2))
        >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
        >>> fitted = LinearRegression().fit(X[:500], y[:500])
        >>> gate = rb.SelectiveRegressor(fitted, coverage=0.5, random_state=0).calibrate(X[500:], y[500:])
        >>> gate.select([[0.5, 0.1], [0.5, 0.9]]).accepted
        array([ True, False])
        """
        return self._calibrate(X, y, groups)

    def select(self, X: Table, *, coverage: float | None = None) -> Selection:
        """Predict every row, and say which predictions to use.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows, with the columns that the model was fitted on.
        coverage : float, optional
            A share to accept for this call only. It overrides the gate's `coverage` and `max_risk`, so the
            certificate does not apply to the result.

        Returns
        -------
        Selection
            The named tuple ``(prediction, accepted, uncertainty)``, with one value for each row in each.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.uniform(size=(2000, 2))
        >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
        >>> gate = rb.SelectiveRegressor(LinearRegression(), tolerance=2.0, random_state=0).fit(X, y)
        >>> gate.select([[0.5, 0.1], [0.5, 0.9]], coverage=0.5).accepted
        array([ True, False])
        """
        _, ranked, gate, _, _ = self._calibration()
        if coverage is not None:
            gate = replace(
                gate, threshold=ranked.threshold(as_probability(coverage, "coverage", allow_one=True))
            )
        with use_threads(self.n_jobs):
            prediction, uncertainty, accepted = self._match(X).stream(gate.chunk_rows, gate.score)
        return Selection(prediction, accepted, uncertainty)

    def frontier(self) -> Frontier:
        """Measure the error of the accepted calibration rows at up to 20 coverages.

        Returns
        -------
        Frontier
            The mean squared error at each coverage, and with a tolerance the risk and its bound.

        Raises
        ------
        ValueError
            If the gate was calibrated without labels.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.uniform(size=(2000, 2))
        >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
        >>> gate = rb.SelectiveRegressor(LinearRegression(), tolerance=2.0, random_state=0).fit(X, y)
        >>> print(gate.frontier().coverage[-1])  # the last point accepts every row
        1.0
        """
        (demands, ranked, *_, independent), held = self._calibration(), self._fitted().held
        if held is None or not held.data.labelled:
            raise ValueError("frontier needs labels to measure errors. Call calibrate(X, y).")
        tolerance = demands.tolerance
        missed = None if tolerance is None else tolerance.misses(held.data.y, held.prediction, held.data.X)
        frontier = ranked.frontier(held.data.y - held.prediction, missed, demands.confidence_level)
        return replace(frontier, exact=independent)

    def compile(self) -> CompiledModel:
        """Reduce the calibrated gate to what scoring needs.

        Returns
        -------
        CompiledModel
            A model with the result columns ``prediction``, ``uncertainty`` and ``accepted``.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LinearRegression
        >>> import riskbound as rb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.uniform(size=(2000, 2))
        >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
        >>> gate = rb.SelectiveRegressor(LinearRegression(), tolerance=2.0, random_state=0).fit(X, y)
        >>> gate.compile().predict_one([0.5, 0.1])["accepted"]
        True
        """
        gate = self._calibration().gate
        return CompiledModel(self._fitted().schema, gate, self.n_jobs)

    @property
    def threshold_(self) -> float:
        """The highest uncertainty that is accepted."""
        return self._calibration().gate.threshold

    @property
    def certificate_(self) -> Certificate | None:
        """The `Certificate` for `max_risk`, or None if that is not set."""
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
        data = data.examined()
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
