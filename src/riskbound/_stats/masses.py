"""One calibration for split conformal, CV+ and jackknife+: held-out scores from 1, K or n models."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from riskbound._format.parts import Part, require, require_shape
from riskbound._kernels.masses import LEVEL_SLACK, Centres, Masses, Measure, Question, sort_sides
from riskbound._kernels.ranks import order_statistic
from riskbound._programs.symbolic import Symbolic
from riskbound._types import Floats, Indices
from riskbound._validation import as_calibration_weights, require_choice, require_finite

Rule: TypeAlias = Literal["exact", "paper"]
_RULES = {"exact": Measure.LARGER_TAIL, "paper": Measure.LARGER_TAIL_AS_PRINTED}


class InfiniteIntervalWarning(UserWarning):
    """The calibration rows are too few, or too unlike some new rows, for the level asked for.

    An infinite interval is then the only one that keeps the guarantee. Label more rows, or lower the level.

    Examples
    --------
    A level of 90% takes at least nine calibration rows.

    >>> import warnings
    >>> import riskbound as rb
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     rb.Calibration([1, 2, 3], [0, 0, 0]).interval([10], confidence_level=0.9)
    array([[-inf,  inf]])
    >>> caught[0].category is rb.InfiniteIntervalWarning
    True
    """


class CalibratedScores(Part):
    """The questions that test rows, placed by their `Centres`, can put to the scores of one or more segments."""

    @property
    def parts(self) -> Sequence["PointMasses"]:
        raise NotImplementedError

    @functools.cached_property
    def signed(self) -> bool:
        return self.parts[0].lower_scores is not None

    def interval(self, centres: Centres, levels: Sequence[float], out: Floats | None = None) -> Floats:
        """(rows, 2, levels), by Equation 4."""
        if isinstance(centres.upper, Symbolic):
            ends = self._record(centres, _sides(tuple(levels), self.signed))
            return np.stack([ends[:, : len(levels)], ends[:, len(levels) :]], axis=1)
        out = np.empty((len(centres.upper), 2, len(levels))) if out is None else out
        self._kernel.ends(*centres, _sides(tuple(levels), self.signed), out)
        return out

    def miscoverage(self, centres: Centres, lower: Floats, upper: Floats, rule: Rule = "exact") -> Floats:
        """The smallest α whose interval fits inside each row's band (Equations 7 and 9)."""
        require_choice(rule, "rule", Rule)
        larger_tail = self._measure(centres, lower, upper, _RULES[rule])
        return np.minimum(2 * larger_tail, 1.0) if self.signed else larger_tail

    def outside(self, centres: Centres, lower: Floats, upper: Floats) -> Floats:
        """The share of signed masses outside each row's band, with the row's own weight."""
        return self._measure(centres, lower, upper, Measure.BOTH_TAILS)

    def cdf(self, centres: Centres, values: Floats) -> Floats:
        """The share of signed masses at or below each row's value, with half the row's own weight."""
        return self._measure(centres, values, values, Measure.BELOW_UPPER_EDGE)

    def quantiles(self, centres: Centres, levels: Sequence[float]) -> Floats:
        """(rows, levels) of signed masses, each rounded away from the median so that its tail is covered."""
        out = np.empty((len(centres.upper), len(levels)))
        self._kernel.ends(*centres, np.array([level - (level < 0.5) for level in levels]), out)
        return out

    def _measure(self, centres: Centres, lower: Floats, upper: Floats, measure: Measure) -> Floats:
        if isinstance(centres.upper, Symbolic):
            return self._record(centres, None, measure, (lower, upper))[:, 0]
        out = np.empty(len(lower))
        self._kernel.measure(*centres, lower, upper, measure, out)
        return out

    def _record(
        self, centres: Centres, levels: Floats | None, measure: int = 0, band: Any = (None, None)
    ) -> Any:
        given = centres.scale, centres.weights, centres.segments, *band
        others = [
            np.array([usual]) if each is None else each
            for each, usual in zip(given, (1, 1, 0, 0, 0), strict=True)
        ]
        inputs: Any = np.column_stack([centres.lower, centres.upper, *others])
        question = Question(self._kernel, centres.weights is not None, levels, measure)
        return inputs.call(question, 1 if levels is None else len(levels))

    @functools.cached_property
    def _kernel(self) -> Masses:
        """Sorted on first use, since many models are never asked about their signed residuals."""

        def sort(part: PointMasses) -> tuple[Any, ...]:
            lower = part.scores if part.lower_scores is None else part.lower_scores
            return *sort_sides(lower, part.scores, part.weights, part.folds, part.n_folds), part.own_factor

        return Masses(tuple(map(sort, self.parts)))


