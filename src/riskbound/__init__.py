"""How often a regression model misses your tolerance, and which predictions to withhold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from riskbound._conformal.calibration import Calibration
from riskbound._online.monitor import RiskMonitor
from riskbound._risk.assess import assess, risk_curve
from riskbound._risk.report import RiskReport
from riskbound._risk.summary import RiskSummary, summarize
from riskbound._stats.masses import InfiniteIntervalWarning
from riskbound._stats.quantile import weighted_quantile
from riskbound._stats.tolerances import Absolute, Limits, Relative

if TYPE_CHECKING:
    from riskbound._compiled import CompiledModel
    from riskbound._estimators.conformal import ConformalRegressor
    from riskbound._estimators.invcp import InvCP
    from riskbound._estimators.selective import NothingCertifiedWarning, Selection, SelectiveRegressor
    from riskbound._online.adaptive import AdaptiveIntervals
    from riskbound.explain import RejectionExplainer

__version__ = "0.1.0"

# Imported on first use, so that the array layer and a loaded model never pay for scikit-learn.
_HOMES = {
    "AdaptiveIntervals": "_online.adaptive",
    "CompiledModel": "_compiled",
    "ConformalRegressor": "_estimators.conformal",
    "InvCP": "_estimators.invcp",
    "NothingCertifiedWarning": "_estimators.selective",
    "RejectionExplainer": "explain",
    "Selection": "_estimators.selective",
    "SelectiveRegressor": "_estimators.selective",
}

__all__ = [
    "Absolute",
    "AdaptiveIntervals",
    "Calibration",
    "CompiledModel",
    "ConformalRegressor",
    "InfiniteIntervalWarning",
    "InvCP",
    "Limits",
    "NothingCertifiedWarning",
    "RejectionExplainer",
    "Relative",
    "RiskMonitor",
    "RiskReport",
    "RiskSummary",
    "Selection",
    "SelectiveRegressor",
    "assess",
    "risk_curve",
    "summarize",
    "weighted_quantile",
]


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plots"):
        return import_module(f"riskbound.{name}")
    if name in _HOMES:
        return getattr(import_module(f"riskbound.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'riskbound' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "metrics", "plots"]
