"""From a gate's held-out rows and what is demanded of it to its threshold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from riskbound._risk.wording import dependence_findings, group_cap
from riskbound._selective.gate import Gate
from riskbound._selective.thresholds import Certificate, RankedRows
from riskbound._selective.uncertainty import LearnedError, Uncertainty
from riskbound._stats.bands import Band
from riskbound._stats.dependence import Dependence
from riskbound._stats.tolerances import Tolerance, as_tolerance, is_outside
from riskbound._tables.rows import Chunk
from riskbound._training.held_out import HeldOut
from riskbound._types import Floats
from riskbound._validation import as_probability

_COVERAGE = 0.8
_CHOSEN = "That risk was chosen by looking at the labels, so confirm it on new ones."


class Demands(NamedTuple):
    """The parameters that move the threshold without any training."""

    coverage: float | None
    max_risk: float | None
    tolerance: Tolerance | None
    confidence_level: float

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Demands":
        coverage, max_risk, tolerance, level = (params[name] for name in cls._fields)
        if max_risk is not None and tolerance is None:
            raise ValueError("max_risk needs a tolerance, to say what counts as a miss. Give both.")
        return cls(
            None if coverage is None else as_probability(coverage, "coverage", allow_one=True),
            None if max_risk is None else as_probability(max_risk, "max_risk"),
            None if tolerance is None else as_tolerance(tolerance),
            as_probability(level, "confidence_level"),
        )


class Decision(NamedTuple):
    demands: Demands
    ranked: RankedRows
    gate: Gate
    certificate: Certificate | None
    independent: bool

    @classmethod
    def of(
        cls, uncertainty: Uncertainty, held: HeldOut, reference: HeldOut | None, demands: Demands
    ) -> "Decision":
        """No model is run: the held-out and the reference rows have their scores."""
        data, tolerance, certificate = held.data, demands.tolerance, None
        if demands.max_risk is not None and not data.labelled:
            raise ValueError("max_risk needs labels to count misses. Call calibrate(X, y).")
        if isinstance(uncertainty, LearnedError):
            uncertainty = replace(uncertainty, tolerance=tolerance)
        scores, others = (_scores(uncertainty, rows) for rows in (held, reference))
        band = tolerance.band(held.prediction, data.X) if tolerance and data.labelled else None
        dependence = Dependence() if band is None else held.dependence(Band(*band))
        ranked = RankedRows(scores, others, data.groups, data.largest_group or None, dependence)
        caveats = dependence_findings(data.order is not None, dependence.time, held.noticed.get("repeats", 0))
        if demands.max_risk is not None and band is not None:
            certificate = ranked.certify(
                is_outside(data.y, *band), demands.max_risk, demands.confidence_level
            )
            stated = tuple(caveats if data.groups is None else [group_cap(data.largest_group)])
            alternative = certificate.alternative and replace(
                certificate.alternative, caveats=(*stated, _CHOSEN)
            )
            certificate = replace(
                certificate, wanted_coverage=demands.coverage, caveats=stated, alternative=alternative
            )
        threshold = (
            ranked.threshold(demands.coverage or _COVERAGE) if certificate is None else certificate.threshold
        )
        return cls(demands, ranked, Gate(uncertainty, threshold), certificate, not caveats)


def _scores(uncertainty: Uncertainty, rows: HeldOut | None) -> Floats:
    assert rows is not None
    assert rows.uncertainty is not None
    if isinstance(uncertainty, LearnedError):
        return uncertainty.of_squared_error(Chunk(rows.data.X), rows.prediction, rows.uncertainty)
    return rows.uncertainty
