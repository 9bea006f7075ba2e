"""LightGBM goes left if float64 x <= t, after reading any tiny x as 0. Each node has its own rule for NaN."""

import re
from collections import defaultdict
from functools import partial
from typing import TypeAlias

import numpy as np

from riskbound._adapters.reading import Nodes, Reading, Unfusable, require_known, scatter
from riskbound._adapters.traces import Leaves, TreeTrace, trees_to_read, unshrunk
from riskbound._kernels.trees import LinkName, starts_of
from riskbound._tables.columns import kinds_of
from riskbound._tables.frames import column_names
from riskbound._tables.labels import Label, as_labels
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Floats, LibraryModel, Table

LINKS: dict[str, LinkName] = {
    **dict.fromkeys(
        ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"], "identity"
    ),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    **dict.fromkeys(["cross_entropy", "binary"], "logistic"),
}
_OPTIONS = ("sqrt", "sigmoid:1")
TINY = float(np.float32(1e-35))
CATEGORICAL, DEFAULT_LEFT = 1, 2  # bits of a decision type; the two above them say what is missing
NOTHING_MISSING, ZERO_MISSING, NAN_MISSING = range(3)
# Under these settings a leaf's value follows from its rows' mean error.
_PLAIN_SETTINGS = {
    "boosting": "gbdt",
    "data_sample_strategy": "bagging",
    "boost_from_average": "1",
    "monotone_constraints": "",
    **dict.fromkeys(["lambda_l1", "max_delta_step", "path_smooth", "linear_tree", "use_quantized_grad"], "0"),
}
_KNOWN_FIELDS = """
    version num_class num_tree_per_iteration label_index max_feature_idx objective average_output feature_names
    monotone_constraints feature_infos tree_sizes Tree num_leaves num_cat split_feature split_gain threshold
    decision_type left_child right_child leaf_value leaf_weight leaf_count internal_value internal_weight
    internal_count cat_boundaries cat_threshold is_linear shrinkage
"""

_Fields: TypeAlias = defaultdict[str, list[str]]
"""For each name in a model's text, the values of all its lines: one for the model, or one for each tree."""


def read_lightgbm(booster: LibraryModel, X: Table) -> Reading:
    fields = _fields_of(booster.model_to_string())  # up to the best iteration
    names, (objective, options) = list(fields), _objective(fields)
    if "1" in fields["is_linear"]:
        raise Unfusable("LightGBM's linear trees have a model in each leaf")
    decision = _numbers(fields, "decision_type", np.int64)
    require_known([objective], LINKS, "objective")
    require_known(options, _OPTIONS, "option of the objective")
    require_known(names, _KNOWN_FIELDS.split(), "field")
    require_known(
        np.flatnonzero(np.bincount(decision)).tolist(), range((NAN_MISSING + 1) << 2), "kind of split"
    )
    zero_missing = bool((decision >> 2 == ZERO_MISSING).any())
    if zero_missing and ((decision & CATEGORICAL).any() or (decision >> 2 == NAN_MISSING).any()):
        raise Unfusable("zero is missing in some of the model's splits and not in others")
    intake = InputRules(
        Encoding(_categories(booster, X)),
        missing=(-TINY, TINY) if zero_missing else None,
        typed=True,
        narrow_integers=True,
    )
    nodes = _nodes(fields, decision)
    divisor = np.size(nodes.counts) if "average_output" in fields else 1
    return Reading(nodes, intake, divisor=divisor, link=_link(objective, options))


def lightgbm_link(booster: LibraryModel) -> LinkName | None:
    """None for a random forest too, which cannot start from an offset."""
    fields = _fields_of(booster.model_to_string(num_iteration=1))
    objective, options = _objective(fields)
    known = objective in LINKS and set(options) <= set(_OPTIONS)
    return _link(objective, options) if known and "average_output" not in fields else None


def _objective(fields: _Fields) -> tuple[str, list[str]]:
    name, *options = (fields["objective"] or ["custom"])[0].split()
    return name, options


def _link(objective: str, options: list[str]) -> LinkName:
    return "signed_square" if "sqrt" in options else LINKS[objective]


