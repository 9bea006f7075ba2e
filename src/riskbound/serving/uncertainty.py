"""The scores by which a gate ranks rows. Each gives a prediction, and an uncertainty that is low for safe rows."""

from typing import Protocol

import numpy as np
from scipy.special import expit

from riskbound._kernels.bootstrap import doubt_widths, moments
from riskbound._parts import Part
from riskbound._types import Floats
from riskbound.arrays.checks import require_array, require_finite
from riskbound.arrays.tolerances import Tolerance
from riskbound.members.base import Members
from riskbound.serving.intervals import IntervalScorer
from riskbound.serving.rows import Rows, band_of
from riskbound.serving.scales import LearnedScale

_PAPER_LEVEL = 0.95


class Uncertainty(Protocol):
    @property
    def members(self) -> Members:
        """The models that take most of the scoring time."""

    def predict(self, rows: Rows) -> Floats: ...

    def score(self, rows: Rows) -> tuple[Floats, Floats]: ...


class _OfOneModel(Part):
    """The paper's methods all predict with the model trained on every row."""

    model: Members

    def predict(self, rows: Rows) -> Floats:
        return rows.predict(self.model)[:, 0]


class DoubtVariance(_OfOneModel, stored_as="doubt_var"):
    """The members' variance, which is that of the doubt set C less a constant."""

    members: Members

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        return self.predict(rows), moments(rows.predict(self.members))[1]


class DoubtWidth(_OfOneModel, stored_as="doubt_int"):
    """The width of the central 95% of C: all sums of a centred member and a residual quantile."""

    members: Members
    residuals: Floats

    def __post_init__(self) -> None:
        require_array(self.residuals, "residuals", np.float64, None)
        if (np.diff(require_finite(self.residuals, "residuals")) < 0).any():
            raise ValueError("The residual quantiles must ascend.")

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        return self.predict(rows), doubt_widths(
            rows.predict(self.members), self.residuals, (1 - _PAPER_LEVEL) / 2
        )


class SquaredResidual(_OfOneModel, stored_as="squared_residual"):
    """A second model's prediction of the first one's squared error."""

    members: Members

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        return self.predict(rows), rows.predict(self.members)[:, 0]


class ConformalWidth(Part, stored_as="conformal_width"):
    """The width of the 95% CV+ interval."""

    scorer: IntervalScorer

    @property
    def members(self) -> Members:
        return self.scorer.members

    def predict(self, rows: Rows) -> Floats:
        return rows.predict(self.scorer.model)[:, 0]

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        placed = self.scorer.place(rows)
        interval = self.scorer.interval(placed, [_PAPER_LEVEL])
        return placed.prediction, interval[:, 1, 0] - interval[:, 0, 0]


class LearnedError(Part, stored_as="learned_error"):
    """Predicts with the members' mean, and scores by the squared error to expect of it.

    With a tolerance, the score is the chance that an error of that size misses the row's band.
    """

    members: Members
    """A bootstrap ensemble, or the one model that could not be retrained."""
    scale: LearnedScale
    tolerance: Tolerance | None = None

    def predict(self, rows: Rows) -> Floats:
        return moments(rows.predict(self.members))[0]

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        mean, variance = moments(rows.predict(self.members))
        squared_error = variance + self.scale(rows, mean, variance if self.members.size > 1 else None) ** 2
        if self.tolerance is None:
            return mean, squared_error
        lower, upper = band_of(self.tolerance, rows, mean)
        spread = np.sqrt(3 * squared_error) / np.pi  # of a logistic law with that variance
        return mean, expit((lower - mean) / spread) + expit((mean - upper) / spread)
