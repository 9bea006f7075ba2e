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
    """Evenly spaced moments from the first label to the last."""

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
    """Counts misses as labels arrive. Results do not depend on how the labels were batched.

    Parameters
    ----------
    tolerance
        What counts as a miss, as for `assess`.
    max_risk
        The miss rate that must not be exceeded.
    confidence_level
        While the true rate stays at or below `max_risk`, `alarm` stays off for ever with this probability.
        With the same probability, `upper` is right at every moment at once.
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
        """Add one label or a batch, in the order of the predictions. `X` is for a tolerance function."""
        y_true, y_pred = as_labelled(as_rows(y_true), as_rows(y_pred), X=X)
        require_reader_of(X, [tolerance := self._state.tolerance])
        missed = tolerance.misses(y_true, y_pred, X)
        with self._lock:
            self._state = self._state.after(missed)
        return self

    @property
    def alarm(self) -> bool:
        """Whether the miss rate has been above `max_risk` for some stretch. Once on, it stays on."""
        return self._state.alarm_at is not None

    @property
    def alarm_at(self) -> int | None:
        """The number of labels seen when the alarm went off."""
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
        return self._state.n

    @property
    def misses(self) -> int:
        return self._state.misses

    @property
    def max_risk(self) -> float:
        return self._state.max_risk

    @property
    def confidence_level(self) -> float:
        return self._state.confidence_level

    def history(self) -> MonitorHistory:
        state = self._state
        n, misses = state.stride * np.arange(len(state.checkpoints), dtype=float), state.checkpoints.copy()
        if n[-1] < state.n:
            n, misses = np.append(n, state.n), np.append(misses, state.misses)
        upper = [_anytime_upper(*counts, state.confidence_level) for counts in zip(n, misses, strict=True)]
        return MonitorHistory(n, misses, np.array(upper))

    def save(self, path: str | Path) -> None:
        """Store the whole state, a few kilobytes however many labels it has seen."""
        file.save(self._state, path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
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
