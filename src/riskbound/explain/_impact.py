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
    """Each feature shifted alone, from the largest distance to the smallest."""

    features: tuple[Name, ...]
    distance: Floats
    """The Wasserstein distance between the feature's Shapley values before and after."""
    rejected: Floats
    """The share of the rows that the real gate then rejects."""
    auditor_rejected: Floats | None
    """The share that the auditor expects it to, or None without one."""
    unshifted: tuple[Name, ...]
    """Text, categories, times and constants, which are not moved in standard deviations."""
    n: int
    """The accepted rows that were shifted."""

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
    """Accepted rows, explained before and after some features were shifted together."""

    names: tuple[str, ...]
    """Of all the features."""
    positions: tuple[int, ...]
    """Of those that were shifted."""
    before: shap.Explanation
    after: shap.Explanation
    rejected: float
    """The share of the rows that the real gate then rejects."""
