"""The answer to "how often is it off by more than I can tolerate?"."""

import functools
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from types import MappingProxyType
from typing import Any

from riskbound._risk import layout
from riskbound._shift.overlap import ShiftReport
from riskbound._stats.planning import labels_for_certificate
from riskbound._types import MethodName, Weighting
from riskbound._validation import as_probability


@dataclass(frozen=True, repr=False)
class RiskReport:
    """How often a model misses its tolerance. Print it for the same in plain sentences."""

    risk: float
    """The estimated probability of a miss, never too low on average."""
    upper: float
    """A bound on that probability, at `confidence_level`."""
    confidence_level: float
    exact: bool
    """Whether `upper` has a finite-sample proof here. The text names the assumptions either way."""
    mean_miscoverage: float
    """The risk paper's Equation 12. It can be far too low or too high where bands vary by row."""
    n: int
    """Calibration rows."""
    misses: int
    """How many of them missed."""
    effective_n: float
    """What weights or groups leave of `n`."""
    n_groups: int | None
    too_few_labels: bool
    """Whether the bound would be above 25% even without a single miss."""
    band: str
    """The tolerance in words."""
    method: MethodName = "split"
    weighting: Weighting | None = None
    """Where the likelihood ratios came from: "given", "estimated", or None for unshifted data."""
    unseen_share: float = 0.0
    """The share of target rows whose `by` value had no calibration row. They count as misses."""
    shift: ShiftReport | None = None
    largest_group: int | None = field(default=None, kw_only=True)
    """With `groups` and no weights, the rows of the largest group that the bound holds for."""
    autocorrelation_time: float = field(default=1.0, kw_only=True)
    """How many neighbouring rows tell as much as one independent row. It is 1 unless they were found to err alike."""
    ordered: bool = field(default=False, kw_only=True)
    """Whether `fit` found neighbouring labels alike, and so held out whole stretches of rows."""
    repeats: int = field(default=0, kw_only=True)
    """The calibration rows that were left out because they copy another row."""
    assume_independent: bool = field(default=False, kw_only=True)
    """Whether the checks for dependent and repeated rows were switched off."""
    _segments: tuple[tuple[Any, "RiskReport"], ...] | None = field(default=None, kw_only=True)

    @property
    def coverage(self) -> float:
        return 1 - self.risk

    @property
    def segments(self) -> Mapping[Any, "RiskReport"] | None:
        """A report for each `by` value. Their bounds hold all at once at `confidence_level`."""
        return None if self._segments is None else MappingProxyType(self._by_label)

    @functools.cached_property
    def _by_label(self) -> dict[Any, "RiskReport"]:
        return dict(self._segments or ())

    def labels_needed(self, max_risk: float, power: float = 0.8) -> int:
        """The size of a new calibration set that certifies `max_risk` with probability `power`.

        It takes `risk` for the truth, and the new rows to be as unequal in weight, and as grouped, as these.
        Raises ValueError, with the reason, where no number would do.
        """
        max_risk, power = as_probability(max_risk, "max_risk"), as_probability(power, "power")
        independent = labels_for_certificate(self.risk, max_risk, self.confidence_level, power)
        return math.ceil(round(independent * self.n / self.effective_n, 6))

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in plain types that JSON takes."""
        result = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "_segments"}
        if self.shift is not None:
            result["shift"] = {
                name: value for name, value in asdict(self.shift).items() if "weights" not in name
            }
        segments = self._segments and {_as_key(label): report.to_dict() for label, report in self._segments}
        return {**result, "coverage": self.coverage, "segments": segments}

    def to_html(self, path: str | Path | None = None) -> str:
        """The report as a page that needs no other file. With a path, it is also saved there."""
        page = layout.as_page(self)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return layout.as_html(self)

    def __repr__(self) -> str:
        return layout.as_text(self)


def _as_key(label: Any) -> Any:
    return label if label is None or isinstance(label, str | int | float) else str(label)
