"""XGBoost goes left if float32(x) < t, sends a category in the set right, and adds leaves in float32."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from riskbound._adapters.reading import (
    Nodes,
    Reading,
    Unfusable,
    bit_sets,
    float32_below,
    leaves_reached,
    require_known,
    rounding_to,
)
from riskbound._adapters.traces import Leaves, TreeTrace, trees_to_read, unshrunk
from riskbound._kernels.trees import LinkName
from riskbound._kernels.ubjson import decode
from riskbound._tables.columns import dtypes_of
from riskbound._tables.labels import Label
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Floats, LibraryModel, Table

LINKS: dict[str, LinkName] = {
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], "identity"),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"], "exp"),
    **dict.fromkeys(["reg:logistic", "binary:logistic"], "logistic"),
}
_FIELDS = """
    name model gbtree weight_drop cats gbtree_model_param iteration_indptr tree_info trees
    base_score boost_from_average num_class num_feature num_target
    id tree_param base_weights loss_changes sum_hessian parents left_children right_children default_left
    split_conditions split_indices split_type categories categories_nodes categories_segments categories_sizes
"""
_COUNTING = ("reg:squarederror", "reg:absoluteerror", "reg:quantileerror")  # each row has a Hessian of 1
_UNSIGNED_TYPES = (12, 14, 16)  # labels of 16, 32 and 64 bits, which are written as if they had a sign


def read_xgboost(model: LibraryModel, rows: Table) -> Reading:
    """An estimator predicts in place, up to its best iteration. A Booster takes a DMatrix, and uses every tree."""
    in_place = hasattr(model, "get_booster")
    saved = decode(bytes((model.get_booster() if in_place else model).save_raw("ubj")))
    learner = saved["learner"]
    booster, objective = learner["gradient_booster"], learner["objective"]["name"]
    if booster["name"] == "gblinear":
        raise Unfusable("XGBoost's gblinear booster has no trees")
    bases = np.array(json.loads(learner["learner_model_param"]["base_score"]), np.float32, ndmin=1)
    if len(bases) > 1:
        raise Unfusable("the model has several outputs")
    forest = booster.get("gbtree", booster)["model"]
    best = learner["attributes"].get("best_iteration") if in_place else None
    trees = forest["trees"][: forest["iteration_indptr"][-1 if best is None else int(best) + 1]]
    fields = {*booster, *forest, *learner["learner_model_param"], *trees[0]}
    require_known(fields, _FIELDS.split(), "field")
    require_known([booster["name"]], ("gbtree", "dart"), "booster")
    require_known([objective], LINKS, "objective")
    link = LINKS[objective]
    base, nodes = margin_of(bases[0], link), _nodes(trees)
    leaf = nodes.leaf
    # With this older layout, DART in place adds the base to each leaf and takes it off again.
    if in_place and "weight_drop" in booster:
        leaf = leaf + np.float32(base) - np.float32(base)
    weights = np.array(booster.get("weight_drop", forest.get("weight_drop", [1] * len(trees))), np.float32)
    leaf = leaf * np.repeat(weights[: len(trees)], np.asarray(nodes.counts))
    return Reading(
        nodes._replace(leaf=leaf), _input_rules(model, saved, forest, rows), base, link=link, single=True
    )


def _input_rules(
    model: LibraryModel, saved: dict[str, Any], forest: dict[str, Any], rows: Table
) -> InputRules:
    in_place, cuts_labels = hasattr(model, "get_booster"), list(saved["version"]) < [3, 4]
    width = int(saved["learner"]["learner_model_param"]["num_feature"])
    return InputRules(
        Encoding(_categories(forest, width, rows if cuts_labels else None), closed=True),
        largest=None if in_place else float(rounding_to(np.array(np.finfo(np.float32).max))),
        missing=_missing_range(model.missing) if in_place else None,
        absent="missing",
        typed=True,
    )


def xgboost_trace(model: LibraryModel, X: Table, y: Floats, offset: Floats | None) -> TreeTrace | None:
    """A leaf keeps the sum of its rows' Hessians, not a count."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    config = json.loads(booster.save_config())["learner"]
    objective, booster_config = config["objective"]["name"], config["gradient_booster"]
    if booster_config["name"] == "gblinear":
        return None
    tree_config = booster_config.get("gbtree", booster_config)
    per_round, most = int(tree_config["gbtree_model_param"]["num_parallel_tree"]), trees_to_read(len(y))
    # Other losses weigh each row by its prediction, which is the same for all rows only in the first round.
    rounds = min(booster.num_boosted_rounds(), -(-most // per_round) if objective in _COUNTING else 1)
    if rounds == 0:
        return None
    whole = decode(bytes(booster.save_raw("ubj")))  # a slice would lose the labels of the categories
    learner = whole["learner"]
    saved = learner["gradient_booster"]
    forest = saved.get("gbtree", saved)["model"]
    trees, drops_out = forest["trees"][: min(most, rounds * per_round)], "weight_drop" in {*saved, *forest}
    reading = Reading(_nodes(trees), _input_rules(model, whole, forest, X), single=True)
    reached = leaves_reached(
        reading, np.concatenate([np.arange(size) for size in np.ravel(reading.nodes.counts)]), X
    )
    counts = [np.where(tree["left_children"] < 0, tree["sum_hessian"].astype(float), 0) for tree in trees]
    if offset is not None and LINKS.get(objective) == "exp":
        hessians = _first_hessians(config["objective"], y, offset)
        counts = [_as_rows(sums, leaves, hessians) for sums, leaves in zip(counts, reached, strict=True)]
    settings = tree_config["tree_train_param"]
    drawn, rate, l2 = (float(settings[name]) for name in ("subsample", "eta", "lambda"))
    plain = objective == "reg:squarederror" and drawn == per_round == 1 and not drops_out
    if not (plain and _steps_follow(trees[0], rate, l2) and _steps_follow(trees[-1], rate, l2)):
        return TreeTrace(list(map(Leaves, reached, counts)), y, drawn)
    steps = [tree["split_conditions"].astype(float) for tree in trees]
    means = [unshrunk(step, count, rate, l2) for step, count in zip(steps, counts, strict=True)]
    start = np.ravel(json.loads(learner["learner_model_param"]["base_score"]))[0]
    return TreeTrace(
        list(map(Leaves, reached, counts, means, steps)), y - (start if offset is None else offset)
    )


def _first_hessians(objective: dict[str, Any], y: Floats, offset: Floats) -> Floats:
    """Each row's in the first round, up to a common factor. Poisson and gamma are Tweedie's powers 1 and 2."""
    tweedie = objective.get("tweedie_regression_param", {}).get("tweedie_variance_power")
    power = float(tweedie or (2 if objective["name"] == "reg:gamma" else 1))
    return np.exp((1 - power) * offset) * ((power - 1) * y + (2 - power) * np.exp(offset))


def _as_rows(sums: Floats, reached: np.ndarray, hessians: Floats) -> Floats:
    """How many rows like the given ones each leaf's sum stands for.

    That is exact for the training rows. For fresh rows it adds noise, so it raises no false alarm.
    """
    rows, given = (np.bincount(reached, weights, len(sums)) for weights in (None, hessians))
    return sums * np.where(rows > 0, rows / given, 1 / hessians.mean())


def _steps_follow(tree: dict[str, Any], rate: float, l2: float) -> bool:
    """Whether these settings lead from sibling leaves to their parent's weight.

    A model that was loaded from a file reports the default settings, and constraints change the steps.
    """
    left, right, weight = tree["left_children"], tree["right_children"], tree["sum_hessian"] + l2
    parents = np.flatnonzero((left >= 0) & (left[left] < 0) & (left[right] < 0))
    sums = tree["split_conditions"] * weight / rate
    first, second = sums[left[parents]], sums[right[parents]]
    gaps = first + second - (tree["base_weights"] * weight)[parents]
    return bool((np.abs(gaps) <= 1e-3 * (np.abs(first) + np.abs(second))).all())


def _nodes(trees: list[dict[str, Any]]) -> Nodes:
    def column(name: str, dtype: type) -> np.ndarray:
        return np.concatenate([tree[name] for tree in trees], dtype=dtype, casting="unsafe")

    counts = [len(tree["left_children"]) for tree in trees]
    left, right = column("left_children", np.int32), column("right_children", np.int32)
    condition, missing_left = column("split_conditions", np.float32), column("default_left", bool)
    require_known([int((kinds := column("split_type", np.uint8)).max())], (0, 1), "kind of split")
    by_category = kinds.astype(bool)
    return Nodes(
        counts,
        left=np.where(by_category, right, left),
        right=np.where(by_category, left, right),
        feature=column("split_indices", np.int64),
        threshold=np.where(by_category, np.cumsum(by_category) - 1, rounding_to(float32_below(condition))),
        missing_left=missing_left ^ by_category,
        leaf=condition,
        by_category=by_category,
        sets=bit_sets(column("categories", np.int64), column("categories_sizes", np.int64)),
    )


def margin_of(base_score: np.float32, link: str | None) -> float:
    """The base score is stored on the scale of the predictions."""
    if link == "logistic":
        return float(np.float32(-np.log(float(1 / base_score - 1))))
    return float(np.float32(np.log(float(base_score))) if link == "exp" else base_score)


def _missing_range(missing: float | None) -> tuple[float, float] | None:
    if missing is None or np.isnan(missing):
        return None
    marker = np.array(missing, np.float32)
    return float(np.nextafter(rounding_to(float32_below(marker)), np.inf)), float(rounding_to(marker))


def _categories(forest: dict[str, Any], width: int, rows: Table) -> tuple[tuple[Label, ...] | None, ...]:
    """`rows` are given if this release cuts labels short."""
    columns = forest["cats"]["enc"]
    return (
        tuple(_labels(column, at, rows) for at, column in enumerate(columns)) if columns else (None,) * width
    )


def _labels(column: dict[str, Any], position: int, rows: Table) -> tuple[Label, ...] | None:
    if "offsets" not in column:
        values = np.asarray(column["values"])
        unsigned = column["type"] in _UNSIGNED_TYPES
        return tuple((values.astype(f"u{values.itemsize}") if unsigned else values).tolist())
    stored, offsets = np.asarray(column["values"]).astype(np.uint8).tobytes(), column["offsets"]
    pieces = [stored[start:stop] for start, stop in pairwise(offsets)]
    if rows is None or stored.isascii() or not hasattr(dtype := dtypes_of(rows)[position], "ordered"):
        return tuple(piece.decode() for piece in pieces) or None
    # From pandas, XGBoost cuts the labels' bytes at their lengths in characters. The frame has them whole.
    labels = tuple(dtype.categories)
    if list(map(len, labels)) != np.diff(offsets).tolist() or not "".join(labels).encode().startswith(stored):
        raise Unfusable("XGBoost cuts category labels outside ASCII short, and these rows have other ones")
    if len(set(pieces)) < len(pieces):
        raise Unfusable("XGBoost cuts category labels outside ASCII short, and so confuses some of these")
    return labels
