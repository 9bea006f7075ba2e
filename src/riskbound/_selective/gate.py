"""A threshold on an uncertainty score."""

import numpy as np

from riskbound._format.parts import Part
from riskbound._selective.uncertainty import Uncertainty
from riskbound._tables.rows import Rows
from riskbound._types import ResultColumn


class Gate(Part):
    """Accepts the rows whose uncertainty is at most the threshold."""

    uncertainty: Uncertainty
    threshold: float

    columns = (ResultColumn("prediction"), ResultColumn("uncertainty"), ResultColumn("accepted", np.bool_))

    @property
    def chunk_rows(self) -> int:
        return self.uncertainty.members.chunk_rows()

    def score(self, rows: Rows) -> tuple[np.ndarray, ...]:
        prediction, uncertainty = self.uncertainty.score(rows)
        return prediction, uncertainty, uncertainty <= self.threshold
