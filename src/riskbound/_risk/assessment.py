"""Held-out predictions and their weights, ready to be set against any tolerance."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskbound._kernels.masses import Centres
from riskbound._risk.curve import RiskCurve, smallest_size
from riskbound._risk.population import Population
from riskbound._risk.report import RiskReport
from riskbound._shift.overlap import DriftedFeature, describe_shift
from riskbound._shift.target import Target
from riskbound._stats.masses import PointMasses
from riskbound._stats.tally import EstimatedTally, Tally
from riskbound._stats.tolerances import Relative, Tolerance, ToleranceLike, as_tolerance, is_outside
from riskbound._tables.labels import LabelIndex, Segments
from riskbound._training.held_out import HeldOut
from riskbound._types import Flags, Floats, MethodName
from riskbound._validation import as_probability

_NO_ROWS = np.arange(0)
_ALL_ROWS = slice(None)


@dataclass(frozen=True, eq=False)
class Assessment:
    held: HeldOut
    method: MethodName = "split"
    target: Target | None = None

    def report(
        self,
        tolerance: Tolerance,
        level: float,
        segments: Segments | None = None,
        target_segments: Segments | None = None,
        miscoverage: Floats | None = None,
        drifted: tuple[DriftedFeature, ...] = (),
    ) -> RiskReport:
        """`miscoverage` is Equation 9 on the target rows. Without it, calibration rows stand in for them."""
        level = as_probability(level, "confidence_level")
        lower, upper = tolerance.band(self.held.prediction, self.held.data.X)
        missed = is_outside(self.held.data.y, lower, upper)

        def report_of(rows: Any, target_rows: Any, among: int) -> tuple[Tally, RiskReport]:
            tally, population = self._tally(missed, rows), self._population(target_rows)
            if miscoverage is None:
                own_share = tally.own_share(population.own_weights)
                mean = self._mean_miscoverage(rows, lower[rows], upper[rows], own_share)
            else:
                mean = float(miscoverage[target_rows].mean())
            return tally, population.report(tally, tolerance, level, mean, among=among, method=self.method)

        tally, report = report_of(_ALL_ROWS, _ALL_ROWS, 1)
        if self.target is not None:
            shift = describe_shift(tally, self.target.weights, self.target.own_weights, drifted)
            report = replace(report, shift=replace(shift, ignored=self.target.ignored))
        if segments is not None:
            wanted: dict[Any, Any] = target_segments or dict.fromkeys(segments, self._heaviest_target_row())
            known, ours = LabelIndex(segments), [*segments.values(), _NO_ROWS]
            parts = [
                (key, report_of(ours[known.find(key)], rows, len(wanted))[1]) for key, rows in wanted.items()
            ]
            report = replace(report, _segments=tuple(parts))
        return report

    def curve(self, tolerances: Iterable[ToleranceLike], level: float) -> RiskCurve:
        level = as_probability(level, "confidence_level")
        bands = tuple(map(as_tolerance, tolerances))
        if not bands:
            raise ValueError("tolerances is empty. Give the sizes, or tolerances, to compare.")
        risk, upper = np.transpose([self._risk_and_upper(band, level) for band in bands])
        return RiskCurve(bands, risk, upper, level)

    def tightest(self, shape: Tolerance, max_risk: float, level: float) -> Tolerance:
        """The narrowest tolerance of that shape whose bound is at most max_risk."""
        max_risk, level = as_probability(max_risk, "max_risk"), as_probability(level, "confidence_level")
        of_truth = isinstance(shape, Relative) and shape.of == "truth"
        widest = 1 - 1e-9 if of_truth else 1e100
        floor = self._risk_and_upper(shape.resized(widest), level)[1]
        if floor > max_risk:
            raise ValueError(
                f"No tolerance of this kind can be certified at a risk of {max_risk:g}: the widest has a bound "
                f"of {floor:.3g}. Label more rows, or accept a higher risk."
            )
        size = smallest_size(
            lambda size: self._risk_and_upper(shape.resized(size), level)[1] <= max_risk, widest
        )
        return shape.resized(size)

    def _heaviest_target_row(self) -> Any:
        """It stands for a segment's target rows where nobody says which they are: any segment may hold it."""
        return _ALL_ROWS if self.target is None else np.argmax(self.target.own_weights, keepdims=True)

    def _risk_and_upper(self, tolerance: Tolerance, level: float) -> tuple[float, float]:
        tally = self._tally(
            tolerance.misses(self.held.data.y, self.held.prediction, self.held.data.X), _ALL_ROWS
        )
        population = self._population(_ALL_ROWS)
        return population.risk(tally), population.upper(tally, level)

    def _tally(self, missed: Flags, rows: Any) -> Tally:
        weights = None if self.target is None else self.target.weights[rows]
        kind = EstimatedTally if self.target and self.target.weighting == "estimated" else Tally
        groups = self.held.data.groups
        return kind.of(missed[rows], weights, None if groups is None else groups[rows])

    def _population(self, target_rows: Any) -> Population:
        if self.target is None:
            return Population()
        own_weights = self.target.own_weights[target_rows]
        if self.target.unseen is None:
            return Population(own_weights, self.target.weighting)
        unseen = self.target.unseen[target_rows]
        return Population(
            own_weights if unseen.all() else own_weights[~unseen], self.target.weighting, float(unseen.mean())
        )

    def _mean_miscoverage(self, rows: Any, lower: Floats, upper: Floats, own_share: float) -> float:
        """Equation 12, with bands from the calibration rows, weighted towards the target."""
        if own_share == 1:
            return 1.0
        predictions = self.held.prediction[rows]
        weights = None if self.target is None else self.target.weights[rows]
        masses = PointMasses(np.abs(self.held.data.y[rows] - predictions), weights=weights)
        column = predictions[:, np.newaxis]
        tails = masses.miscoverage(Centres(column, column, None, np.zeros(len(column))), lower, upper)
        bounded = (lower > -np.inf) | (upper < np.inf)
        relative = None if weights is None else weights / weights.max()
        return float(np.average((1 - own_share) * tails + own_share * bounded, weights=relative))
