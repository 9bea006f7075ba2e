"""Why a gate withheld a prediction, as Shapley values and in words."""

try:
    import shap  # noqa: F401
except ImportError as error:
    raise ImportError('RejectionExplainer needs shap. Run: pip install "riskbound[explain]"') from error

from riskbound.explain.audit import PoorAuditWarning
from riskbound.explain.explainer import RejectionExplainer
from riskbound.explain.impact import ExplainedShift, ShiftImpact

__all__ = ["ExplainedShift", "PoorAuditWarning", "RejectionExplainer", "ShiftImpact"]
