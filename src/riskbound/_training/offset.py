"""Gives a model an offset from a column of X, in training and in every prediction."""

import numbers
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object

from riskbound._adapters.base import Adapter, Settings, weighted
from riskbound._adapters.fit_params import change_validation
from riskbound._adapters.offset import Layers, Use
from riskbound._adapters.registry import adapter_of
from riskbound._tables.frames import Name, as_table, column_names, names_of, position_of, take_columns
from riskbound._tables.rows import Chunk
from riskbound._training.prefit import behind_method, is_frozen, is_function, require_regressor
from riskbound._training.trainer import with_settings
from riskbound._transforms.encoding import Encoding
from riskbound._types import Floats, LibraryModel, Model, Table
from riskbound._validation import require_finite


class OffsetRegressor(RegressorMixin, BaseEstimator):
    """Your model, with an offset that is taken out of a column of X. Like a Pipeline, it trains it in place.

    Parameters
    ----------
    estimator : regressor
        The model, which never sees the column as a feature.
    column : str or int
        The column's name in a frame, or its position in an array.
    use : {"link", "rate", "none"}, default "link"
        How the offset enters. It is added on the model's link scale, or its exponential multiplies the
        prediction of a model without a link, or the column is only dropped.
    """

    _position: int
    _by_name: bool

    def __init__(self, estimator: LibraryModel, column: Name, use: Use = "link") -> None:
        self.estimator, self.column, self.use = estimator, column, use

    def fit(self, X: Table, y: Floats, **fit_params: Any) -> Self:
        (X, offset), validation = self._locate(X).split(X), []

        def without_offset(rows: Table, labels: Any, _: str) -> tuple[Table, Any]:
            rows, own = self.split(rows)
            validation.append(own)
            return rows, labels

        fit_params = change_validation(self, fit_params, without_offset)
        _Training(adapter_of(self.estimator), self.use, offset, validation).fit(X, y, **fit_params)
        return self

    def predict(self, X: Table) -> Floats:
        return Layers.of(adapter_of(self.estimator)).predict(*self.split(X), self.use)

    def split(self, X: Table) -> tuple[Table, Floats]:
        """The model's own columns, and the offset."""
        names = names_of(X := as_table(X))
        at = self.position_in(X)
        offset = Encoding.of_numbers(1)(Chunk(X).select((at,)))[:, 0].astype(np.float64)
        features = take_columns(X, [place for place in range(len(names)) if place != at])
        return features, require_finite(offset, f"The offset in column {self.column!r}")

    def position_in(self, X: Table) -> int:
        if self._by_name and (names := column_names(X)) is not None:
            return position_of(names, self.column, "offset")
        return position_of(range(len(names_of(X))), self._position, "offset")

    def _locate(self, X: Table) -> Self:
        """Later arrays have the column where X has it."""
        X = as_table(X)
        self._position, self._by_name = (
            position_of(names_of(X), self.column, "offset"),
            column_names(X) is not None,
        )
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return adapter_of(self.estimator).is_fitted()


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
    wrapper = OffsetRegressor(model, column, use)._locate(X)
    if fitted and (known := adapter_of(model).feature_names()) is not None:
        _name_columns(wrapper, known, names_of(as_table(X)))
    return wrapper


def sides_with_offset(sides: Any, main: Any, column: Name | None, X: Table, *, fitted: bool) -> Any:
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


def _name_columns(wrapper: OffsetRegressor, known: tuple[str, ...], names: Any) -> None:
    """The offset keeps its place among the fitted model's columns, so that the table also serves as an array."""
    spell, own = adapter_of(wrapper.estimator).spell, "offset"
    if wrapper._by_name:
        if (own := spell(wrapper.column)) in known:
            raise ValueError(
                f"The model was trained with {wrapper.column!r} as a feature, so as an offset it would count twice. "
                "Leave offset out, or train the model without that column."
            )
        wrapper._position = len(set(map(spell, names[: wrapper._position])).intersection(known))
    at = wrapper._position
    wrapper.feature_names_in_ = np.array([*known[:at], own, *known[at:]], dtype=object)


@dataclass(eq=False)
class _Training:
    """Stands in for a model while the wrapper around it trains, so that the offset needs no routing."""

    adapter: Any
    use: Use
    offset: Floats
    validation: list[Floats]

    def fit(self, X: Table, y: Floats, **fit_params: Any) -> Self:
        kind, model = self.adapter.kind, self.adapter.model
        if self.use == "none" or kind == "FrozenEstimator":
            model.fit(X, y, **fit_params)
        elif kind == "Pipeline":
            name, last = model.steps[-1]
            model.steps[-1] = name, replace(self, adapter=self.adapter.inner)
            model.fit(X, y, **fit_params).steps[-1] = name, last
        elif kind == "TransformedTargetRegressor":
            given, trained = model.regressor, adapter_of(self.adapter.inner.clone())
            model.regressor = replace(self, adapter=trained)
            model.fit(X, y, **fit_params)
            model.regressor, model.regressor_ = given, trained.model
        else:
            self._fit_final(self.adapter, X, y, fit_params)
        return self

    def _fit_final(self, adapter: Adapter, X: Table, y: Floats, fit_params: Settings) -> None:
        if self.use == "rate":  # weights of mean 1 leave the model's least weight for a leaf its meaning
            self._fit_rates(adapter, X, y, fit_params, 1, 1 / np.exp(self.offset).mean())
        elif adapter.takes_offset:
            if self.validation:
                fit_params = adapter.with_validation_offsets(fit_params, self.validation)
            adapter.model.fit(X, y, **fit_params | {adapter.offset_parameters[0]: self.offset})
        elif adapter.link() == "exp":
            self._fit_rates(adapter, X, y, fit_params, 2 - adapter.variance_power())
        else:
            offsets = iter(self.validation)
            fit_params = change_validation(
                adapter.model, fit_params, lambda rows, labels, _: (rows, np.ravel(labels) - next(offsets))
            )
            adapter.model.fit(X, y - self.offset, **fit_params)

    def _fit_rates(
        self, adapter: Adapter, X: Table, y: Floats, fit_params: Settings, power: float, unit: float = 1.0
    ) -> None:
        """The loss of a label under an exposure is the loss of its rate, times a power of the exposure."""
        model, offsets, given = adapter.model, iter(self.validation), fit_params.get("sample_weight")
        fit_params = change_validation(
            model, fit_params, lambda rows, labels, _: (rows, np.ravel(labels) / np.exp(next(offsets)))
        )
        if self.validation:
            weights = [unit * np.exp(power * offset) for offset in self.validation]
            fit_params = adapter.with_validation_weights(fit_params, weights)
        fit_params["sample_weight"] = weighted(given, unit * np.exp(power * self.offset))
        growth = fit_params["sample_weight"].sum() / weighted(given, np.ones(len(y))).sum()
        settings = adapter.penalty_settings(growth)
        before = {key: adapter.params[key] for key in settings}
        with_settings(model, settings).fit(X, y / np.exp(self.offset), **fit_params)
        with_settings(model, before)

    def predict(self, X: Table) -> Floats:
        """For the training rows. The wrappers demand this method of any model."""
        return Layers.of(self.adapter).predict(X, self.offset, self.use)

    def __sklearn_clone__(self) -> Self:
        return self

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.adapter.model)
