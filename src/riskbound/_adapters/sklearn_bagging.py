"""Forests and bagging models as the ensembles that they are: how to train one of their members at a time."""

import copy
import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, ExtraTreesRegressor, RandomForestRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils import check_random_state

from riskbound._adapters.base import Settings, draw_seed
from riskbound._adapters.registry import adapter_of
from riskbound._types import Indices, LibraryModel

_FORESTS = (RandomForestRegressor, ExtraTreesRegressor)
# Bagging hands other models every row, and a weight of zero does not hide a row from them all.
_BLIND_TO_ZERO_WEIGHT = (type(None), DecisionTreeRegressor, ExtraTreeRegressor)


@dataclass(frozen=True, eq=False)
class Bagging:
    """A model whose prediction is the mean of members that are trained apart. With one member, it is that member."""

    model: LibraryModel
    prefix: str
    """Of its parameters, where it lies inside another estimator."""
    fit_prefix: str
    """Of the parameters of its `fit`."""
    share: float
    """Of the rows, that it draws for each member."""
    transforms_labels: bool = False
    """Whether an inverse transform follows the mean, so that the prediction is not the mean of one-member models."""

    @classmethod
    def of(cls, model: LibraryModel, rows: int, fit_params: Settings) -> "Bagging | None":
        """None for other models, and for settings that only the whole model can apply or refuse."""
        if "predict" in getattr(model, "__dict__", ()):
            return None
        if type(model) is Pipeline:
            name, last = model.steps[-1]
            inner = cls.of(last, rows, fit_params)
            return inner and replace(inner._inside(name), fit_prefix=f"{name}__{inner.fit_prefix}")
        if type(model) is TransformedTargetRegressor:
            inner = cls.of(model.regressor, rows, fit_params)
            return inner and replace(inner._inside("regressor"), transforms_labels=True)
        # An offset shifts or scales each member as it would their mean.
        if adapter_of(model).kind == "OffsetRegressor":
            inner = cls.of(model.estimator, rows, fit_params)
            return inner and inner._inside("estimator")
        if type(model) not in _FORESTS and (type(model) is not BaggingRegressor or fit_params):
            return None
        drawn = 1.0 if model.max_samples is None else model.max_samples
        share = drawn / rows if isinstance(drawn, numbers.Integral) else drawn
        counted = isinstance(model.n_estimators, numbers.Integral) and int(model.n_estimators) > 0
        if not (counted and isinstance(share, numbers.Real) and 0 < float(share) <= 1):
            return None
        return cls(model, "", "", float(share))

    @property
    def size(self) -> int:
        return int(self.model.n_estimators)

    @property
    def resamples(self) -> bool:
        """Whether it draws with replacement, so that a bootstrap sample from elsewhere can stand for its own."""
        return bool(self.model.bootstrap)

    @property
    def hides_rows(self) -> bool:
        """Whether each member misses some rows, and neither it nor a step before it learns from them."""
        blind = self._is_forest or type(self.model.estimator) in _BLIND_TO_ZERO_WEIGHT
        return blind and (self.resamples or self.share < 1) and not self.prefix

    @property
    def weight_parameter(self) -> str | None:
        """The parameter of `fit` that takes a bag's counts, as a forest gives them to its own trees."""
        routed = self.fit_prefix and get_config()["enable_metadata_routing"]
        return f"{self.fit_prefix}sample_weight" if self._is_forest and not routed else None

    @property
    def _is_forest(self) -> bool:
        return type(self.model) in _FORESTS

    def member(self, estimator: LibraryModel, own_bag: bool) -> LibraryModel:
        """An unfitted copy of the estimator with one member. Without its own bag, it is to be given one."""
        settings: Settings = {}
        if not own_bag and self.resamples:
            settings |= {"bootstrap": False, "max_samples": None if self._is_forest else 1.0}
        elif not own_bag and self.model.max_samples is not None:
            settings["max_samples"] = self.share  # a bag of groups may hold fewer rows than a count asks for
        return self.resized(estimator, 1).set_params(**self._prefixed(settings))

    def resized(self, estimator: LibraryModel, size: int) -> LibraryModel:
        """An unfitted copy of the estimator with so many members, which may be too few for a score out of bag."""
        settings = self._prefixed({"n_estimators": size, "oob_score": False})
        return adapter_of(estimator).clone().set_params(**settings)

    def seeds(self, count: int, rng: np.random.Generator, size: int = 1) -> Iterator[Settings]:
        """For `count` models of `size` members each, the generator as the whole model would have left it by then."""
        seed = self.model.random_state
        state = check_random_state(draw_seed(rng) if seed is None else copy.deepcopy(seed))
        for _ in range(count):
            yield self._prefixed({"random_state": copy.deepcopy(state)})
            state.randint(np.iinfo(np.int32).max, size=size)

    def _inside(self, parameter: str) -> "Bagging":
        return replace(self, prefix=f"{parameter}__{self.prefix}")

    def _prefixed(self, settings: Settings) -> Settings:
        return {self.prefix + key: value for key, value in settings.items()}


def own_bag(member: LibraryModel) -> Indices:
    """The rows that a fitted model of one member drew."""
    return member.estimators_samples_[0]
