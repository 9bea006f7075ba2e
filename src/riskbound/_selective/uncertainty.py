"""The scores by which a gate ranks rows. Each gives a prediction, and an uncertainty that is low for safe rows."""

from typing import TypeAlias

import numpy as np
from scipy.special import expit

from riskbound._conformal.scorer import IntervalScorer
from riskbound._error_model.scales import LearnedScale
from riskbound._format.parts import Part, require, require_shape
from riskbound._kernels.bootstrap import doubt_widths, moments
from riskbound._mean_correction.correction import Correction
from riskbound._models.base import Members, path_of
from riskbound._stats.tolerances import Tolerance
from riskbound._tables.rows import Rows
from riskbound._types import Floats

_PAPER_LEVEL = 0.95


class _OfOneModel(Part):
    """The paper's methods all predict with the model trained on every row."""

    model: Members
    members: Members

    @property
    def path(self) -> str:
        return path_of(self.members, self.model)

    def predict(self, rows: Rows) -> Floats:
        return self.model(rows)[:, 0]


class DoubtVariance(_OfOneModel):
    """The members' variance, which is that of the doubt set C less a constant."""

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        return self.predict(rows), moments(self.members(rows))[1]


class DoubtWidth(_OfOneModel):
    """The width of the central 95% of C: all sums of a centred member and a residual quantile."""

    residuals: Floats

    def __post_init__(self) -> None:
        require_shape(self.residuals, "residuals", None)
        require(
            np.isfinite(self.residuals).all() and (np.diff(self.residuals) >= 0).all(),
            "its residuals do not rise",
        )

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        return self.predict(rows), doubt_widths(self.members(rows), self.residuals, (1 - _PAPER_LEVEL) / 2)


class SquaredResidual(_OfOneModel):
    """A second model's prediction of the first one's squared error."""

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        return self.predict(rows), self.members(rows)[:, 0]


class ConformalWidth(Part):
    """The width of the 95% CV+ interval."""

    scorer: IntervalScorer

    @property
    def members(self) -> Members:
        return self.scorer.members

    @property
    def path(self) -> str:
        return self.scorer.path

    def predict(self, rows: Rows) -> Floats:
        return self.scorer.predict(rows)

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        placed = self.scorer.place(rows)
        interval = self.scorer.interval(placed, [_PAPER_LEVEL])
        return placed.prediction, interval[:, 1, 0] - interval[:, 0, 0]


class LearnedError(Part):
    """Predicts with the members' mean, corrected if that helps, and scores by the squared error to expect.

    With a tolerance, the score is the chance that an error of that size misses the row's band.
    """

    members: Members
    """A bootstrap ensemble, or the one model that could not be retrained."""
    scale: LearnedScale
    tolerance: Tolerance | None = None
    correction: Correction | None = None

    @property
    def path(self) -> str:
        return self.members.path

    def predict(self, rows: Rows) -> Floats:
        mean = moments(self.members(rows))[0]
        if self.correction is None:
            return mean
        return self._corrected(self.scale.inputs.features(rows), mean)[0]

    def score(self, rows: Rows) -> tuple[Floats, Floats]:
        mean, variance = moments(self.members(rows))
        encoded = self.scale.inputs.features(rows)
        prediction, *gap = self._corrected(encoded, mean)
        hints = (np.sqrt(variance) / self.scale.inputs.unit, *gap) if self.members.size > 1 else ()
        squared_error = variance + self.scale.of_encoded(encoded, prediction, *hints) ** 2
        return prediction, self.of_squared_error(rows, prediction, squared_error)

    def of_squared_error(self, rows: Rows, prediction: Floats, squared_error: Floats) -> Floats:
        if self.tolerance is None:
            return squared_error
        lower, upper = self.tolerance.band_of_rows(rows, prediction)
        spread = np.sqrt(3 * squared_error) / np.pi  # of a logistic law with that variance
        return expit((lower - prediction) / spread) + expit((prediction - upper) / spread)

    def _corrected(self, encoded: np.ndarray, mean: Floats) -> tuple[Floats, ...]:
        """The prediction and, if there is a second opinion, how far that lies from the mean."""
        if self.correction is None:
            return (mean,)
        shift, gap = self.correction(self.scale.inputs.join(encoded, mean))
        return self.correction.apply(mean, shift * self.scale.inputs.unit), gap


Uncertainty: TypeAlias = DoubtVariance | DoubtWidth | SquaredResidual | ConformalWidth | LearnedError
