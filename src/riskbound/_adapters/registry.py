"""Finds the adapter of a model."""

from riskbound._adapters.base import Adapter
from riskbound._adapters.borrowed import Borrowed
from riskbound._adapters.catboost import CatBoost
from riskbound._adapters.lightgbm import LightGBM, LightGBMBooster
from riskbound._adapters.offset import Offset
from riskbound._adapters.sklearn import ScikitLearn
from riskbound._adapters.sklearn_ensembles import Combination
from riskbound._adapters.sklearn_wrappers import Frozen, Pipeline, Search, TransformedTarget
from riskbound._adapters.xgboost import XGBoost, XGBoostBooster
from riskbound._types import LibraryModel

ADAPTERS: tuple[type[Adapter], ...] = (
    *(ScikitLearn, Pipeline, TransformedTarget, Search, Frozen, Combination),
    *(XGBoost, XGBoostBooster),
    *(LightGBM, LightGBMBooster),
    CatBoost,
    *(Borrowed, Offset),
)
_BY_CLASS = {(adapter.library, name): adapter for adapter in ADAPTERS for name in adapter.classes}


def adapter_of(model: LibraryModel) -> Adapter:
    """A model goes by the nearest of its classes that an adapter lists, by top-level package and name."""
    for kind in type(model).__mro__:
        if adapter := _BY_CLASS.get((str(kind.__module__).partition(".")[0], kind.__name__)):
            exact = kind is type(model) and "predict" not in vars(model)
            return adapter(model, kind.__name__, exact, adapter_of)
    return Adapter(model, None, False, adapter_of)


def feature_names(model: LibraryModel) -> tuple[str, ...] | None:
    """A fitted model's own column names, or None if it has none or its library made them up."""
    return adapter_of(model).feature_names()


def as_quantile_model(estimator: LibraryModel, level: float) -> LibraryModel:
    """An unfitted copy of the estimator that learns the `level` quantile."""
    adapter = adapter_of(estimator)
    return adapter.clone().set_params(**adapter.quantile_settings(level))
