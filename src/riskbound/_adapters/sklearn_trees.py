"""scikit-learn's decision trees, and the ensembles made of them, go left if float32(x) <= float64 t."""

from collections.abc import Sequence

import numpy as np

from riskbound._adapters.reading import (
    Nodes,
    Reading,
    Unfusable,
    float32_below,
    is_exactly,
    rounding_to,
)
from riskbound._transforms.encoding import LARGEST_FLOAT32, Encoding
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Model

LARGEST_ACCEPTED = float(rounding_to(np.array(LARGEST_FLOAT32, np.float32)))


def read_forest(model: Model) -> Reading:
    """A single tree is a forest of one."""
    trees = getattr(model, "estimators_", [model])
    if model.n_outputs_ > 1:
        raise Unfusable("the model has several outputs")
    return Reading(_nodes(trees), _input_rules(model, trees[0]), divisor=len(trees))


def read_gradient_boosting(model: Model) -> Reading:
    if isinstance(model.init_, str):
        base = 0.0
    elif is_exactly(model.init_, "sklearn.dummy", "DummyRegressor"):
        base = model.init_.constant_.item()
    else:
        raise Unfusable(f"the boosting starts from a {type(model.init_).__name__}")
    return Reading(_nodes(model.estimators_[:, 0], model.learning_rate), _input_rules(model, model), base)


def _nodes(estimators: Sequence[Model], scale: float = 1.0) -> Nodes:
    trees = [estimator.tree_ for estimator in estimators]

    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    threshold = column("threshold")
    nearest = threshold.astype(np.float32)
    return Nodes(
        [tree.node_count for tree in trees],
        left=column("children_left"),
        right=column("children_right"),
        feature=column("feature"),
        threshold=rounding_to(np.where(nearest > threshold, float32_below(nearest), nearest)),
        missing_left=column("missing_go_to_left"),
        leaf=scale * column("value").ravel(),
    )


def _input_rules(model: Model, judge: Model) -> InputRules:
    """Whether NaN is accepted depends on the version, the criterion and the constraints, so ask."""
    try:
        judge.predict(np.full((1, model.n_features_in_), np.nan))
    except ValueError:
        allow_nan = False
    else:
        allow_nan = True
    return InputRules(Encoding((None,) * model.n_features_in_), allow_nan, LARGEST_ACCEPTED)