class PointMasses(CalibratedScores):
    """Scores that a test row's `Centres` turn into weighted point masses (Equation 5).

    A score widens both sides, unless the lower has scores of its own. Those are then signed residuals, the
    lower side's negated, and each side may miss half as often.
    """

    scores: Floats
    lower_scores: Floats | None = None
    weights: Floats | None = None
    folds: Indices | None = None
    n_folds: int = 1
    own_factor: float = 1.0
    """How many rows' worth of weight a test row stands for: see `scores.design_effect`."""

    def __post_init__(self) -> None:
        require_shape(self.scores, "scores", None)
        require_finite(self.scores, "scores")
        size = len(self.scores)
        if self.lower_scores is not None:
            require_shape(self.lower_scores, "lower_scores", size)
            require_finite(self.lower_scores, "lower_scores")
        if self.weights is not None:
            require_shape(self.weights, "weights", size)
            as_calibration_weights(self.weights, "weights")
        if self.folds is not None:
            require_shape(self.folds, "folds", size)
        used = (0, 0) if self.folds is None else (self.folds.min(), self.folds.max())
        require(0 <= used[0] <= used[1] < self.n_folds, "a row's fold has no model")
        require(self.folds is not None or self.n_folds == 1, "its rows have no folds")
        require(1 <= self.own_factor < 2**53, "a test row's own weight is impossible")

    @property
    def parts(self) -> Sequence["PointMasses"]:
        return (self,)

    def rows_needed(self, level: float) -> int:
        """The fewest calibration rows that give a finite interval."""
        side = (1 + level) / 2 if self.signed else level
        return math.ceil(self.own_factor * (side - LEVEL_SLACK) / (1 - side + LEVEL_SLACK))

    def explain_infinite(self, level: float) -> str:
        needed = self.rows_needed(level)
        if len(self.scores) >= needed:
            return (
                f"A level of {level:g} needs calibration rows that weigh {needed} times as much as the test row, "
                "and some test rows are too unlike them for that. Label more such rows, or lower the level."
            )
        grouped = f" (rows of one group, or neighbours, err alike: {self.own_factor:.3g} count as one)" * (
            self.own_factor > 1
        )
        return (
            f"A level of {level:g} needs at least {needed} calibration rows{grouped}, and there are "
            f"{len(self.scores)}. Label more rows, or lower the level."
        )


@functools.lru_cache(maxsize=64)
def _sides(levels: tuple[float, ...], signed: bool) -> Floats:
    """The kernel's levels for the lower ends and then the upper. Building them costs as much as scoring a row."""
    each = (1 + np.array(levels)) / 2 if signed else np.array(levels)
    return np.concatenate([-each, each])


def conformal_rank(level: float, size: int) -> int:
    """⌈level × (size + 1)⌉, for the level's decimal value."""
    return max(1, math.ceil((level - LEVEL_SLACK) * (size + 1)))


def conformal_quantile(scores: Floats, level: float) -> float:
    """The score at that rank, found without sorting, or infinity if there are too few."""
    rank = conformal_rank(level, len(scores))
    return order_statistic(scores, rank - 1) if rank <= len(scores) else math.inf


def warn_of_infinite(explanation: str, stacklevel: int) -> None:
    """`stacklevel` counts from the caller, as it would for `warnings.warn` there."""
    message = f"Some intervals are infinite. {explanation}"
    warnings.warn(message, InfiniteIntervalWarning, stacklevel=stacklevel + 1)
