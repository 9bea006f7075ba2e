"""Scores rows against a conformal calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskbound._conformal.mondrian import Locator, Mondrian, segments_of
from riskbound._error_model.scales import Scale
from riskbound._format.parts import Part
from riskbound._kernels.masses import Centres
from riskbound._models.base import Members
from riskbound._models.folds import FoldModels
from riskbound._shift.ratios import Ratio
from riskbound._stats.masses import PointMasses
from riskbound._tables.labels import Segments
from riskbound._tables.rows import Rows, rows_per_chunk
from riskbound._types import Floats


class Placed(NamedTuple):
    """Rows with everything that the models have to say about them."""

    rows: Rows
    prediction: Floats
    centres: Centres
    segments: Segments | None


class IntervalScorer(Part, stored_as="intervals"):
    model: Members
    """The deployed model."""
    scores: Mondrian
    residuals: Mondrian
    """Signed, for questions about a row's whole distribution."""
    folds: FoldModels | None = None
    """None for split conformal, where the deployed model is the only one."""
    quantile_pair: tuple[FoldModels, FoldModels] | None = None
    scale: Scale | None = None
    ratio: Ratio | None = None
    by: Locator | None = None

    def __post_init__(self) -> None:
        counts = {masses.n_folds for masses in (*self.scores.masses, *self.residuals.masses)}
        counts |= {side.count for side in self.quantile_pair or ()}
        if counts != {1 if self.folds is None else self.folds.count} or self.model.size != 1:
            raise ValueError("The calibration's folds do not match its models.")

    @property
    def members(self) -> Members:
        """The models that take most of the scoring time."""
        folds = self.folds if self.quantile_pair is None else self.quantile_pair[0]
        return self.model if folds is None else folds.members

    @property
    def chunk_rows(self) -> int:
        return rows_per_chunk(self.model) if self.folds is None else self.folds.chunk_rows

    def place(self, rows: Rows, *, for_residuals: bool = False) -> Placed:
        column = rows.predict(self.model)
        prediction = column[:, 0]
        if self.quantile_pair is None or for_residuals:
            lower = upper = column if self.folds is None else self.folds.predict(rows)
        else:
            lower, upper = uncross(*(side.predict(rows) for side in self.quantile_pair))
        scale = None if self.scale is None else self.scale(rows, prediction)
        weights = None if self.ratio is None else self.ratio(rows, prediction)
        segments = None if self.by is None else segments_of(rows, self.by)
        return Placed(rows, prediction, Centres(lower, upper, scale, weights), segments)

    def interval(self, placed: Placed, levels: Sequence[float], out: Floats | None = None) -> Floats:
        if placed.segments is None:
            intervals = self.scores.masses[0].interval(placed.centres, levels, out)
        else:
            everything = np.outer([-np.inf, np.inf], np.ones(len(levels)))
            intervals = self.scores.ask(
                lambda masses, centres: masses.interval(centres, levels),
                placed.segments,
                everything,
                placed.centres,
                out=out,
            )
        return intervals if self.quantile_pair is None else close_if_empty(intervals)

    def miscoverage(self, placed: Placed, lower: Floats, upper: Floats, rule: str = "exact") -> Floats:
        return self.scores.ask(
            lambda masses, *rest: masses.miscoverage(*rest, rule),
            placed.segments,
            1.0,
            placed.centres,
            lower,
            upper,
        )

    def risk(self, placed: Placed, lower: Floats, upper: Floats) -> Floats:
        return self.residuals.ask(PointMasses.outside, placed.segments, 1.0, placed.centres, lower, upper)

    def cdf(self, placed: Placed, values: Floats) -> Floats:
        return self.residuals.ask(PointMasses.cdf, placed.segments, 0.5, placed.centres, values)

    def quantiles(self, placed: Placed, levels: Sequence[float]) -> Floats:
        outermost = np.where(np.less(levels, 0.5), -np.inf, np.inf)
        return self.residuals.ask(
            lambda masses, centres: masses.quantiles(centres, levels),
            placed.segments,
            outermost,
            placed.centres,
        )

    def explain_infinite(self, level: float) -> str:
        label, smallest = min(self.scores.by_label.items(), key=lambda item: len(item[1].scores))
        if self.by is None:
            return smallest.explain_infinite(level)
        return (
            "A value of by with no calibration rows gets no finite interval, nor does one with too few. The "
            f"smallest, {label!r}, has {len(smallest.scores)}, and a level of {level:g} needs "
            f"{smallest.rows_needed(level)}. Label more rows, or merge values."
        )


def uncross(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Quantile models trained apart can cross. Ordering them is the same rule for every row, so it is valid."""
    return np.minimum(first, second), np.maximum(first, second)


def close_if_empty(intervals: Floats) -> Floats:
    """A negative score can narrow a pair of quantiles past each other. A point in between covers no less."""
    lower, upper = intervals[:, 0], intervals[:, 1]
    empty = lower > upper
    lower[empty] = upper[empty] = (lower[empty] + upper[empty]) / 2
    return intervals
