"""Risk assessment for labelled rows that lie in many partitions."""

import math
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from riskbound._risk.population import Population
from riskbound._risk.report import RiskReport
from riskbound._stats.tally import Tally
from riskbound._stats.tolerances import Absolute, Tolerance, ToleranceLike, as_tolerance
from riskbound._tables.labels import split_rows
from riskbound._types import Floats, Table
from riskbound._validation import as_finite, as_groups, as_probability, as_target_weights, as_weights


@dataclass(frozen=True, eq=False)
class RiskSummary:
    """The hits and misses of some rows, with no row in it. Summaries add up: `sum(parts).report()`."""

    tolerance: Tolerance
    weighted: bool
    overall: Tally
    segments: dict[Any, Tally] | None

    def __add__(self, other: "RiskSummary") -> "RiskSummary":
        if self._settings() != other._settings():
            raise ValueError(
                "These summaries differ in tolerance, weights, by or groups. Make them all alike."
            )
        segments = None
        if self.segments is not None and other.segments is not None:
            segments = dict(self.segments)
            for label, tally in other.segments.items():
                segments[label] = segments[label] + tally if label in segments else tally
        return replace(self, overall=self.overall + other.overall, segments=segments)

    def __radd__(self, other: int) -> "RiskSummary":
        return self if other == 0 else NotImplemented  # where `sum` starts

    def report(
        self, *, confidence_level: float = 0.95, target_weights: ArrayLike | None = None
    ) -> RiskReport:
        """What `assess` gives on all the rows, without `shift`.

        `mean_miscoverage` needs every error, so it is NaN unless the band is constant and symmetric.
        """
        level = as_probability(confidence_level, "confidence_level")
        own_weights = as_target_weights(target_weights, self.weighted)
        if self.overall.total == 0:
            raise ValueError("The summaries hold no calibration row with any weight. Add labelled rows.")
        symmetric = isinstance(self.tolerance, Absolute) and self.tolerance.below == self.tolerance.above

        def report_of(tally: Tally, own_weights: Floats | None, among: int) -> RiskReport:
            mean = replace(tally, groups=None).risk(own_weights) if symmetric else math.nan
            population = Population(own_weights, "given" if self.weighted else None)
            return population.report(tally, self.tolerance, level, mean, among=among)

        report = report_of(self.overall, own_weights, 1)
        if self.segments is None:
            return report
        heaviest = None if own_weights is None else own_weights.max(keepdims=True)  # any segment may hold it
        parts = ((key, report_of(part, heaviest, len(self.segments))) for key, part in self.segments.items())
        return replace(report, _segments=tuple(parts))

    def _settings(self) -> tuple[Any, ...]:
        # A function that crossed between processes is no longer the same object, but keeps its name.
        band = self.tolerance if self.tolerance.stored_as else str(self.tolerance)
        return band, self.weighted, self.segments is None, self.overall.groups is None


def summarize(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    tolerance: ToleranceLike,
    *,
    weights: ArrayLike | None = None,
    by: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    X: Table = None,
) -> RiskSummary:
    """One partition's part of `assess`. Segments and groups may span partitions, and a partition may be empty."""
    y_true = as_finite(y_true, "y_true")
    size, tolerance = len(y_true), as_tolerance(tolerance)
    missed = tolerance.misses(y_true, as_finite(y_pred, "y_pred", size), X)
    ratios = None if weights is None else as_weights(weights, "weights", size)
    ids, codes = (None, None) if groups is None else as_groups(groups, size)

    def tally(rows: Any) -> Tally:
        return Tally.of(
            missed[rows],
            None if ratios is None else ratios[rows],
            None if codes is None else codes[rows],
            ids,
        )

    segments = None if by is None else {label: tally(rows) for label, rows in split_rows(by, size).items()}
    return RiskSummary(tolerance, ratios is not None, tally(slice(None)), segments)
