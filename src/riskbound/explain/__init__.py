"""Why a gate withheld a prediction, as Shapley values and in words."""

from riskbound.explain._audit import PoorAuditWarning
from riskbound.explain._explainer import RejectionExplainer
from riskbound.explain._impact import ExplainedShift, ShiftImpact

__all__ = ["ExplainedShift", "PoorAuditWarning", "RejectionExplainer", "ShiftImpact"]
