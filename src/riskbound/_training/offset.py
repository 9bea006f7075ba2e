"""Gives a model an offset from a column of X, in training and in every prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metadata_routing import get_routing_for_object

from riskbound._adapters.base import Adapter, Settings, weighted
from riskbound._adapters.fit_params import change_validation
from riskbound._adapters.offset import Layers, Use
from riskbound._adapters.registry import adapter_of
from riskbound._tables.frames import Name, as_table, column_names, names_of, position_of, take_columns
from riskbound._tables.rows import Chunk
from riskbound._training.trainer import with_settings
from riskbound._transforms.encoding import Encoding
from riskbound._types import Floats, LibraryModel, Table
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
        (X, offset), validation = self.locate(X).split(X), []

        def without_offset(rows: Table, labels: Any, _: str) -> tuple[Table, Any]:
            rows, own = self.split(rows)
            validation.append(own)
            return rows, labels

        fit_params = change_validation(self, fit_params, without_offset)
        _FitWithOffset(adapter_of(self.estimator), self.use, offset, validation).fit(X, y, **fit_params)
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

    def locate(self, X: Table) -> Self:
        """Notes where X has the column, which is where later arrays must have it."""
        X = as_table(X)
        self._position, self._by_name = (
            position_of(names_of(X), self.column, "offset"),
            column_names(X) is not None,
        )
        return self

    def adopt_names(self, known: tuple[str, ...], names: Sequence[Name]) -> None:
        """From a model that was fitted on the columns `known`, and the names of a table that may have more.

        The offset keeps its place among the model's columns, so that the table also serves as an array.
        """
        spell, own = adapter_of(self.estimator).spell, "offset"
        if self._by_name:
            if (own := spell(self.column)) in known:
                raise ValueError(
                    f"The model was trained with {self.column!r} as a feature, so as an offset it would count twice. "
                    "Leave offset out, or train the model without that column."
                )
            self._position = len(set(map(spell, names[: self._position])).intersection(known))
        at = self._position
        self.feature_names_in_ = np.array([*known[:at], own, *known[at:]], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return adapter_of(self.estimator).is_fitted()


@dataclass(eq=False)
class _FitWithOffset:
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
        """Trains on the rates y / e with the weights `unit * e ** power`, for the exposure e.

        That is exact for a loss with L(e * y, e * m) = e ** power * L(y, m). A Tweedie deviance of variance power p
        has that form with a power of 2 - p, and a quantile loss with a power of 1.
        """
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
