"""What the estimators share: scikit-learn's protocol, and taking in the user's data and model."""

import copy
import inspect
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from riskbound._tables.frames import as_table, count_rows
from riskbound._tables.schema import Schema
from riskbound._tables.vectors import require_aligned
from riskbound._training.dataset import Dataset
from riskbound._training.leakage import TrainingRecord
from riskbound._training.prefit import require_regressor
from riskbound._training.trainer import Trainer
from riskbound._types import Model, Table
from riskbound._validation import as_finite, as_groups, refuse_unused

_SMALLEST_SCALE = 1e-100


@dataclass(frozen=True, eq=False)
class Origin:
    """What `fit` trained on, for a later `calibrate`."""

    estimator: Model
    """The parameter at that time, to notice if it is replaced."""
    record: TrainingRecord


class Wrapper(RegressorMixin, MetaEstimatorMixin, BaseEstimator):
    """Fitted state is assigned last and all at once, so an error leaves a fitted object as it was."""

    estimator: Model
    n_jobs: int | None
    random_state: Any
    shuffle: bool
    verbose: bool
    _schema: Schema
    _origin: Origin | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_schema")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            wrapped = get_tags(self.estimator)
            tags.input_tags = copy.copy(wrapped.input_tags)
            tags.target_tags.positive_only = wrapped.target_tags.positive_only
            tags.regressor_tags.poor_score = bool(
                wrapped.regressor_tags and wrapped.regressor_tags.poor_score
            )
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(
            estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )

    @property
    def n_features_in_(self) -> int:
        if self._schema.width is None:
            raise AttributeError("The rows have no columns.")
        return self._schema.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self._schema.names is None or not all(isinstance(name, str) for name in self._schema.names):
            raise AttributeError("The columns have no names.")
        return np.array(self._schema.names, dtype=object)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet. Call fit, or calibrate for a fitted model.")

    def _match(self, X: Table) -> Table:
        self._require_fitted()
        return self._schema.match(X, type(self).__name__)

    def _refuse_unused(self, **needs: tuple[object, str]) -> None:
        """For each option: whether it is in use, and what it would take to use it."""
        for name, (used, need) in needs.items():
            if not used:
                refuse_unused(
                    name, getattr(self, name), need, inspect.signature(type(self)).parameters[name].default
                )

    def _rng(self) -> np.random.Generator:
        return as_generator(self.random_state)

    def _trainer(
        self, X: Table, y: ArrayLike, groups: ArrayLike | None, fit_params: dict[str, Any]
    ) -> Trainer:
        require_regressor(self.estimator)
        if not hasattr(self.estimator, "get_params"):
            raise ValueError(
                f"fit trains clones, and {type(self.estimator).__name__} has no get_params to clone it by. "
                "Fit it yourself, then call calibrate."
            )
        if isinstance(self.estimator, BaseEstimator) and get_tags(self.estimator).input_tags.pairwise:
            raise ValueError(
                "A precomputed kernel cannot be split by row. Fit the model first, then calibrate."
            )
        require_aligned(
            X=X, y=y, **{name: value for name, value in fit_params.items() if name.endswith("sample_weight")}
        )
        data = read_dataset(as_table(X), y, groups)
        if np.asarray(y).ndim == 2:
            message = "A column-vector y was passed when a 1d array was expected. It is used as y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        if get_config()["enable_metadata_routing"]:
            if groups is not None and get_routing_for_object(self.estimator).consumes("fit", ["groups"]):
                fit_params = {**fit_params, "groups": groups}
            fit_params = dict(process_routing(self, "fit", **fit_params).estimator.fit) if fit_params else {}
        return Trainer(self.estimator, data, fit_params, self._rng(), self.verbose)

    def _trained_here(self) -> Origin | None:
        return self._origin if self._origin is not None and self._origin.estimator is self.estimator else None


def as_generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)


def read_dataset(X: Table, y: ArrayLike | None, groups: ArrayLike | None) -> Dataset:
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None. Give the rows' labels.")
    require_aligned(X=X, y=y, groups=groups)
    labels = as_finite(y, "y", count_rows(X))
    largest = max(labels.max(initial=0), -labels.min(initial=0))
    if largest and not _SMALLEST_SCALE <= largest <= 1 / _SMALLEST_SCALE:
        raise ValueError(
            f"The largest label has a size of {largest:.3g}, so squared errors would leave the range of floats. "
            "Rescale y so that it lies between 1e-100 and 1e100."
        )
    if len(labels) == 0:
        raise ValueError("X has no rows (0 samples). Give labelled rows to train or calibrate on.")
    if groups is None:
        return Dataset(X, labels)
    ids, codes = as_groups(groups, len(labels))
    return Dataset(X, labels, codes, ids)


def refuse_fit_params(fit_params: dict[str, Any]) -> None:
    for name, value in fit_params.items():
        refuse_unused(name, value, "a model that is trained, which a FrozenEstimator is not")
