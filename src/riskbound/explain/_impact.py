"""What happens to accepted rows when features move."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from riskbound._risk.layout import text_table
from riskbound._tables.frames import Name
from riskbound._types import Floats

if TYPE_CHECKING:
    import shap

_MISLEADING_GAP = 0.2  # between the shares that the gate and the auditor reject


@dataclass(frozen=True, eq=False, repr=False)
class ShiftImpact:
    """The effect on a gate of shifting each feature alone, from the largest to the smallest.

    `riskbound.RejectionExplainer.shift_impact` returns it. Print it for a table.

    Attributes
    ----------
    features : tuple of str or int
        The features that were shifted.
    distance : ndarray of shape (n_shifted,)
        The Wasserstein distance between each feature's Shapley values before and after.
    rejected : ndarray of shape (n_shifted,)
        The share of the rows that the gate then rejects.
    auditor_rejected : ndarray of shape (n_shifted,) or None
        The share that the auditor expects it to reject, or None for the direct method.
    unshifted : tuple of str or int
        The columns of text, categories, times and constants, which have no standard deviation to move by.
    n : int
        The number of accepted rows that were shifted.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 2))
    >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
    >>> gate = rb.SelectiveRegressor(LinearRegression(), coverage=0.6, random_state=0).fit(X, y)
    >>> explainer = rb.RejectionExplainer(gate, background_size=20, random_state=0).fit(X)
    >>> impact = explainer.shift_impact(X[:50])
    >>> print(impact.features[0], impact.rejected[0] > 0.9)
    1 True
    """

    features: tuple[Name, ...]
    distance: Floats
    rejected: Floats
    auditor_rejected: Floats | None
    unshifted: tuple[Name, ...]
    n: int

    def __repr__(self) -> str:
        audited = self.auditor_rejected is not None
        shares = np.array([self.rejected, self.auditor_rejected] if audited else [self.rejected])
        rows = [("Shifted", "Distance", *("Gate rejects", "Auditor expects")[: len(shares)], "")]
        for name, distance, figures in zip(self.features, self.distance, shares.T, strict=True):
            note = "the auditor misdescribes the gate" if np.ptp(figures) > _MISLEADING_GAP else ""
            rows.append((str(name), f"{distance:.3g}", *(f"{share:.0%}" for share in figures), note))
        lines = [f"{self.n:,} accepted rows, with one feature shifted at a time.", text_table(rows)]
        if self.unshifted:
            names = ", ".join(map(str, self.unshifted))
            lines.append(textwrap.fill(f"Not shifted, as they are not numbers that vary: {names}.", 100))
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class ExplainedShift:
    """Accepted rows, explained before and after some features were shifted together.

    `riskbound.RejectionExplainer.explain_shift` returns it, and `riskbound.plots.before_and_after` draws it.

    Attributes
    ----------
    names : tuple of str
        The names of all features.
    positions : tuple of int
        The positions of those that were shifted.
    before, after : shap.Explanation
        The Shapley values of the same rows, of shape (n_accepted, n_features).
    rejected : float
        The share of the rows that the gate rejects after the shift.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 2))
    >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
    >>> gate = rb.SelectiveRegressor(LinearRegression(), coverage=0.6, random_state=0).fit(X, y)
    >>> explainer = rb.RejectionExplainer(gate, background_size=20, random_state=0).fit(X)
    >>> shift = explainer.explain_shift(X[:50], [1])
    >>> print(shift.after.values[:, 1].mean() < 0 < shift.before.values[:, 1].mean())
    True
    """

    names: tuple[str, ...]
    positions: tuple[int, ...]
    before: shap.Explanation
    after: shap.Explanation
    rejected: float
