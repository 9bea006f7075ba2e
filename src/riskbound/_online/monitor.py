"""Watches the miss rate after deployment, however often it is looked at."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from riskbound._format import file
from riskbound._format.parts import Part, require_array
from riskbound._kernels.sequences import bet_on_change
from riskbound._risk.wording import level_text, percent
from riskbound._stats.tolerances import Tolerance, ToleranceLike, as_tolerance
from riskbound._types import Floats, Table
from riskbound._validation import as_finite, as_probability

_ODDS_RATIOS = np.array([1.2, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0])  # the rises that the alarm bets on
_HORIZON = 2000.0  # half its stake is on a rise before this label, the rest on a later one
_TILTS = 2.0 ** np.arange(-12, 3.5, 0.5)  # the bound's bets, each best at a different number of labels
_CHECKPOINTS = 512


class History(NamedTuple):
    """Evenly spaced moments from the first label to the last."""

    n: Floats
    misses: Floats
    upper: Floats


class _State(Part, stored_as="monitor"):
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
        require_array(self.wealth, "wealth", np.float64, len(_ODDS_RATIOS))
        require_array(self.checkpoints, "checkpoints", np.float64, self.n // self.stride + 1)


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
        self._state = _State(
            as_tolerance(tolerance),
            as_probability(max_risk, "max_risk"),
            as_probability(confidence_level, "confidence_level"),
            np.zeros(len(_ODDS_RATIOS)),
            np.zeros(1),
        )

    def update(self, y_true: ArrayLike, y_pred: ArrayLike, *, X: Table = None) -> Self:
        """Add one label or a batch, in the order of the predictions. `X` is for a tolerance function."""
        state = self._state
        y_true = as_finite(np.atleast_1d(y_true), "y_true")
        missed = state.tolerance.misses(y_true, as_finite(np.atleast_1d(y_pred), "y_pred", len(y_true)), X)
        wealth, alarm_at = state.wealth, state.alarm_at
        if alarm_at is None:
            on_hit = 1 / (1 + state.max_risk * (_ODDS_RATIOS - 1))
            payoffs, goal = np.array([on_hit, on_hit * _ODDS_RATIOS]), 1 / (1 - state.confidence_level)
            wealth, row = bet_on_change(missed, payoffs, wealth, state.n, _HORIZON, goal)
            alarm_at = None if row is None else state.n + row + 1
        n, stride = state.n + len(missed), state.stride
        while n // stride >= _CHECKPOINTS:
            stride *= 2
        fresh = np.cumsum(missed, dtype=np.float64)[stride - 1 - state.n % stride :: stride] + state.misses
        checkpoints: np.ndarray = np.concatenate([state.checkpoints[:: stride // state.stride], fresh])
        misses = state.misses + int(np.count_nonzero(missed))
        self._state = replace(
            state,
            wealth=wealth,
            checkpoints=checkpoints,
            stride=stride,
            n=n,
            misses=misses,
            alarm_at=alarm_at,
        )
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
        return _anytime_upper(self.n, self.misses, self.confidence_level)

    @property
    def certified(self) -> bool:
        """Whether the bound is at most `max_risk` and the alarm is off."""
        return not self.alarm and self.upper <= self.max_risk

    @property
    def risk(self) -> float:
        """The estimated miss rate so far, (misses + 1) / (n + 1)."""
        return (self.misses + 1) / (self.n + 1)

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

    def history(self) -> History:
        state = self._state
        n, misses = state.stride * np.arange(len(state.checkpoints), dtype=float), state.checkpoints.copy()
        if n[-1] < state.n:
            n, misses = np.append(n, state.n), np.append(misses, state.misses)
        upper = [_anytime_upper(*counts, state.confidence_level) for counts in zip(n, misses, strict=True)]
        return History(n, misses, np.array(upper))

    def save(self, path: str | Path) -> None:
        """Store the whole state, a few kilobytes however many labels it has seen."""
        file.save(self._state, path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        monitor = cls.__new__(cls)
        monitor._state = file.load(path, _State)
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
