"""LightGBM's scikit-learn estimators, and its Booster."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from riskbound._adapters.base import Adapter, Settings
from riskbound._adapters.lightgbm_trees import LINKS, lightgbm_link, lightgbm_trace, read_lightgbm
from riskbound._adapters.reading import join
from riskbound._adapters.traces import Trace
from riskbound._kernels.trees import LinkName
from riskbound._models.forest import ForestMembers
from riskbound._types import Floats, LibraryModel, Table

# A fitted model spells its objective in one way. The other names that are left out here all have no link.
_LINKS_BY_ANY_NAME = {
    **LINKS,
    "xentropy": LINKS["cross_entropy"],
    "xentlambda": None,
    "cross_entropy_lambda": None,
}


class _Library(Adapter):
    library = "lightgbm"
    takes_offset = True

    def feature_names(self) -> tuple[str, ...] | None:
        booster = _booster_of(self.model)
        names = tuple(booster.feature_name()) if hasattr(booster, "feature_name") else ()
        return None if all(name == f"Column_{at}" for at, name in enumerate(names)) else names

    def spell(self, column: Any) -> str:
        return str(column).replace(" ", "_")

    def read(self, models: Sequence[LibraryModel], rows: Table) -> ForestMembers:
        origin = "lightgbm.Booster" if self.kind == "Booster" else type(self.model).__name__
        return join((read_lightgbm(_booster_of(model), rows) for model in models), origin)

    def trace(self, X: Table, y: Floats) -> Trace | None:
        return lightgbm_trace(_booster_of(self.model), X, y)

    def trace_with_offset(self, X: Table, y: Floats, offset: Floats) -> Trace | None:
        return lightgbm_trace(_booster_of(self.model), X, y, offset)

    def link(self) -> LinkName | None:
        return lightgbm_link(_booster_of(self.model))

    def predict_with_offset(self, X: Table, offset: Floats) -> np.ndarray:
        return self._linked(self.model.predict(X, raw_score=True) + offset)


class LightGBM(_Library):
    classes = ("LGBMRegressor", "LGBMModel")
    aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "objective": ("objective_type", "app", "application", "loss"),
        "boosting": ("boosting_type", "boost"),
        "monotone_constraints": ("mc", "monotone_constraint", "monotonic_cst"),
        "random_state": ("seed", "random_seed"),
        "n_jobs": ("num_threads", "num_thread", "nthread", "nthreads"),
    }
    squared_losses = (
        *("regression", "regression_l2", "l2", "mean_squared_error", "mse"),
        *("l2_root", "root_mean_squared_error", "rmse"),
    )
    offset_parameters = ("init_score", "eval_init_score")
    validation_weights = "eval_sample_weight"
    validation_parameters: ClassVar[Mapping[str, str]] = {"eval_y": "eval_X"}

    def link(self) -> LinkName | None:
        if self.is_fitted():
            return super().link()
        if not {"rf", "random_forest"}.isdisjoint(self.values_of("boosting")):
            return None
        names = [name.lower() for name in self.values_of("objective") if isinstance(name, str)]
        link = _LINKS_BY_ANY_NAME.get(names[-1], "identity") if names else "identity"
        return "signed_square" if link == "identity" and self.params.get("reg_sqrt") else link

    def thread_settings(self, threads: int) -> Settings:
        """Even n_jobs=None takes every core, whatever OpenMP's limit."""
        return dict.fromkeys(self.spellings("n_jobs"), 1)

    def quantile_settings(self, level: float) -> Settings:
        if any(map(len, self.values_of("monotone_constraints"))):
            raise ValueError(
                'conformity_score="quantile" needs quantile models, and LightGBM cannot train those with '
                "monotone_constraints. Pass quantile_estimators=(lower, upper) without the constraints, or use "
                '"normalized".'
            )
        return dict.fromkeys(self.spellings("objective"), "quantile") | {"alpha": level}


class LightGBMBooster(_Library):
    classes = ("Booster",)

    def trained_with_offset(self) -> bool:
        """With keep_training_booster=True it still has its data. Continued training sets scores there too."""
        data = getattr(self.model, "train_set", None)
        return data is not None and data.init_score is not None and data._predictor is None

    def complete_copy(self, duplicate: LibraryModel) -> None:
        duplicate.best_iteration = self.model.best_iteration


def _booster_of(model: LibraryModel) -> LibraryModel:
    return getattr(model, "booster_", model)
