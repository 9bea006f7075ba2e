"""CatBoost, which follows scikit-learn's protocol only in part."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riskbound._adapters.base import Adapter, Settings, draw_seed
from riskbound._adapters.catboost_categories import lower_columns
from riskbound._adapters.catboost_file import SavedModel
from riskbound._adapters.catboost_trees import LINKS, output_of, read_catboost
from riskbound._adapters.reading import join
from riskbound._adapters.stage import Stage
from riskbound._adapters.traces import Leaves, Trace, TreeTrace, trees_to_read, unshrunk
from riskbound._kernels.trees import LinkName
from riskbound._models.forest import ForestMembers
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.frames import polars_categories_as_text
from riskbound._types import Floats, LibraryModel, Table

_LOGGING = ("verbose", "verbose_eval", "silent", "logging_level", "metric_period")
_KINDS_OF_COLUMN = ("cat_features", "text_features", "embedding_features")
_WRITING = ("allow_writing_files", "train_dir", "save_snapshot", "snapshot_file", "plot", "plot_file")


class CatBoost(Adapter):
    library = "catboost"
    classes = ("CatBoostRegressor", "CatBoostClassifier", "CatBoost")
    aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "objective": ("loss_function",),
        "random_state": ("random_seed",),
    }
    squared_losses = ("RMSE",)
    offset_parameters = ("baseline",)
    takes_offset = True
    trains_side_by_side = False  # its logger, its signal handler and its folder serve the whole process

    @property
    def predictor(self) -> LibraryModel:
        return _WithoutPolarsCategories(self.model)

    def is_fitted(self) -> bool:
        return self.model.is_fitted()

    def is_regressor(self) -> bool:
        return self.kind != "CatBoostClassifier"

    def feature_names(self) -> tuple[str, ...] | None:
        names = tuple(self.model.feature_names_ or ())
        return None if all(name == str(at) for at, name in enumerate(names)) else names

    @property
    def is_flat(self) -> bool:
        return not self.model.get_cat_feature_indices()

    def read(self, models: Sequence[LibraryModel], rows: Table) -> ForestMembers:
        readings = (read_catboost(model, SavedModel(model), rows) for model in models)
        return join(readings, type(self.model).__name__)

    def lower(self, stage: Stage) -> Symbolic:
        return self._linked(self.lower_margin(stage))

    def lower_margin(self, stage: Stage) -> Symbolic:
        if self.is_flat:
            return super().lower_margin(stage)
        saved = SavedModel(self.model)
        members: Any = join([read_catboost(self.model, saved, stage.sample)], type(self.model).__name__)
        stage.inputs.origins[members.origin] = None
        return members.model(lower_columns(saved, stage))[:, 0]

    def trace(self, X: Table, y: Floats) -> Trace | None:
        model, settings = self.model, self.model.get_all_params()
        sizes = model.get_tree_leaf_counts()[: trees_to_read(len(y))]
        if not len(sizes):
            return None
        X = polars_categories_as_text(X)
        reached = model.calc_leaf_indexes(X, ntree_end=len(sizes), thread_count=1).T.astype(np.intp)
        counts, steps = (
            np.split(values, np.cumsum(sizes, dtype=np.intp))[:-1]
            for values in (model.get_leaf_weights(), model.get_leaf_values())
        )
        if (
            settings.get("loss_function") != "RMSE"
            or (counts[0] % 1).any()
            or settings.get("model_shrink_rate")
        ):
            return TreeTrace(list(map(Leaves, reached, counts)), y)
        rate, l2 = settings["learning_rate"], settings["l2_leaf_reg"]
        means = [unshrunk(step, count, rate, l2) for step, count in zip(steps, counts, strict=True)]
        return TreeTrace(list(map(Leaves, reached, counts, means, steps)), y - model.get_scale_and_bias()[1])

    def link(self) -> LinkName | None:
        return LINKS.get(output_of(self.model))

    def predict_with_offset(self, X: Table, offset: Floats) -> np.ndarray:
        return self._linked(self.predictor.predict(X, "RawFormulaVal") + offset)

    def with_validation_offsets(self, fit_params: Settings, offsets: list[Floats]) -> Settings:
        return self._with_pools(fit_params, "baseline", offsets)

    def with_validation_weights(self, fit_params: Settings, weights: list[Floats]) -> Settings:
        return self._with_pools(fit_params, "weight", weights)

    def _with_pools(self, fit_params: Settings, name: str, values: list[Floats]) -> Settings:
        """Validation rows can carry more than a label only in a Pool."""
        from catboost import Pool

        kinds = {key: fit_params.get(key, self.params.get(key)) for key in _KINDS_OF_COLUMN}
        sets = zip(fit_params["eval_set"], values, strict=True)
        return fit_params | {"eval_set": [Pool(X, y, **kinds, **{name: own}) for (X, y), own in sets]}

    def clone(self) -> LibraryModel:
        """`get_params` gives copies, and scikit-learn takes a copied list for a changed one."""
        params = self.model.get_params()
        return type(self.model)(params) if self.kind == "CatBoost" else type(self.model)(**params)

    def seed_settings(self, rng: np.random.Generator) -> Settings:
        return {} if self.values_of("random_state") else {"random_seed": draw_seed(rng)}

    def thread_settings(self, threads: int) -> Settings:
        return {
            "thread_count": min([threads, *(count for count in self.values_of("thread_count") if count > 0)])
        }

    def own_thread_settings(self) -> Settings:
        """A fitted model's parameters cannot be set, and `predict` has a thread count of its own."""
        return {}

    def quiet_settings(self, fit_parameters: Sequence[str]) -> Settings:
        given = {*self.params, *fit_parameters}
        switches = {"verbose": _LOGGING, "allow_writing_files": _WRITING}
        return {switch: False for switch, requests in switches.items() if given.isdisjoint(requests)}

    def quantile_settings(self, level: float) -> Settings:
        return dict.fromkeys(self.spellings("objective") or ["loss_function"], f"Quantile:alpha={level}")


class _WithoutPolarsCategories(NamedTuple):
    """CatBoost 1.2 crashes the process on a polars Categorical. It takes the same labels as text."""

    model: LibraryModel

    def predict(self, X: Table, *options: str) -> np.ndarray:
        return self.model.predict(polars_categories_as_text(X), *options)
