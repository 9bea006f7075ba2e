from . import metrics as metrics
from . import plots as plots
from ._risk.assess import assess as assess
from ._risk.assess import risk_curve as risk_curve
from ._conformal.calibration import Calibration as Calibration
from ._stats.masses import InfiniteIntervalWarning as InfiniteIntervalWarning
from ._online.monitor import RiskMonitor as RiskMonitor
from ._stats.quantile import weighted_quantile as weighted_quantile
from ._risk.report import RiskReport as RiskReport
from ._risk.summary import RiskSummary as RiskSummary
from ._risk.summary import summarize as summarize
from ._stats.tolerances import Absolute as Absolute
from ._stats.tolerances import Limits as Limits
from ._stats.tolerances import Relative as Relative
from ._estimators.conformal import ConformalRegressor as ConformalRegressor
from ._estimators.invcp import InvCP as InvCP
from ._estimators.selective import NothingCertifiedWarning as NothingCertifiedWarning
from ._estimators.selective import Selection as Selection
from ._estimators.selective import SelectiveRegressor as SelectiveRegressor
from .explain import RejectionExplainer as RejectionExplainer
from ._online.adaptive import AdaptiveIntervals as AdaptiveIntervals
from ._compiled import CompiledModel as CompiledModel

__version__: str
