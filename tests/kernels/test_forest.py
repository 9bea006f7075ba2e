import ctypes
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from riskbound._kernels import forest as kernels
from riskbound._kernels.forest import Forest, all_within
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
        np.r_[np.arange(300), np.arange(65_500, 65_570), np.arange(127_960, 128_010)],
    ]
    shape = (count, trees.width)
    return np.choose(
        random.choice(3, shape, p=[0.6, 0.15, 0.25]), [random.choice(values, shape) for values in pool]
    )


def rounded(trees):
    """With the thresholds of a library that reads float32: each the largest number that rounds as it does."""
    with np.errstate(over="ignore"):
        low = trees.value.astype(np.float32).clip(-1e38, 1e38)
    middle = (low.astype(float) + np.nextafter(low, np.float32(np.inf))) / 2
    largest = np.where(middle.astype(np.float32) == low, middle, np.nextafter(middle, -np.inf))
    by_number = (trees.feature >= 0) & (trees.rule < BY_CATEGORY)
    return dataclasses.replace(trees, value=np.where(by_number, largest, trees.value))


def complete(random, trees, depths, symmetric):
    """Complete trees with tests drawn from those of other trees. Symmetric ones have one for each level."""
    splits, leaves = np.flatnonzero(trees.feature >= 0), np.flatnonzero(trees.feature < 0)
    nodes = []
    for depth in depths:
        nodes += [
            np.resize(random.choice(splits, 1 if symmetric else 2**level), 2**level) for level in range(depth)
        ]
        nodes.append(random.choice(leaves, 2**depth))
    nodes = np.concatenate(nodes)
    return dataclasses.replace(
        trees,
        feature=trees.feature[nodes],
        value=np.where(trees.feature[nodes] < 0, random.normal(size=len(nodes)), trees.value[nodes]),
        rule=trees.rule[nodes],
        node_counts=2 ** (np.array(depths) + 1) - 1,
        tree_counts=np.array([1, 0, len(depths) - 1]),
    )


def crowded(random):
    """Many thresholds that round to one float32."""
    trees = random_trees(random)
    near = 2.0**40 + random.integers(300, size=len(trees.value))
    return dataclasses.replace(trees, value=np.where(trees.feature >= 0, near, trees.value))


def timestamps(random):
    """Hundreds of thresholds on one column, about five to each float32."""
    trees = random_trees(random, splits=100, width=1)
    near = 1.7e9 + 25 * random.integers(700, size=len(trees.value))
    return dataclasses.replace(trees, value=np.where(trees.feature >= 0, near, trees.value))


def large_codes(random):
    """A few categories with codes up to 128,000."""
    trees = random_trees(random, set_words=1)
    words = np.zeros((5, 4000), np.uint32)
    words[:, [0, 2047, 2048, 3999]] = random.integers(2**32, size=(5, 4))
    return dataclasses.replace(trees, set_words=words.ravel(), word_counts=np.full(5, 4000))


def drawn(**options):
    return lambda random: random_trees(random, **options)


CASES = {
    "small": drawn(),
    "categories": drawn(set_words=9),
    "large codes": large_codes,
    "too many categories to slice": drawn(set_words=900),
    "shared thresholds": drawn(thresholds=3),
    "crowded thresholds": crowded,
    "timestamps": timestamps,
    "large": drawn(splits=700, trees=4, set_words=2),
    "many thresholds": drawn(splits=5000, trees=2, width=1, thresholds=20_000),
    "many members": drawn(members=35, trees=2, splits=4),
    "empty members": drawn(members=6, trees=1, splits=3),
    "many trees": drawn(members=2, trees=400, splits=1),
    "wide": drawn(width=400),
    "more columns than steps": lambda random: complete(
        random, random_trees(random, width=900, splits=200), [7, 0, 8, 5], False
    ),
    "no splits": drawn(splits=0),
    "no trees": drawn(trees=0),
    "complete": lambda random: complete(random, random_trees(random), range(9), False),
    "symmetric": lambda random: complete(random, random_trees(random, set_words=2), range(12), True),
    "too large for near children": lambda random: complete(random, random_trees(random), [2, 17], True),
}
# The cost of slicing, and the size above which only crowns are sliced.
PLANS = {"walked": (1e9, 0), "sliced": (1e-9, 10**6), "crowns": (1e-9, 0)}


def forced(trees, plan, setting, monkeypatch):
    mask_ns, crowns_above = PLANS[plan]
    sets = [each._replace(mask_ns=mask_ns, crowns_above=crowns_above) for each in kernels._INSTRUCTION_SETS]
    with monkeypatch.context() as patch:
        patch.setattr(kernels, "_INSTRUCTION_SETS", sets)
        patch.setenv("RISKBOUND_SIMD", setting)
        return Forest(trees)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("case", CASES)
