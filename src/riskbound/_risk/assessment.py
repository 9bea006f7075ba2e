"""Held-out predictions and their weights, ready to be set against any tolerance."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from riskbound._kernels.masses import Centres
from riskbound._risk.curve import RiskCurve, smallest_size
from riskbound._risk.population import Population
from riskbound._risk.report import RiskReport
from riskbound._shift.bound import DoublyRobust, miss_chances
from riskbound._shift.overlap import DriftedFeature, describe_shift
from riskbound._shift.target import Target
from riskbound._stats.bands import Band, count_misses_of
from riskbound._stats.dependence import Dependence
from riskbound._stats.masses import PointMasses
from riskbound._stats.tally import Tally
from riskbound._stats.tolerances import (
    Absolute,
    Relative,
    Tolerance,
    excess_over,
    is_outside,
)
from riskbound._tables.labels import LabelIndex, Segments
from riskbound._training.held_out import HeldOut
from riskbound._types import Flags, Floats, MethodName
from riskbound._validation import as_probability

_NO_ROWS = np.arange(0)
_ALL_ROWS = slice(None)


_CONSTANT_BAND = Absolute(0.0)


class _Outcomes(NamedTuple):
    """The calibration rows against one tolerance."""

    band: Band
    missed: Flags | None
    """None where the rows have no weights or groups, so that a count is enough."""
    chances: tuple[Floats, Floats] | None
    """Of a miss, for the calibration and the target rows, where the weights are estimated."""


@dataclass(frozen=True, eq=False)
class Assessment:
    held: HeldOut
    method: MethodName = "split"
    target: Target | None = None
    _dependences: dict[Tolerance, Dependence] = field(default_factory=dict)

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
        level, outcomes = as_probability(level, "confidence_level"), self._outcomes(tolerance)
        noticed = self.held.noticed

        def report_of(
            rows: Any, target_rows: Any, whole: Tally | None = None, among: int = 1
        ) -> tuple[Tally, RiskReport]:
            tally, population = self._judge(outcomes, rows, _ALL_ROWS if target_rows is None else target_rows)
            if whole is not None and target_rows is None:
                population = population.of_segment(tally, whole)
            if miscoverage is None:
                own_share = tally.own_share(population.own_weights)
                mean = self._mean_miscoverage(rows, *outcomes.band.take(rows).edges(), own_share)
            else:
                mean = float(miscoverage[target_rows].mean())
            report = population.report(tally, tolerance, level, mean, whole, among)
            exact = report.exact and self.held.seems_independent
            return tally, replace(report, exact=exact, **noticed) if noticed else report

        overall, report = report_of(_ALL_ROWS, _ALL_ROWS)
        if self.target is not None:
            shift = describe_shift(overall, self.target.weights, self.target.own_weights, drifted)
            report = replace(report, shift=replace(shift, ignored=self.target.ignored))
        if segments is not None:
            wanted: dict[Any, Any] = target_segments or dict.fromkeys(segments)
            known, ours = LabelIndex(segments), [*segments.values(), _NO_ROWS]
            parts = [
                (key, report_of(ours[known.find(key)], rows, overall, len(wanted))[1])
                for key, rows in wanted.items()
            ]
            report = replace(report, _segments=tuple(parts))
        return report

    def curve(self, bands: tuple[Tolerance, ...], level: float) -> RiskCurve:
        level = as_probability(level, "confidence_level")
        if not bands:
            raise ValueError("tolerances is empty. Give the sizes, or tolerances, to compare.")
        held, sizes = self.held, [band for band in bands if _is_symmetric(band)]
        if self._counts_suffice and len(sizes) == len(bands):
            rows = Tally(len(held.data), 0, dependence=self._dependence_like(_CONSTANT_BAND))
            population, misses = (
                Population(method=self.method),
                count_misses_of(sizes, held.data.y, held.prediction),
            )
            (risk, upper), proved = (
                population.of_counts(rows, np.array(misses, float), level),
                population.is_proved(rows),
            )
        else:
            risk, upper, each = np.transpose(
                [self._figures(band, level, _ranking_like(band)) for band in bands]
            )
            proved = bool(each.all())
        return RiskCurve(bands, risk, upper, level, proved and held.seems_independent)

    def tightest(self, shape: Tolerance, max_risk: float, level: float) -> Tolerance:
        """The narrowest tolerance of that shape whose bound is at most max_risk."""
        max_risk, level = as_probability(max_risk, "max_risk"), as_probability(level, "confidence_level")
        of_truth = isinstance(shape, Relative) and shape.of == "truth"
        widest = 1 - 1e-9 if of_truth else 1e100

        def upper_at(size: float) -> float:
            return self._figures(shape.resized(size), level, _ranking_like(shape))[1]

        floor = upper_at(widest)
        if floor > max_risk:
            raise ValueError(
                f"No tolerance of this kind can be certified at a risk of {max_risk:g}: the widest has a bound "
                f"of {floor:.3g}. Label more rows, or accept a higher risk."
            )
        return shape.resized(smallest_size(lambda size: upper_at(size) <= max_risk, widest))

    def _figures(self, tolerance: Tolerance, level: float, like: Tolerance) -> tuple[float, float, bool]:
        """The risk, its bound, and whether that is proved.

        Tolerances that rank the rows as `like` does share its test of their dependence.
        """
        outcomes = self._outcomes(tolerance)
        if like not in self._dependences:
            self._dependences[like] = self._dependence_like(like)
        tally, population = self._judge(outcomes, _ALL_ROWS, _ALL_ROWS, self._dependences[like])
        return population.risk(tally), population.upper(tally, level), population.is_proved(tally)

    def _dependence_like(self, tolerance: Tolerance) -> Dependence:
        return self.held.dependence(Band.of(tolerance, self.held.prediction, self.held.data.X))

    @property
    def _counts_suffice(self) -> bool:
        return self.target is None and self.held.data.groups is None

    def _outcomes(self, tolerance: Tolerance) -> _Outcomes:
        data, prediction = self.held.data, self.held.prediction
        own = Band.of(tolerance, prediction, data.X)
        if self._counts_suffice:
            return _Outcomes(own, None, None)
        lower, upper = own.edges()
        missed, chances = is_outside(data.y, lower, upper), None
        if self.target is not None and (scores := self.target.error_scores) is not None:
            band = tolerance.band(scores.target_prediction, scores.target_X)
            tightness = _tightness(
                np.r_[prediction, scores.target_prediction], np.r_[lower, band[0]], np.r_[upper, band[1]]
            )
            pooled = np.column_stack([np.vstack([scores.of_calibration, scores.of_target]), tightness])
            chances = miss_chances(missed, pooled[: len(data)], pooled[len(data) :])
        return _Outcomes(own, missed, chances)

    def _judge(
        self, outcomes: _Outcomes, rows: Any, target_rows: Any, dependence: Dependence | None = None
    ) -> tuple[Tally, Population]:
        data, target = self.held.data, self.target
        if dependence is None:
            dependence = self.held.dependence(outcomes.band, rows)
        if outcomes.missed is None:
            y = data.y[rows]
            tally = Tally(len(y), outcomes.band.take(rows).count_misses(y), dependence=dependence)
            return tally, Population(method=self.method)
        tally_of = partial(
            Tally.of,
            weights=None if target is None else target.weights[rows],
            groups=None if data.groups is None else data.groups[rows],
            dependence=dependence,
        )
        tally = tally_of(outcomes.missed[rows])
        if target is None:
            return tally, Population(oversize=data.oversize, method=self.method)
        picked, unseen_share, robust = np.arange(len(target.own_weights))[target_rows], 0.0, None
        if target.unseen is not None:
            unseen = target.unseen[picked]
            picked, unseen_share = picked if unseen.all() else picked[~unseen], float(unseen.mean())
        if outcomes.chances is not None and tally.total:
            ours, theirs = outcomes.chances
            robust = DoublyRobust.of(tally_of, outcomes.missed[rows], ours[rows], theirs[picked])
        weights = target.own_weights[picked]
        return tally, Population(
            weights, target.weighting, unseen_share, None, data.oversize, self.method, robust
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
        each = (1 - own_share) * tails + own_share * bounded
        return float(
            each.sum() / len(each) if weights is None else np.average(each, weights=weights / weights.max())
        )


def _is_symmetric(tolerance: Tolerance) -> TypeGuard[Absolute]:
    return type(tolerance) is Absolute and tolerance.below == tolerance.above


def _ranking_like(tolerance: Tolerance) -> Tolerance:
    return _CONSTANT_BAND if _is_symmetric(tolerance) else tolerance


def _tightness(prediction: Floats, lower: Floats, upper: Floats) -> Floats:
    """The rank of how near each prediction lies to an edge of its band, or 0 where that is the same for all."""
    nearness = excess_over(prediction, lower, upper)
    ordered = np.sort(nearness)
    if np.isclose(ordered[0], ordered[-1], rtol=1e-4, atol=0):
        return np.zeros(len(nearness))
    return np.searchsorted(ordered, nearness) / len(nearness)
