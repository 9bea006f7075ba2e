"""Pictures of reports, intervals, gates and monitors. Each function draws on `ax`, or a new figure, and returns it."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("riskbound.plots needs matplotlib. Run: pip install matplotlib") from error

from riskbound.plots._explanations import before_and_after
from riskbound.plots._gates import frontier, risk_coverage
from riskbound.plots._reports import monitor, risk_curve, segments, weights
from riskbound.plots._rows import bands, intervals, reliability

__all__ = [
    "bands",
    "before_and_after",
    "frontier",
    "intervals",
    "monitor",
    "reliability",
    "risk_coverage",
    "risk_curve",
    "segments",
    "weights",
]
