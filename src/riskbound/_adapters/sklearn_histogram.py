"""HistGradientBoosting goes left if float64 x <= t. It has no public view of its trees."""

from collections.abc import Iterator, Sequence

import numpy as np

from riskbound._adapters.reading import Nodes, Reading, Unfusable, require_known
from riskbound._adapters.sklearn_categories import Recoding, recodings
from riskbound._kernels.trees import LinkName, starts_of
from riskbound._transforms.input_rules import InputRules
from riskbound._types import LibraryModel

LINKS: dict[str, LinkName] = {
    "IdentityLink": "identity",
    "LogLink": "exp",
    "LogitLink": "identity",
}  # classifiers give log-odds
_NODE_FIELDS = (
    *("value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "gain"),
    *("depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx"),
)


def read_histogram_boosting(models: Sequence[LibraryModel]) -> Iterator[Reading]:
    for model, recoding in zip(models, recodings(models, "encoder"), strict=True):
        if model.n_trees_per_iteration_ > 1:
            raise Unfusable("the model has several outputs")
        link = type(model._loss.link).__name__
        require_known([link], LINKS, "link")
        rules = InputRules(recoding.encoding, absent="refused")
        yield Reading(_nodes(model, recoding), rules, model._baseline_prediction.item(), link=LINKS[link])


def _nodes(model: LibraryModel, recoding: Recoding) -> Nodes:
    trees = [tree for (tree,) in model._predictors]
    require_known(trees[0].nodes.dtype.names, _NODE_FIELDS, "node field")

    def column(name: str) -> np.ndarray:
        return np.concatenate([tree.nodes[name] for tree in trees])

    # The model moves its categorical columns to the front.
    columns = np.array(list(dict.fromkeys([*recoding.own_codes, *range(model.n_features_in_)])))
    is_leaf, feature = column("is_leaf") > 0, columns[column("feature_idx")]
    by_category, missing_left = (column("is_categorical") > 0) & ~is_leaf, column("missing_go_to_left") > 0
    counts, threshold = [len(tree.nodes) for tree in trees], column("num_threshold")
    own_sets = [tree.raw_left_cat_bitsets for tree in trees]
    own_places = np.repeat(starts_of(list(map(len, own_sets)))[:-1], counts) + column("bitset_idx")
    words = np.concatenate(own_sets)[own_places[by_category]]
    threshold[by_category], sets = recoding.sets(
        feature[by_category], words, missing_left[by_category], hashed=np.zeros(len(words), bool)
    )
    left = np.where(is_leaf, -1, column("left").astype(np.int64))
    return Nodes(
        counts, left, column("right"), feature, threshold, missing_left, column("value"), by_category, sets
    )
