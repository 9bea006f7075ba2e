"""Watches the miss rate after deployment, however often it is looked at."""

import math
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from riskbound._format import file
from riskbound._format.parts import Part, require, require_shape
from riskbound._kernels.sequences import bet_on_change
from riskbound._online.lock import Lock
from riskbound._risk.wording import level_text, percent
from riskbound._stats.tally import Tally
from riskbound._stats.tolerances import Tolerance, ToleranceLike, as_tolerance, require_reader_of
from riskbound._types import Flags, Floats, Table
from riskbound._validation import as_labelled, as_probability, as_rows

_ODDS_RATIOS = np.array([1.2, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0])  # the rises that the alarm bets on
_HORIZON = 2000.0  # half its stake is on a rise before this label, the rest on a later one
_TILTS = 2.0 ** np.arange(-12, 3.5, 0.5)  # the bound's bets, each best at a different number of labels
_CHECKPOINTS = 512


class MonitorHistory(NamedTuple):
    """A monitor's past at evenly spaced moments, as `RiskMonitor.history` returns it.

    Attributes
    ----------
    n : ndarray of shape (n_moments,)
        The number of labels seen, from 0 to the latest.
    misses : ndarray of shape (n_moments,)
        How many of those missed.
    upper : ndarray of shape (n_moments,)
        The monitor's upper bound at that moment.

    Examples
    --------
    >>> import riskbound as rb
    >>> rb.RiskMonitor(1.0, max_risk=0.1).update([0, 5, 0], [0, 0, 0]).history().misses
    array([0., 0., 1., 1.])
    """

    n: Floats
    misses: Floats
    upper: Floats


