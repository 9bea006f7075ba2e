"""How often a regression model misses your tolerance, and which predictions to withhold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from riskbound.arrays.assess import assess, risk_curve
from riskbound.arrays.calibration import Calibration
from riskbound.arrays.masses import InfiniteIntervalWarning
from riskbound.arrays.monitor import RiskMonitor
from riskbound.arrays.quantile import weighted_quantile
from riskbound.arrays.report import RiskReport
from riskbound.arrays.summary import RiskSummary, summarize
from riskbound.arrays.tolerances import Absolute, Limits, Relative

if TYPE_CHECKING:
    from riskbound.estimators.conformal import ConformalRegressor
    from riskbound.estimators.invcp import InvCP
    from riskbound.estimators.selective import NothingCertifiedWarning, Selection, SelectiveRegressor
    from riskbound.explain import RejectionExplainer
    from riskbound.serving.adaptive import AdaptiveIntervals
    from riskbound.serving.compiled import CompiledModel

__version__ = "0.1.0"

# Imported on first use, so that the array layer and a loaded model never pay for scikit-learn.
_HOMES = {
    "AdaptiveIntervals": "serving.adaptive",
    "CompiledModel": "serving.compiled",
    "ConformalRegressor": "estimators.conformal",
    "InvCP": "estimators.invcp",
    "NothingCertifiedWarning": "estimators.selective",
    "RejectionExplainer": "explain",
    "Selection": "estimators.selective",
    "SelectiveRegressor": "estimators.selective",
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
