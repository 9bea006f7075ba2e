"""HistGradientBoosting goes left if float64 x <= t, and takes a category that it has not seen as missing.

It has no public view of its trees. Should the attributes read here change, the model runs as it is.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from riskbound._adapters.reading import Nodes, Reading, Unfusable, bit_sets
from riskbound._tables.labels import Label, as_labels
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Model

LINKS = {"IdentityLink": "identity", "LogLink": "exp", "LogitLink": "identity"}  # classifiers give log-odds

Labels = dict[int, tuple[Label, ...]]
"""For each categorical column."""


def read_histogram_boosting(models: Sequence[Model]) -> Iterator[Reading]:
    """Each resample may lack some rare labels, so all members are recoded to the labels of all."""
    own_labels = [_labels(model) for model in models]
    shared = {
        column: tuple(dict.fromkeys(label for labels in own_labels for label in labels.get(column, ())))
        for column in set().union(*own_labels)
    }
    for model, labels in zip(models, own_labels, strict=True):
        if model.n_trees_per_iteration_ > 1:
            raise Unfusable("the model has several outputs")
        categories = tuple(
            shared[column] if column in labels else None for column in range(model.n_features_in_)
        )
        yield Reading(
            _nodes(model, labels, shared),
            InputRules(Encoding(categories), absent="refused"),
            base=model._baseline_prediction.item(),
            link=LINKS[type(model._loss.link).__name__],
        )


def _labels(model: Model) -> Labels:
    if model.is_categorical_ is None:
        return {}
    lists = model._preprocessor.named_transformers_["encoder"].categories_
    if any(label is None for labels in lists for label in labels):
        raise Unfusable("the model takes None as a category, and not as missing")
    return {
        int(column): as_labels(label for label in labels if label == label)
        for column, labels in zip(np.flatnonzero(model.is_categorical_), lists, strict=True)
    }


def _nodes(model: Model, labels: Labels, shared: Labels) -> Nodes:
    trees = [tree for (tree,) in model._predictors]

    def column(name: str) -> np.ndarray:
        return np.concatenate([tree.nodes[name] for tree in trees])

    # The model moves its categorical columns to the front.
    columns = np.array([*labels, *(column for column in range(model.n_features_in_) if column not in labels)])
    is_leaf, feature = column("is_leaf") > 0, columns[column("feature_idx")]
    by_category, missing_left = (column("is_categorical") > 0) & ~is_leaf, column("missing_go_to_left") > 0
    threshold, sets = column("num_threshold"), list[np.ndarray]()
    for position, own in labels.items():
        splits = np.flatnonzero(by_category & (feature == position))
        words = _own_sets(trees, column("bitset_idx"), splits)
        threshold[splits] = len(sets) + np.arange(len(splits))
        sets += _recode(words, missing_left[splits], own, shared[position])
    left = np.where(is_leaf, -1, column("left").astype(np.int64))
    counts = [len(tree.nodes) for tree in trees]
    return Nodes(
        counts, left, column("right"), feature, threshold, missing_left, column("value"), by_category, sets
    )


def _own_sets(trees: list[Model], places: np.ndarray, splits: np.ndarray) -> np.ndarray:
    set_counts = np.array([len(tree.raw_left_cat_bitsets) for tree in trees])
    first_set = np.repeat(np.cumsum(set_counts) - set_counts, [len(tree.nodes) for tree in trees])
    return np.concatenate([tree.raw_left_cat_bitsets for tree in trees])[first_set[splits] + places[splits]]


def _recode(
    words: np.ndarray, missing_left: np.ndarray, own: tuple[Label, ...], shared: tuple[Label, ...]
) -> list[np.ndarray]:
    own_code = {label: code for code, label in enumerate(own)}
    codes = np.array([own_code.get(label, -1) for label in shared], np.int64)
    goes_left = np.where(codes < 0, missing_left[:, None], words[:, codes // 32] >> codes % 32 & 1)
    return bit_sets(np.nonzero(goes_left)[1], goes_left.sum(axis=1))
