"""scikit-learn's own regressors, and the two classifiers whose log-odds estimate a shift."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from riskbound._adapters.base import Adapter, Settings, weighted
from riskbound._adapters.reading import Unfusable, join
from riskbound._adapters.sklearn_histogram import read_histogram_boosting
from riskbound._adapters.sklearn_linear import LINEAR_MODELS, has_log_link, read_linear
from riskbound._adapters.sklearn_network import lower_network
from riskbound._adapters.sklearn_parameters import require_known_parameters
from riskbound._adapters.sklearn_traces import (
    STORED_ROWS,
    TRACED_LINEAR_MODELS,
    boosting_trace,
    forest_trace,
    histogram_trace,
    linear_trace,
    stored_trace,
)
from riskbound._adapters.sklearn_trees import read_forests, read_gradient_boosting
from riskbound._adapters.stage import Stage
from riskbound._adapters.traces import Trace
from riskbound._kernels.trees import LinkName
from riskbound._models.forest import ForestMembers
from riskbound._models.linear import LinearMembers
from riskbound._programs.symbolic import Symbolic
from riskbound._types import Floats, LibraryModel, Table

_FORESTS = ("RandomForestRegressor", "ExtraTreesRegressor", "DecisionTreeRegressor", "ExtraTreeRegressor")
_BOOSTING, _HISTOGRAM_BOOSTING = "GradientBoostingRegressor", "HistGradientBoostingRegressor"
_LEAST_SQUARES = ("LinearRegression", "Ridge")
_MEAN_SEEKING = (
    *(*_FORESTS, _BOOSTING, _HISTOGRAM_BOOSTING),
    *(*_LEAST_SQUARES, "RidgeCV", "KNeighborsRegressor", "MLPRegressor"),
)


class ScikitLearn(Adapter):
    library = "sklearn"
    classes = (
        *_MEAN_SEEKING,
        *LINEAR_MODELS,
        *STORED_ROWS,
        "DummyRegressor",
        "HistGradientBoostingClassifier",
        "LogisticRegression",
    )
    squared_losses = ("squared_error", "friedman_mse", "deprecated")

    def read(self, models: Sequence[LibraryModel], rows: Table) -> ForestMembers | LinearMembers:
        if self.kind not in (*LINEAR_MODELS, *_FORESTS, _BOOSTING, _HISTOGRAM_BOOSTING):
            raise self.no_reader()
        require_known_parameters(models)
        if self.kind in LINEAR_MODELS:
            return read_linear(models)
        if self.kind == _HISTOGRAM_BOOSTING:
            return join(read_histogram_boosting(models), self.kind)
        if self.kind == _BOOSTING:
            return join((read_gradient_boosting(model, self._start(model)) for model in models), self.kind)
        return join(read_forests(models), self.kind)

    @property
    def is_flat(self) -> bool:
        return self.kind != "MLPRegressor"

    def lower(self, stage: Stage) -> Symbolic:
        return super().lower(stage) if self.is_flat else lower_network(self.model, stage)

    def read_log_odds(self, classifiers: Sequence[LibraryModel]) -> ForestMembers | LinearMembers:
        if self.kind == "HistGradientBoostingClassifier":
            return join(read_histogram_boosting(classifiers), self.kind)
        if self.kind == "LogisticRegression":
            return read_linear(classifiers)
        raise self.no_reader()

    def traces_all_rows(self) -> bool:
        return self.kind in TRACED_LINEAR_MODELS

    def trace(self, X: Table, y: Floats) -> Trace | None:
        readers: dict[str | None, Callable[[LibraryModel, Table, Floats], Trace | None]] = {
            **dict.fromkeys(_FORESTS, forest_trace),
            _BOOSTING: boosting_trace,
            _HISTOGRAM_BOOSTING: histogram_trace,
            **dict.fromkeys(TRACED_LINEAR_MODELS, linear_trace),
            **dict.fromkeys(STORED_ROWS, stored_trace),
        }
        return readers[self.kind](self.model, X, y) if self.kind in readers else None

    def link(self) -> LinkName | None:
        """With no link, a Tweedie deviance depends on more than the error, so shifted labels are no equivalent."""
        if has_log_link(self.model) or not {"poisson", "gamma"}.isdisjoint(self._losses):
            return "exp"
        return None if self.params.get("power", 0) else "identity"

    def variance_power(self) -> float:
        return self.params.get("power", 2 if self.kind == "GammaRegressor" or "gamma" in self._losses else 1)

    @property
    def _losses(self) -> list[Any]:
        return [*self.values_of("loss"), *self.values_of("criterion")]

    def with_validation_weights(self, fit_params: Settings, weights: list[Floats]) -> Settings:
        return fit_params | {
            self.validation_weights: weighted(fit_params.get(self.validation_weights), weights[0])
        }

    def penalty_settings(self, factor: float) -> Settings:
        """Generalised linear models divide their loss by the sum of the weights."""
        return {"alpha": self.model.alpha / factor} if has_log_link(self.model) else {}

    def quantile_settings(self, level: float) -> Settings:
        settings: dict[str | None, Settings] = {
            _BOOSTING: {"loss": "quantile", "alpha": level},
            _HISTOGRAM_BOOSTING: {"loss": "quantile", "quantile": level},
            "QuantileRegressor": {"quantile": level},
        }
        return settings.get(self.kind) or super().quantile_settings(level)

    def only_seeks_the_mean(self) -> bool:
        return self.kind in _MEAN_SEEKING and super().only_seeks_the_mean()

    def weights_equal_repeats(self) -> bool:
        return self.exact and self.kind in _LEAST_SQUARES and self.params.get("solver") not in ("sag", "saga")

    def leave_one_out_shortcut(self) -> Literal["least squares", "neighbours"] | None:
        model = self.model
        if self.exact and self.kind in _LEAST_SQUARES and not model.positive:
            return "least squares"
        if self.exact and self.kind == "KNeighborsRegressor":
            return None if callable(model.weights) or model.metric == "precomputed" else "neighbours"
        return None

    def _start(self, model: LibraryModel) -> float:
        """The constant from which gradient boosting starts."""
        if isinstance(model.init_, str):
            return 0.0
        start = self.adapter_of(model.init_)
        if not (start.exact and start.kind == "DummyRegressor"):
            raise Unfusable(f"the boosting starts from a {type(model.init_).__name__}")
        return model.init_.constant_.item()