def test_every_path_gives_the_bits_of_the_plain_walk(case, seed, monkeypatch):
    random = np.random.default_rng(seed)
    trees = dataclasses.replace(CASES[case](random), single=bool(seed % 2))
    trees = rounded(trees) if seed >= 2 else trees
    X = random_rows(random, trees, 1300)
    X[:512] = np.where(np.isnan(X[:512]), 1, X[:512])
    with np.errstate(over="ignore"):
        X = X.astype(np.float32) if random.random() < 0.25 else X
    forest = Forest(trees)
    expected = np.vstack([forest.predict(row[None]) for row in X])
    assert_array_equal(expected[-40:], reference_trees.predict_trees(trees, X[-40:]))

    for plan in PLANS:
        for setting in ["0"] if plan == "walked" else ["0", "avx2", "avx512"]:
            kernel = forced(trees, plan, setting, monkeypatch)
            assert_array_equal(kernel.predict(np.asfortranarray(X)), expected, f"{plan}, {setting}")
            assert_array_equal(kernel.predict(X[::-9]), expected[::-9], f"{plan}, {setting}")
    with use_threads(3):
        assert_array_equal(forest.predict(X), expected)
        assert_array_equal(kernel.predict(X), expected)
    pieces = np.split(X, np.cumsum([0, 7, 8, 31, 32, 129, 513]))
    assert_array_equal(np.vstack([forest.predict(piece) for piece in pieces]), expected)


def test_the_setting_limits_the_instruction_set(monkeypatch):
    trees = random_trees(np.random.default_rng(0))
    assert forced(trees, "sliced", "0", monkeypatch).method == "bit-sliced, portable"
    assert "512" not in forced(trees, "sliced", "avx2", monkeypatch).method
    with pytest.raises(ValueError, match="RISKBOUND_SIMD is 'sse'"):
        forced(trees, "sliced", "sse", monkeypatch)


class Matrix(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("sizes", ctypes.c_ssize_t * 4), ("single", ctypes.c_int))


class Routine(ctypes.Structure):
    _fields_ = (
        ("run", ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(Matrix), ctypes.c_void_p)),
        ("state", ctypes.c_void_p),
        ("inputs", ctypes.c_ssize_t),
        ("outputs", ctypes.c_ssize_t),
    )


def run_routine(forest, X):
    """As another kernel would, without the GIL."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(Routine), ctypes.py_object, ctypes.c_char_p)
    routine = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(
        forest.routine, b"riskbound.Routine"
    ).contents
    out = np.empty((len(X), routine.outputs))
    assert not routine.run(routine.state, Matrix(X.ctypes.data, X.shape + X.strides, 0), out.ctypes.data)
    return out


@pytest.mark.parametrize("splits", [40, 3000])
def test_threads_may_share_the_routine_from_its_first_call(splits):
    random = np.random.default_rng(0)
    trees = random_trees(random, splits=splits, set_words=2)
    X, sizes = random_rows(random, trees, 5000), [5000, 512, 1, 513, 40, 5000]
    forest, expected = Forest(trees), Forest(trees).predict(X)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda size: run_routine(forest, X[:size]), sizes))
    for size, result in zip(sizes, results, strict=True):
        assert_array_equal(result, expected[:size])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_layout_that_fails_is_tried_again(monkeypatch):
    random, failures = np.random.default_rng(0), []
    trees = random_trees(random)
    X = random_rows(random, trees, 50)

    def fail(*_):
        failures.append(1)
        raise MemoryError

    monkeypatch.setattr(kernels, "_slice_trees", fail)
    forest = Forest(trees)
    with pytest.raises(MemoryError):
        forest.predict(X)
    assert_array_equal(run_routine(forest, X), reference_trees.predict_trees(trees, X))
    assert len(failures) == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [2.0, -2.5, np.inf, np.nan])
def test_magnitudes_are_checked_in_any_layout(dtype, value):
    random = np.random.default_rng(0)
    for order in "CF" * 20:
        X = np.ones(random.integers(1, 40, size=2), dtype, order)
        X[tuple(random.integers(X.shape))] = value
        for view in (X, X[::2], X[::-1, 1:], X[:1], X[:, :1], X[:0]):
            assert all_within(view, 2, False) == (np.abs(view) <= 2).all()
            assert all_within(view, 2, True) != (np.abs(view) > 2).any()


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
