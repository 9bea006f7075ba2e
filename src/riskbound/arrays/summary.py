"""From tallies to reports, also for labelled rows that lie in many partitions."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskbound._types import Floats, Table
from riskbound.arrays import checks
from riskbound.arrays.report import RiskReport
from riskbound.arrays.segments import split_rows
from riskbound.arrays.tally import Sums, Tally
from riskbound.arrays.tolerances import Absolute, Tolerance, ToleranceLike, as_tolerance

_USEFUL_BOUND = 0.25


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
        level = checks.as_probability(confidence_level, "confidence_level")
        own_weights = as_target_weights(target_weights, self.weighted)
        if self.overall.total == 0:
            raise ValueError("The summaries hold no calibration row with any weight. Add labelled rows.")
        symmetric = isinstance(self.tolerance, Absolute) and self.tolerance.below == self.tolerance.above

        def report_of(tally: Tally, bound_level: float, own_weights: Floats | None) -> RiskReport:
            mean = replace(tally, groups=None).risk(own_weights) if symmetric else math.nan
            weighting = "given" if self.weighted else None
            return report_on(
                tally, self.tolerance, level, bound_level, own_weights, mean, weighting=weighting
            )

        report = report_of(self.overall, level, own_weights)
        if self.segments is None:
            return report
        each = segment_level(level, len(self.segments))
        heaviest = None if own_weights is None else own_weights.max(keepdims=True)  # any segment may hold it
        return replace(
            report,
            _segments=tuple((key, report_of(part, each, heaviest)) for key, part in self.segments.items()),
        )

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
    y_true = checks.as_finite(y_true, "y_true")
    size, tolerance = len(y_true), as_tolerance(tolerance)
    missed = tolerance.misses(y_true, checks.as_finite(y_pred, "y_pred", size), X)
    ratios = None if weights is None else checks.as_weights(weights, "weights", size)
    ids, codes = (None, None) if groups is None else checks.as_groups(groups, size)

    def tally(rows: Any) -> Tally:
        return Tally.of(
            missed[rows],
            None if ratios is None else ratios[rows],
            None if codes is None else codes[rows],
            ids,
        )

    segments = None if by is None else {label: tally(rows) for label, rows in split_rows(by, size).items()}
    return RiskSummary(tolerance, ratios is not None, tally(slice(None)), segments)


def as_target_weights(target_weights: ArrayLike | None, weighted: bool) -> Floats | None:
    if weighted != (target_weights is not None):
        raise ValueError(
            "Give both weights and target_weights, or neither. Only the target rows' own likelihood ratios can "
            "show that the calibration rows do not reach them."
        )
    if target_weights is None:
        return None
    return checks.as_calibration_weights(target_weights, "target_weights")


def segment_level(level: float, count: int) -> float:
    """The level at which each of several bounds must hold for all to hold together (Bonferroni)."""
    return 1 - (1 - level) / count


def report_on(
    tally: Tally,
    tolerance: Tolerance,
    level: float,
    bound_level: float,
    own_weights: Floats | None,
    mean_miscoverage: float,
    unseen_share: float = 0.0,
    *,
    method: str = "split",
    weighting: str | None = None,
) -> RiskReport:
    equal_weights = weighting is None or (
        weighting == "given" and tally.total == tally.n and bool(np.all(own_weights == tally.unit))
    )
    flawless = Tally(tally.n, 0, 1.0, Sums(0, 0), Sums(tally.effective_n, tally.effective_n))
    return RiskReport(
        risk=unseen_share + (1 - unseen_share) * tally.risk(own_weights),
        upper=unseen_share + (1 - unseen_share) * tally.upper(bound_level, own_weights),
        confidence_level=level,
        exact=method == "split" and tally.groups is None and equal_weights and not unseen_share,
        mean_miscoverage=mean_miscoverage,
        n=tally.n,
        misses=tally.misses,
        effective_n=tally.effective_n,
        n_groups=None if tally.groups is None else len(tally.groups.ids),
        too_few_labels=flawless.upper(bound_level) > _USEFUL_BOUND,
        band=str(tolerance),
        method=method,
        weighting=weighting,
        unseen_share=unseen_share,
    )
