"""The flat form of the trees of many members, checked so that the kernels can trust it."""

from dataclasses import field
from typing import Any, Literal, TypeAlias

import numpy as np

from riskbound._format.parts import Part, require
from riskbound._kernels import _forest_walk
from riskbound._types import Array, Floats

MISSING_LEFT = 1
BY_CATEGORY = 2
RULES = 4
MOST_ITEMS = 2**32 - 1  # the kernels count nodes and words in 32 bits

Counts: TypeAlias = Array[np.int64]
LinkName: TypeAlias = Literal["identity", "exp", "logistic", "signed_square"]


class Trees(Part):
    """Member i predicts `link((base[i] + its trees' leaves, added in order) / divisor[i])`.

    A tree's nodes are listed level by level, so the children of its k-th split are its nodes 2k + 1 and
    2k + 2. With no child index stored, there is none to get wrong.
    """

    feature: Array[np.int32]
    """The column that each node reads, or -1 for a leaf."""
    value: Floats
    """A leaf's value, the largest number that goes left, or which set holds the categories that go left."""
    rule: Array[np.uint8]
    """The bits MISSING_LEFT and BY_CATEGORY."""
    node_counts: Counts
    """For each tree."""
    tree_counts: Counts
    """For each member."""
    set_words: Array[np.uint32]
    """Sets of categories, end to end: code c is bit c % 32 of a set's word c // 32."""
    word_counts: Counts
    """For each set."""
    base: Floats
    divisor: Floats
    link: LinkName
    """Applied by the caller, after the kernels."""
    single: bool
    """Whether sums are rounded to float32 at each step, as in XGBoost."""
    width: int

    roots: Counts = field(init=False, repr=False)
    first_tree: Counts = field(init=False, repr=False)
    set_starts: Counts = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._check_sizes()
        self._derive(
            roots=_checked_starts(self.node_counts, len(self.feature), "nodes"),
            first_tree=_checked_starts(self.tree_counts, len(self.node_counts), "trees"),
            set_starts=_checked_starts(self.word_counts, len(self.set_words), "category sets"),
        )
        self._check_nodes()
        self._check_shapes()

    def _check_sizes(self) -> None:
        require(
            all(getattr(value, "ndim", 1) == 1 for value in self.arguments().values()),
            "a tree array is not flat",
        )
        require(len(self.feature) == len(self.value) == len(self.rule), "its trees' nodes' lengths differ")
        require(
            0 < len(self.base) == len(self.divisor) == len(self.tree_counts), "its trees' members are amiss"
        )
        require(np.isfinite(self.base).all() and (self.divisor > 0).all(), "a base or divisor is impossible")
        require(0 < self.width < 2**29, "its trees' width is impossible")

    def _check_nodes(self) -> None:
        require(self.feature.min(initial=0) >= -1, "a feature is negative")
        require(self.feature.max(initial=0) < self.width, "a feature is out of range")
        require(self.rule.max(initial=0) < RULES, "a rule is unknown")
        require(not np.isnan(self.value).any(), "a value is missing")
        summands = np.append(self.value[self.feature < 0], self.base)
        require(
            np.abs(summands).max() <= np.finfo(np.float32 if self.single else float).max,
            "a leaf is too large",
        )
        sets = self.value[self.rule >= BY_CATEGORY]
        require(((sets >= 0) & (sets < len(self.word_counts))).all(), "a category set does not exist")

    def _check_shapes(self) -> None:
        splits = np.flatnonzero(self.feature >= 0)
        split_counts = np.diff(np.searchsorted(splits, self.roots))
        require((self.node_counts == 2 * split_counts + 1).all(), "a tree has the wrong number of leaves")
        left_children = np.repeat(np.arange(len(split_counts)), split_counts)
        left_children += np.arange(1, 2 * len(splits), 2)
        require((left_children > splits).all(), "a tree has a cycle")


def starts_of(counts: Any) -> Counts:
    """Where each of some runs starts, and then where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def breadth_first(left: np.ndarray, right: np.ndarray, node_counts: Counts) -> tuple[Counts, Counts]:
    """The order in which `Trees` lists the nodes that the roots reach, and how many each tree has.

    Children are numbered within their tree, and a leaf's are negative.
    """
    _checked_starts(node_counts, len(left), "nodes")
    require(len(left) == len(right) and node_counts.all(), "a tree lacks nodes")
    return _forest_walk.breadth_first(left.astype(np.int32), right.astype(np.int32), node_counts)


def _checked_starts(counts: Counts, total: int, items: str) -> Counts:
    require(total <= MOST_ITEMS, f"its trees have too many {items}")
    require(
        ((counts >= 0) & (counts <= total)).all() and counts.sum() == total,
        f"its trees' {items} do not add up",
    )
    return starts_of(counts)
