"""The columns that a compiled conformal model gives."""

import numpy as np

from riskbound._conformal.scorer import IntervalScorer
from riskbound._format.parts import Part
from riskbound._stats.tolerances import Tolerance
from riskbound._tables.rows import Rows
from riskbound._types import ResultColumn
from riskbound._validation import as_probability


class IntervalOutputs(Part):
    scorer: IntervalScorer
    confidence_level: float
    tolerance: Tolerance | None = None

    def __post_init__(self) -> None:
        as_probability(self.confidence_level, "confidence_level")

    @property
    def columns(self) -> tuple[ResultColumn, ...]:
        names = ("prediction", "lower", "upper", "miscoverage", "risk")
        return tuple(
            map(ResultColumn, names[: 3 if self.tolerance is None else 4 if self.scorer.scale is None else 5])
        )

    @property
    def chunk_rows(self) -> int:
        return self.scorer.chunk_rows

    def score(self, rows: Rows) -> tuple[np.ndarray, ...]:
        scorer = self.scorer
        placed = scorer.place(rows)
        interval = scorer.interval(placed, (self.confidence_level,))
        columns = placed.prediction, interval[:, 0, 0], interval[:, 1, 0]
        if self.tolerance is None:
            return columns
        band = placed.band(self.tolerance)
        if scorer.scale is None:
            return *columns, scorer.scores.miscoverage(placed.centres, *band)
        return (
            *columns,
            scorer.scores.miscoverage(placed.centres, *band),
            scorer.residuals.outside(placed.centres, *band),
        )