class MonitorState(Part):
    tolerance: Tolerance
    max_risk: float
    confidence_level: float
    wealth: Floats
    checkpoints: Floats
    """The misses so far at label 0, `stride`, 2 × `stride` and so on."""
    stride: int = 1
    n: int = 0
    misses: int = 0
    alarm_at: int | None = None

    def __post_init__(self) -> None:
        as_probability(self.max_risk, "max_risk")
        as_probability(self.confidence_level, "confidence_level")
        require_shape(self.wealth, "wealth", len(_ODDS_RATIOS))
        require_shape(self.checkpoints, "checkpoints", self.n // self.stride + 1)

    def check_counts(self) -> None:
        """For a state from a file. It would double the cost of an update."""
        counts = np.concatenate([[0], self.checkpoints, [self.misses, self.n, 2**53]])
        require(
            (np.diff(counts) >= 0).all() and 0 < self.stride <= max(self.n, 1), "its counts are impossible"
        )
        require((self.wealth >= 0).all() and 0 <= (self.alarm_at or 0) <= self.n, "its bets are impossible")

    def after(self, missed: Flags) -> "MonitorState":
        wealth, alarm_at = self.wealth, self.alarm_at
        if alarm_at is None:
            on_hit = 1 / (1 + self.max_risk * (_ODDS_RATIOS - 1))
            payoffs, goal = np.array([on_hit, on_hit * _ODDS_RATIOS]), 1 / (1 - self.confidence_level)
            wealth, row = bet_on_change(missed, payoffs, wealth, self.n, _HORIZON, goal)
            alarm_at = None if row is None else self.n + row + 1
        n, stride = self.n + len(missed), self.stride
        while n // stride >= _CHECKPOINTS:
            stride *= 2
        fresh = np.cumsum(missed, dtype=np.float64)[stride - 1 - self.n % stride :: stride] + self.misses
        checkpoints: np.ndarray = np.concatenate([self.checkpoints[:: stride // self.stride], fresh])
        misses = self.misses + int(np.count_nonzero(missed))
        options = self.tolerance, self.max_risk, self.confidence_level
        return MonitorState(*options, wealth, checkpoints, stride, n, misses, alarm_at)


class RiskMonitor:
    """A sequential test of a deployed model's miss rate, which may be read at any time.

    An ordinary confidence bound is valid for one look. Read it after every batch, and it will sooner or later
    mislead by chance. This monitor's alarm and bound allow for any number of looks. Its results do not depend
    on how the labels were batched, and several threads may update it.

    Parameters
    ----------
    tolerance : float, Tolerance or callable
        What counts as a miss. A number is the largest absolute error that you accept. See `Tolerance` for the
        other forms.
    max_risk : float
        The miss rate that must not be exceeded.
    confidence_level : float, default 0.95
        While each row's chance of a miss stays at or below `max_risk`, `alarm` stays off for ever with at
        least this probability. With the same probability, `upper` holds at all times at once.

    See Also
    --------
    AdaptiveIntervals : Intervals that keep their coverage as the stream drifts.

    Notes
    -----
    `upper` is a confidence sequence [1]_. Which rows get labels must not depend on their errors. See
    :doc:`/monitoring`.

    References
    ----------
    .. [1] S. R. Howard, A. Ramdas, J. McAuliffe and J. Sekhon, "Time-uniform, nonparametric, nonasymptotic
       confidence sequences", Annals of Statistics 49(2), 1055-1080, 2021.

    Examples
    --------
    >>> import numpy as np
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> watch = rb.RiskMonitor(2.0, max_risk=0.1).update(rng.normal(0, 1, 2000), np.zeros(2000))
    >>> watch.certified, watch.alarm
    (True, False)

    The errors double, and the alarm soon sounds.

    >>> watch.update(rng.normal(0, 2, 300), np.zeros(300)).alarm_at
    2072
    """

    def __init__(self, tolerance: ToleranceLike, *, max_risk: float, confidence_level: float = 0.95) -> None:
        self._state = MonitorState(
            as_tolerance(tolerance),
            as_probability(max_risk, "max_risk"),
            as_probability(confidence_level, "confidence_level"),
            np.zeros(len(_ODDS_RATIOS)),
            np.zeros(1),
        )
        self._lock = Lock()

    def update(self, y_true: ArrayLike, y_pred: ArrayLike, *, X: Table = None) -> Self:
        """Add one label or a batch, in the order in which the predictions were made.

        Parameters
        ----------
        y_true : float or array_like of shape (n_rows,)
            The true values.
        y_pred : float or array_like of shape (n_rows,)
            The predictions that were made for them.
        X : table of shape (n_rows, n_features), optional
            The rows' features, for a tolerance that is a function. With any other tolerance it is refused.

        Returns
        -------
        RiskMonitor
            This monitor.

        Examples
        --------
        >>> import riskbound as rb
        >>> watch = rb.RiskMonitor(2.0, max_risk=0.1).update(10.5, 10).update([7, 20], [8, 15])
        >>> watch.misses, watch.n
        (1, 3)
        """
        y_true, y_pred = as_labelled(as_rows(y_true), as_rows(y_pred), X=X)
        require_reader_of(X, [tolerance := self._state.tolerance])
        missed = tolerance.misses(y_true, y_pred, X)
        with self._lock:
            self._state = self._state.after(missed)
        return self

    @property
    def alarm(self) -> bool:
        """Whether the test has found a stretch with a miss rate above `max_risk`. Once on, it stays on."""
        return self._state.alarm_at is not None

    @property
    def alarm_at(self) -> int | None:
        """The number of labels seen when the alarm sounded, or None."""
        return self._state.alarm_at

    @property
    def upper(self) -> float:
        """A bound on the mean miss probability of all rows so far. For a recent rise, see `alarm`."""
        state = self._state
        return _anytime_upper(state.n, state.misses, state.confidence_level)

    @property
    def certified(self) -> bool:
        """Whether the bound is at most `max_risk` and the alarm is off."""
        return not self.alarm and self.upper <= self.max_risk

    @property
    def risk(self) -> float:
        """The estimated miss rate so far, (misses + 1) / (n + 1)."""
        state = self._state
        return Tally(state.n, state.misses).risk()

    @property
    def n(self) -> int:
        """The number of labels seen."""
        return self._state.n

    @property
    def misses(self) -> int:
        """The number of labels that missed the tolerance."""
        return self._state.misses

    @property
    def max_risk(self) -> float:
        """The miss rate that must not be exceeded."""
        return self._state.max_risk

    @property
    def confidence_level(self) -> float:
        """The confidence level of the alarm and of the bound."""
        return self._state.confidence_level

    def history(self) -> MonitorHistory:
        """List the counts and the bound at about 500 evenly spaced moments at most.

        Returns
        -------
        MonitorHistory
            The named tuple ``(n, misses, upper)``.
        """
        state = self._state
        n, misses = state.stride * np.arange(len(state.checkpoints), dtype=float), state.checkpoints.copy()
        if n[-1] < state.n:
            n, misses = np.append(n, state.n), np.append(misses, state.misses)
        upper = [_anytime_upper(*counts, state.confidence_level) for counts in zip(n, misses, strict=True)]
        return MonitorHistory(n, misses, np.array(upper))

    def save(self, path: str | Path) -> None:
        """Write the whole state to a file, which takes a few kilobytes however many labels were seen.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to write.

        Raises
        ------
        ValueError
            If the tolerance is a function. Pickle such a monitor.
        """
        file.save(self._state, path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a monitor that `save` wrote, to continue where it stopped.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to read.

        Returns
        -------
        RiskMonitor
            The monitor.

        Raises
        ------
        ValueError
            If the file is damaged, holds something else, or needs a newer riskbound.
        """
        monitor = cls.__new__(cls)
        monitor._state, monitor._lock = file.load(path, MonitorState, MonitorState.check_counts), Lock()
        return monitor

    def __repr__(self) -> str:
        limit = percent(self.max_risk)
        verdict = (
            f"ALARM since label {self.alarm_at:,}: the miss rate rose above {limit}." if self.alarm else None
        )
        return (
            f"{self.misses:,} of {self.n:,} true values were not {self._state.tolerance}.\n"
            f"With {level_text(self.confidence_level)} confidence, the mean miss rate so far is at most "
            f"{percent(self.upper, round_up=True)}.\n{verdict or f'There is no sign of a rate above {limit}.'}"
        )


def _anytime_upper(n: float, misses: float, level: float) -> float:
    """The rate above which a mixture of bets against it would have grown past 1 / (1 − level).

    Each bet exp(−λ × misses) / E[the same] is a martingale, and by Jensen's inequality only smaller if the
    rate varies about the same mean. Ville's inequality then covers all times at once.
    """
    from scipy.optimize import brentq  # slow to import

    def surplus(rate: float) -> float:
        growth = -_TILTS * misses - n * np.log1p(rate * np.expm1(-_TILTS))
        return float(np.logaddexp.reduce(growth)) - math.log(len(_TILTS) / (1 - level))

    return float(brentq(surplus, 0, 1)) if surplus(1) > 0 else 1.0
