import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from riskbound._kernels.forest import Forest
from riskbound._kernels.threads import use_threads
from riskbound._kernels.trees import BY_CATEGORY, Trees, breadth_first
from tests import reference_trees

ODD = [0.0, -0.0, np.inf, -np.inf, 5e-324, -5e-324, -0.5, 2 - 1e-12, 253, 254, 255, 256, 2.0**31, 1e30]


def random_shape(random, splits):
    """Which nodes split, level by level. Some trees come out bushy and some as long chains."""
    is_split, waiting, eagerness = [], 1, random.uniform(0.2, 1)
    while waiting:
        split = splits > 0 and (waiting == 1 or random.random() < eagerness)
        is_split.append(split)
        waiting, splits = waiting + (1 if split else -1), splits - split
    return is_split


def random_trees(random, members=3, trees=6, splits=40, width=3, set_words=0, thresholds=2000):
    tree_counts = random.integers(trees // 2, trees + 1, size=members)
    shapes = [
        random_shape(random, random.choice([splits, random.integers(splits + 1)]))
        for _ in range(tree_counts.sum())
    ]
    is_split = np.array([split for shape in shapes for split in shape], bool)
    size = len(is_split)
    by_category = is_split & (random.random(size) < 0.3) & (set_words > 0)
    word_counts = random.integers(set_words + 1, size=5)
    threshold = random.choice(np.r_[random.normal(size=thresholds) * 50, ODD], size)
    value = np.where(by_category, random.integers(5, size=size), threshold)
    return Trees(
        feature=np.where(is_split, random.integers(width, size=size), -1).astype(np.int32),
        value=np.where(is_split, value, random.normal(size=size)),
        rule=(random.integers(2, size=size) + BY_CATEGORY * by_category).astype(np.uint8),
        node_counts=np.array([len(shape) for shape in shapes], np.int64),
        tree_counts=tree_counts,
        set_words=random.integers(2 ** random.choice([30, 32]), size=word_counts.sum(), dtype=np.uint32),
        word_counts=word_counts,
        base=random.normal(size=members),
        divisor=random.uniform(1, 3, size=members),
        link="identity",
        single=bool(random.integers(2)),
        width=width,
    )


def random_rows(random, trees, count):
    on = trees.value[trees.feature >= 0]
    pool = [
        np.r_[on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf), 0],
        np.r_[ODD, [np.nan] * 5],
        np.arange(300),
    ]
    shape = (count, trees.width)
    return np.choose(
        random.choice(3, shape, p=[0.6, 0.15, 0.25]), [random.choice(values, shape) for values in pool]
    )


CASES = {
    "small": ({}, "byte bins"),
    "categories": ({"set_words": 7}, "byte bins"),
    "categories near a byte's end": ({"set_words": 8}, ""),
    "many categories": ({"set_words": 40}, "tree walk"),
    "several lanes": ({"splits": 255, "width": 1}, "byte bins"),
    "shared thresholds": ({"thresholds": 3}, "byte bins"),
    "large": ({"splits": 256, "trees": 8}, "tree walk"),
    "several groups": ({"members": 35, "trees": 2, "splits": 4}, "byte bins"),
    "empty members": ({"members": 6, "trees": 1, "splits": 3}, ""),
    "many trees": ({"members": 1, "trees": 600, "splits": 1}, "byte bins"),
    "no splits": ({"splits": 0}, "tree walk"),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("case", CASES)
def test_every_path_gives_the_bits_of_the_plain_walk(case, seed, monkeypatch):
    random, (options, method) = np.random.default_rng(seed), CASES[case]
    trees = random_trees(random, **options)
    X = random_rows(random, trees, 1500)
    with np.errstate(over="ignore"):
        X = X.astype(np.float32) if seed == 3 else X
    forest = Forest(trees)
    assert method in forest.method
    expected = np.vstack([forest.predict(row[None]) for row in X])
    assert_array_equal(expected[:60], reference_trees.predict_trees(trees, X[:60]))

    monkeypatch.setenv("RISKBOUND_SIMD", "0")
    portable = Forest(trees)
    assert "AVX2" not in portable.method
    for threads in (1, 3):
        with use_threads(threads):
            assert_array_equal(forest.predict(X), expected)
            assert_array_equal(portable.predict(np.asfortranarray(X)), expected)
    pieces = np.split(X[::-1], np.cumsum([0, 7, 15, 16, 23, 24, 255, 256, 257]))
    assert_array_equal(np.vstack([forest.predict(piece) for piece in pieces]), expected[::-1])


def changed(array, value, at=0):
    array = array.copy()
    array[at] = value
    return array


DAMAGE = {
    "feature too large": lambda trees: {"feature": changed(trees.feature, trees.width)},
    "feature negative": lambda trees: {"feature": changed(trees.feature, -2, -1)},
    "leaf made a split": lambda trees: {"feature": changed(trees.feature, 0, -1)},
    "cycle": lambda trees: {"feature": changed(changed(trees.feature, -1), 0, trees.roots[1] - 1)},
    "short values": lambda trees: {"value": trees.value[1:]},
    "missing value": lambda trees: {"value": changed(trees.value, np.nan)},
    "no such set": lambda trees: {"value": np.where(trees.rule >= BY_CATEGORY, 5.0, trees.value)},
    "no such rule": lambda trees: {"rule": changed(trees.rule, 4)},
    "nodes": lambda trees: {"node_counts": trees.node_counts + 2},
    "counts that wrap around": lambda trees: {
        "tree_counts": trees.tree_counts + np.r_[2**63 - 99, 2**63 - 99, 198]
    },
    "negative words": lambda trees: {"word_counts": np.r_[-1, trees.word_counts.sum() + 1, 0, 0, 0]},
    "short base": lambda trees: {"base": trees.base[1:]},
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_trees_never_reach_a_kernel(damage):
    trees = random_trees(np.random.default_rng(0), set_words=2)
    with pytest.raises(ValueError, match="damaged"):
        dataclasses.replace(trees, **DAMAGE[damage](trees))


@pytest.mark.parametrize("right", [[2, 0, -1], [2, 3, -1], [-1, 2, -1]])
def test_children_that_make_no_tree_are_refused(right):
    with pytest.raises(ValueError, match="cycle"):
        breadth_first(np.array([1, 2, -1]), np.array(right), np.array([3]))


@pytest.mark.parametrize(
    "X", [np.zeros((99, 2)), np.zeros((1, 3), int), np.zeros((1, 3), ">f8"), np.zeros(3)]
)
def test_a_matrix_of_the_wrong_kind_is_refused(X):
    with pytest.raises(ValueError, match="3 columns"):
        Forest(random_trees(np.random.default_rng(0))).predict(X)
