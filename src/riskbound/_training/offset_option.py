"""Checks the `offset` option against the user's models, and wraps each in an `OffsetRegressor`."""

import numbers
from typing import Any

from sklearn.frozen import FrozenEstimator

from riskbound._adapters.offset import Layers, Use
from riskbound._adapters.registry import adapter_of
from riskbound._tables.frames import Name, as_table, names_of
from riskbound._training.offset import OffsetRegressor
from riskbound._training.prefit import behind_method, is_frozen, is_function, require_regressor
from riskbound._types import Model, Table


def with_offset(model: Any, column: Name | None, X: Table, *, fitted: bool, use: Use = "link") -> Model:
    """The model as one of tables like X. It is the model itself if there is no offset."""
    if column is None:
        return model
    if is_frozen(model := behind_method(model)):
        return FrozenEstimator(with_offset(model.estimator, column, X, fitted=True, use=use))
    if isinstance(column, bool) or not isinstance(column, str | numbers.Integral):
        raise ValueError(
            f"offset is a {type(column).__name__}. New rows need one too, so put it in a column of X, and give "
            "that column's name, or its position in an array."
        )
    _require_link(model, fitted)
    wrapper = OffsetRegressor(model, column, use).locate(X)
    if fitted and (known := adapter_of(model).feature_names()) is not None:
        wrapper.adopt_names(known, names_of(as_table(X)))
    return wrapper


def quantile_models_with_offset(sides: Any, main: Any, column: Name | None, X: Table, *, fitted: bool) -> Any:
    """Quantile models, with the offset on the scale of the main model's link. A function is left to read it."""
    if column is None or sides is None:
        return sides

    def scale(model: Any) -> tuple[str | None, int]:
        layers = Layers.of(adapter_of(model))
        return layers.link, len(layers.models("TransformedTargetRegressor"))

    def wrapped(side: Any) -> Model:
        if is_function(side):
            return side
        _require_link(side, fitted)
        link, transforms = scale(behind_method(main))
        if scale(side) == (link, transforms):
            return with_offset(side, column, X, fitted=fitted)
        if link == "exp" and scale(side) == ("identity", transforms):
            return with_offset(side, column, X, fitted=fitted, use="rate")
        raise ValueError(
            "The offset is on the estimator's link scale, and one of quantile_estimators has another scale. Give "
            "them the estimator's transform of the labels, or leave quantile_estimators out."
        )

    return [wrapped(behind_method(side)) for side in sides]


def _require_link(model: Any, fitted: bool) -> None:
    if not is_function(model):
        require_regressor(model)
    layers = Layers.of(adapter_of(model))
    if layers.link is None:
        raise ValueError(
            f"offset needs a model whose link and loss are known, and this {type(layers.final.model).__name__} has "
            "no exact way to take one. Use XGBoost, LightGBM, CatBoost or one of scikit-learn's regressors that the "
            "manual lists. Or leave offset out, and calibrate a function that applies the column itself."
        )
    kinds = [wrapper.kind for wrapper in layers.wrappers]
    if (
        not fitted
        and "BaseSearchCV" in kinds
        and "FrozenEstimator" not in kinds[: kinds.index("BaseSearchCV")]
    ):
        raise ValueError(
            "A search would score its candidates without the offset. Choose the parameters first, and give the "
            "model itself."
        )
