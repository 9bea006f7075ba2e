"""CatBoost goes right if float32(x) > t. It lists its distinct tests once, and each split names one of them."""

from typing import NamedTuple

import numpy as np

from riskbound._adapters.catboost_file import Numeric, SavedModel
from riskbound._adapters.reading import Nodes, Reading, Unfusable, require_known, rounding_to, scatter
from riskbound._kernels.trees import LinkName, starts_of
from riskbound._tables.columns import kinds_of
from riskbound._tables.frames import column_names
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Flags, Floats, Indices, LibraryModel, Table

LINKS: dict[str, LinkName] = {"RawFormulaVal": "identity", "Exponent": "exp"}
_MOST_NODES = 1 << 24


class Tests(NamedTuple):
    column: Indices
    threshold: Floats
    missing_left: Flags


def read_catboost(model: LibraryModel, saved: SavedModel, rows: Table) -> Reading:
    """With categorical features, the trees read the matrix of `catboost_categories.lower_columns`."""
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise Unfusable("CatBoost computes its text and embedding features with models of their own")
    if column_names(rows) is not None and "time" in kinds_of(rows):
        raise Unfusable("CatBoost reads a date as a count of whatever unit it is stored in")
    if saved.outputs != 1:
        raise Unfusable("the model has several outputs")
    require_known([output := output_of(model)], LINKS, "kind of prediction")
    (scale, bias), (tests, width) = model.get_scale_and_bias(), _tests(saved)
    nodes = _nodes(saved, tests, scale * saved.leaves)
    return Reading(nodes, InputRules(Encoding.of_numbers(width)), bias, link=LINKS[output])


def output_of(model: LibraryModel) -> str:
    """What `predict` gives by default. Only the regressor's undoes the link of its loss."""
    return getattr(model, "_get_default_prediction_type", lambda: "RawFormulaVal")()


def _tests(saved: SavedModel) -> tuple[Tests, int]:
    """In CatBoost's order, with the width of their matrix. A derived column counts the borders that lie below."""
    first = len(saved.numeric) + len(saved.label_columns)
    sizes = [1] * len(saved.one_hot) + [len(statistic.borders) for statistic in saved.statistics]
    derived = [Numeric(at, np.arange(size, dtype=np.float32), True) for at, size in enumerate(sizes, first)]
    columns, borders, nan_goes_left = zip(*saved.numeric, *derived, strict=True)
    counts = list(map(len, borders))
    tests = Tests(
        np.repeat(columns, counts), rounding_to(np.concatenate(borders)), np.repeat(nan_goes_left, counts)
    )
    return tests, first + len(derived)


def _nodes(saved: SavedModel, tests: Tests, leaves: Floats) -> Nodes:
    counts, left, right, split, leaf = (
        _stepped(saved.sizes, saved.steps, saved.leaf_of) if len(saved.steps) else _symmetric(saved.sizes)
    )
    is_split = left >= 0
    chosen = saved.splits[split[is_split]]
    column, threshold, missing_left = (scatter(values[chosen], is_split) for values in tests)
    return Nodes(
        counts, left, right, column, threshold, missing_left, scatter(leaves[leaf[~is_split]], ~is_split)
    )


def _symmetric(depths: Indices) -> tuple[Indices, ...]:
    """Full trees with one test for each level: their sizes, and each node's children, split and leaf.

    A tree's last split gives the highest bit of a leaf's number. With that split at the root, leaves keep their order.
    """
    counts = 2 ** (depths + 1) - 1
    if counts.sum() > _MOST_NODES:
        raise Unfusable("CatBoost's symmetric trees are too deep to be written out node by node")
    tree, place = _places(counts)
    level = np.frexp(place + 1)[1] - 1
    is_leaf = level == depths[tree]
    left = np.where(is_leaf, -1, 2 * place + 1)
    return counts, left, left + ~is_leaf, starts_of(depths)[tree + 1] - 1 - level, np.cumsum(is_leaf) - 1


def _stepped(sizes: Indices, steps: np.ndarray, leaf_of: np.ndarray) -> tuple[Indices, ...]:
    """The same for trees of any shape, where a node has the distances to its children.

    A distance of 0 leads to a leaf that the node itself holds. So each node becomes two: its test, and that leaf.
    A node that holds no leaf has −1 for it, and no path leads there.
    """
    place = _places(sizes)[1][:, np.newaxis]
    children = np.full((len(steps), 2, 2), -1)
    children[:, 0] = np.where(steps > 0, 2 * (place + steps), 2 * place + 1)
    children[~steps.any(axis=1)] = -1
    left, right = children.reshape(-1, 2).T
    return 2 * sizes, left, right, np.arange(len(steps)).repeat(2), leaf_of.repeat(2)


def _places(counts: Indices) -> tuple[Indices, Indices]:
    """Each node's tree, and its place in that tree."""
    tree = np.arange(len(counts)).repeat(counts)
    return tree, np.arange(len(tree)) - starts_of(counts)[tree]