def lightgbm_trace(booster: LibraryModel, X: Table, y: Floats, offset: Floats | None = None) -> TreeTrace:
    """`leaf_count` counts rows, whatever their weights and the loss."""
    rounds = trees_to_read(len(y))
    whole = booster.model_to_string(num_iteration=rounds)
    fields = _fields_of(whole)
    reached = booster.predict(X, pred_leaf=True, num_iteration=rounds).reshape(len(y), -1).T
    counts, steps = (
        [np.fromstring(line, sep=" ") for line in fields[name]] for name in ("leaf_count", "leaf_value")
    )
    settings = dict(re.findall(r"\n\[(\w+): (.*)\]", whole.rpartition("\nparameters:")[2]))
    drawn = float(settings["bagging_fraction"]) if settings["bagging_freq"] != "0" else 1.0
    plain = (
        drawn == 1
        and fields["objective"] == ["regression"]
        and fields["leaf_weight"][0] == fields["leaf_count"][0]
        and all(settings[name] == value for name, value in _PLAIN_SETTINGS.items())
    )
    if not plain:
        return TreeTrace(list(map(Leaves, reached, counts)), y, drawn)
    rate, l2 = float(settings["learning_rate"]), float(settings["lambda_l2"])
    # The first tree includes the starting constant, about which the errors add up to 0. An offset replaces it.
    start = np.average(steps[0], weights=counts[0] + l2) if offset is None else 0.0
    steps[0] -= start
    means = [unshrunk(step, count, rate, l2) for step, count in zip(steps, counts, strict=True)]
    return TreeTrace(
        list(map(Leaves, reached, counts, means, steps)), y - (start if offset is None else offset)
    )


def _nodes(fields: _Fields, decision: np.ndarray) -> Nodes:
    """LightGBM lists splits and leaves apart, and writes leaf i as ~i. Here leaves follow a tree's splits."""
    leaf_counts = _numbers(fields, "num_leaves", np.int64)
    split_counts = leaf_counts - 1
    is_split = np.repeat(np.tile([True, False], len(leaf_counts)), np.c_[split_counts, leaf_counts].ravel())
    at_splits = partial(scatter, where=is_split)

    def children(name: str) -> np.ndarray:
        child = _numbers(fields, name, np.int64)
        return at_splits(np.where(child < 0, np.repeat(split_counts, split_counts) + ~child, child), fill=-1)

    by_category = decision & CATEGORICAL > 0
    threshold = _numbers(fields, "threshold", np.float64)
    first_set = np.repeat(starts_of(_numbers(fields, "num_cat", np.int64))[:-1], split_counts)
    missing_left = np.where(decision >> 2 == NOTHING_MISSING, threshold >= 0, decision & DEFAULT_LEFT > 0)
    return Nodes(
        split_counts + leaf_counts,
        left=children("left_child"),
        right=children("right_child"),
        feature=at_splits(_numbers(fields, "split_feature", np.int64)),
        threshold=at_splits(np.where(by_category, first_set + threshold, _around_zero(threshold))),
        missing_left=at_splits(missing_left & ~by_category),
        leaf=scatter(_numbers(fields, "leaf_value", np.float64), ~is_split),
        by_category=at_splits(by_category),
        sets=_sets(fields),
    )


def _around_zero(threshold: Floats) -> Floats:
    """Moves thresholds out of the range that is read as 0, so that all of it goes the way of 0."""
    edge = np.where(threshold >= 0, TINY, np.nextafter(-TINY, -1))
    return np.where(np.abs(threshold) <= TINY, edge, threshold)


def _sets(fields: _Fields) -> list[np.ndarray]:
    sizes = [np.diff(np.array(line.split(), np.int64)) for line in fields["cat_boundaries"]]
    ends = np.cumsum(np.concatenate([np.empty(0, np.int64), *sizes]))
    return np.split(_numbers(fields, "cat_threshold", np.uint32), ends)[:-1]


def _categories(booster: LibraryModel, X: Table) -> tuple[tuple[Label, ...] | None, ...]:
    """The model keeps each categorical column's labels, but not which columns those were."""
    lists = booster.pandas_categorical or []
    kinds = ["number"] * booster.num_feature() if column_names(X) is None else kinds_of(X)
    if kinds.count("category") != len(lists):
        raise Unfusable("the table's categorical columns are not those that LightGBM recorded")
    labels = map(as_labels, lists)
    return tuple(next(labels) if kind == "category" else None for kind in kinds)


def _fields_of(text: str) -> _Fields:
    fields: _Fields = defaultdict(list)
    for line in filter(None, text.partition("\nend of trees")[0].split("\n")[1:]):
        name, _, values = line.partition("=")
        fields[name].append(values)
    return fields


def _numbers(fields: _Fields, name: str, dtype: type) -> np.ndarray:
    return np.fromstring(" ".join(fields[name]).strip(), dtype, sep=" ")
