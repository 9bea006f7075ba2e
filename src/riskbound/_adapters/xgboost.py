"""XGBoost's scikit-learn estimators, and its Booster."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riskbound._adapters.base import Adapter, Settings
from riskbound._adapters.lowering import raw_output
from riskbound._adapters.reading import join
from riskbound._adapters.stage import Stage
from riskbound._adapters.traces import Trace
from riskbound._adapters.xgboost_trees import LINKS, margin_of, read_xgboost, xgboost_trace
from riskbound._kernels.trees import LinkName
from riskbound._models.forest import ForestMembers
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.frames import column_names
from riskbound._types import Floats, LibraryModel, Table


class _Library(Adapter):
    library = "xgboost"
    takes_offset = True

    def read(self, models: Sequence[LibraryModel], rows: Table) -> ForestMembers:
        origin = "xgboost.Booster" if self.kind == "Booster" else type(self.model).__name__
        return join((read_xgboost(model, rows) for model in models), origin)

    def trace(self, X: Table, y: Floats) -> Trace | None:
        return self.trace_with_offset(X, y, None)

    def trace_with_offset(self, X: Table, y: Floats, offset: Floats | None) -> Trace | None:
        return xgboost_trace(self.model, X, y, offset)

    def predict_with_offset(self, X: Table, offset: Floats) -> np.ndarray:
        return self.predictor.predict(X, base_margin=offset)

    def start_replaced_by_offset(self) -> float:
        booster = self.model if self.kind == "Booster" else self.model.get_booster()
        score = json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"]
        return margin_of(np.array(json.loads(score), np.float32).ravel()[0], self.link())

    def lower_margin(self, stage: Stage) -> Symbolic:
        """The offset replaces the base score. XGBoost starts its float32 sum from it, and so rounds in another way."""
        members: Any = self.flat_form(stage)
        rounding = float(np.finfo(np.float32).eps) * np.sqrt(members.trees.tree_counts[0])
        stage.inputs.allow_for(rounding)
        return raw_output(replace(members, trees=replace(members.trees, base=np.zeros(1))), stage)[:, 0]


class XGBoost(_Library):
    classes = ("XGBRegressor", "XGBRFRegressor", "XGBModel")
    aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {"random_state": ("seed",), "n_jobs": ("nthread",)}
    squared_losses = ("reg:squarederror",)
    offset_parameters = ("base_margin", "base_margin_eval_set")
    validation_weights = "sample_weight_eval_set"

    def predict_with_offset(self, X: Table, offset: Floats) -> np.ndarray:
        """In place, DART would add the offset once for each tree."""
        if self.model.booster != "dart":
            return super().predict_with_offset(X, offset)
        rounds = (0, getattr(self.model, "best_iteration", -1) + 1)  # 0 takes them all
        return _ThroughDMatrix(self.model.get_booster(), self.model.missing).predict(
            X, offset, iteration_range=rounds
        )

    def link(self) -> LinkName | None:
        return LINKS.get(self.model.objective) if isinstance(self.model.objective, str) else "identity"

    def quantile_settings(self, level: float) -> Settings:
        return {"objective": "reg:quantileerror", "quantile_alpha": level}

    def weights_equal_repeats(self) -> bool:
        plain = self.exact and self.kind == "XGBRegressor" and self.model.objective in self.squared_losses
        return plain and self.model.subsample in (None, 1)


class XGBoostBooster(_Library):
    classes = ("Booster",)

    @property
    def predictor(self) -> LibraryModel:
        return _ThroughDMatrix(self.model)

    def feature_names(self) -> tuple[str, ...] | None:
        return tuple(self.model.feature_names or ()) or None

    def link(self) -> LinkName | None:
        return LINKS.get(json.loads(self.model.save_config())["learner"]["objective"]["name"])


class _ThroughDMatrix(NamedTuple):
    booster: LibraryModel
    missing: float = np.nan

    def predict(self, X: Table, base_margin: Floats | None = None, **options: Any) -> np.ndarray:
        from xgboost import DMatrix

        # An array goes by position, as it does for XGBRegressor. The Booster would demand names of it.
        named = column_names(X) is not None
        if not named and X.shape[1] != (width := self.booster.num_features()):
            raise ValueError(f"X has {X.shape[1]} features, but the model is expecting {width} features.")
        rows = DMatrix(X, base_margin=base_margin, missing=self.missing, enable_categorical=True)
        return self.booster.predict(rows, validate_features=named, **options)
