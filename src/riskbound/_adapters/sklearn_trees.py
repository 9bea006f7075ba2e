"""scikit-learn's decision trees, and the ensembles made of them, go left if float32(x) <= float64 t."""

from collections.abc import Iterator, Sequence

import numpy as np

from riskbound._adapters.reading import Nodes, Reading, Unfusable, float32_below, require_known, rounding_to
from riskbound._adapters.sklearn_categories import Recoding, recodings
from riskbound._transforms.encoding import LARGEST_FLOAT32
from riskbound._transforms.input_rules import InputRules, SparseRule
from riskbound._types import LibraryModel

LARGEST_ACCEPTED = float(rounding_to(np.array(LARGEST_FLOAT32, np.float32)))
_NODE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left", "split_kind"),
    *("left_cat_bitset", "impurity", "n_node_samples", "weighted_n_node_samples"),
)
_SPLIT_KINDS = _LEAF, _BY_THRESHOLD, _BY_SET, _BY_HASH = -1, 0, 1, 2


def read_forests(models: Sequence[LibraryModel]) -> Iterator[Reading]:
    """A single tree is a forest of one."""
    for model, recoding in zip(models, recodings(models, "categorical"), strict=True):
        if model.n_outputs_ > 1:
            raise Unfusable("the model has several outputs")
        trees = getattr(model, "estimators_", [model])
        # Whether NaN is accepted depends on the version, the criterion and the constraints, so ask.
        allow_nan = bool(trees[0]._support_missing_values(np.zeros((1, 1))))
        yield Reading(_nodes(trees, recoding), _input_rules(recoding, allow_nan), divisor=len(trees))


def read_gradient_boosting(model: LibraryModel, start: float) -> Reading:
    (recoding,) = recodings([model], "categorical")
    rules = _input_rules(recoding, model.__sklearn_tags__().input_tags.allow_nan)
    return Reading(_nodes(model.estimators_[:, 0], recoding, model.learning_rate), rules, start)


def _nodes(estimators: Sequence[LibraryModel], recoding: Recoding, scale: float = 1.0) -> Nodes:
    trees = [estimator.tree_.__getstate__() for estimator in estimators]
    fields = trees[0]["nodes"].dtype.names
    require_known(fields, _NODE_FIELDS, "node field")

    def column(name: str) -> np.ndarray:
        return np.concatenate([tree["nodes"][name] for tree in trees])

    left, feature, missing_left = column("left_child"), column("feature"), column("missing_go_to_left") > 0
    threshold = column("threshold")
    nearest = threshold.astype(np.float32)
    threshold = rounding_to(np.where(nearest > threshold, float32_below(nearest), nearest))
    kind = column("split_kind") if "split_kind" in fields else np.zeros(len(left), np.int8)
    require_known(range(kind.min(), int(kind.max()) + 1), _SPLIT_KINDS, "kind of split")
    by_category, sets = (kind > _BY_THRESHOLD) & (left >= 0), list[np.ndarray]()
    if by_category.any():
        words, hashed = column("left_cat_bitset")[by_category], kind[by_category] == _BY_HASH
        threshold[by_category], sets = recoding.sets(
            feature[by_category], words, missing_left[by_category], hashed
        )
    counts = [tree["node_count"] for tree in trees]
    leaf = scale * np.concatenate([tree["values"] for tree in trees]).ravel()
    return Nodes(
        counts, left, column("right_child"), feature, threshold, missing_left, leaf, by_category, sets
    )


def _input_rules(recoding: Recoding, allow_nan: bool) -> InputRules:
    absent: SparseRule = "refused" if recoding.own_codes else "zero"
    return InputRules(recoding.encoding, allow_nan, LARGEST_ACCEPTED, absent=absent)
