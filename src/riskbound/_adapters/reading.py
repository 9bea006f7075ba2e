"""What every tree reader produces, and how several members' trees are joined."""

from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskbound._kernels.trees import BY_CATEGORY, MISSING_LEFT, LinkName, Trees, breadth_first, starts_of
from riskbound._models.forest import ForestMembers
from riskbound._tables.rows import Chunk
from riskbound._transforms.input_rules import InputRules
from riskbound._types import Flags, Floats, Indices, Table


class Unfusable(Exception):
    """The models must run their own `predict`, for a documented reason that the message gives."""


class Unexpected(Exception):
    """The models should have been fused, but are not what the reader takes them for."""


class Unlike(Unfusable):
    """The models differ too much to share one form, though each may have its own."""


class Nodes(NamedTuple):
    """One member's trees end to end, each with its root first and its children numbered from that root."""

    counts: ArrayLike
    left: np.ndarray
    """Negative for a leaf."""
    right: np.ndarray
    feature: np.ndarray
    threshold: Floats
    """The largest float64 that goes left or, where `by_category`, the place of the node's set."""
    missing_left: np.ndarray
    leaf: np.ndarray
    by_category: np.ndarray | bool = False
    sets: Sequence[np.ndarray] = ()
    """The uint32 words of each bit set of categories that go left."""


class Reading(NamedTuple):
    nodes: Nodes
    intake: InputRules
    base: float = 0.0
    divisor: float = 1.0
    link: LinkName = "identity"
    single: bool = False


def require_known(found: Iterable[Any], known: Container[Any], what: str) -> None:
    """Whatever a reader has never met may change the predictions."""
    for item in found:
        if item not in known:
            raise Unexpected(f"the {what} {item!r} is unknown to its reader")


def join(readings: Iterable[Reading], origin: str) -> ForestMembers:
    """Each reading is packed as it arrives, since a forest's raw nodes are several times larger."""
    packed, sets, settings = [], 0, []
    for reading in readings:
        settings.append(_shared_settings(reading))
        if settings[-1] != settings[0]:
            raise Unlike
        packed.append(_pack(reading, sets))
        sets += len(reading.nodes.sets)
    arrays = {name: np.concatenate([member.pop(name) for member in packed]) for name in list(packed[0])}
    trees = Trees(**arrays, link=reading.link, single=reading.single, width=reading.intake.encoding.width)
    return ForestMembers(reading.intake, trees, origin)


def leaves_reached(reading: Reading, numbers: np.ndarray, X: Table) -> Indices:
    """(trees, rows): which of the nodes' `numbers` each row ends at. The libraries take ten times as long to say."""
    packed = _pack(reading._replace(nodes=reading.nodes._replace(leaf=numbers.astype(np.float64))), 0)
    count = len(packed["node_counts"])
    packed |= {"tree_counts": np.ones(count, np.int64), "base": np.zeros(count), "divisor": np.ones(count)}
    trees = Trees(**packed, link="identity", single=reading.single, width=reading.intake.encoding.width)
    members = ForestMembers(reading.intake, trees, "leaves")
    return Chunk(X).stream_one(members.chunk_rows(), members.evaluate).T.astype(np.intp, order="C")


def rounding_to(float32: np.ndarray) -> Floats:
    """The largest float64 that rounds to each float32, so that `float32(x) <= f` becomes `x <= t`."""
    beyond = 2.0**128  # where the next float32 would be, were there one
    with np.errstate(over="ignore"):
        above = np.nextafter(float32, np.float32(np.inf))
        middle = (float32.astype(np.float64).clip(-beyond) + above.astype(np.float64).clip(max=beyond)) / 2
        return np.where(middle.astype(np.float32) == float32, middle, np.nextafter(middle, -np.inf))


def float32_below(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.nextafter(values, np.float32(-np.inf))


def bit_sets(codes: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Runs of category codes as bit sets."""
    owner = np.repeat(np.arange(len(counts)), counts)
    word_counts = np.zeros(len(counts), np.int64)
    np.maximum.at(word_counts, owner, codes // 32 + 1)
    starts = starts_of(word_counts)
    words = np.zeros(starts[-1], np.uint32)
    np.bitwise_or.at(words, starts[owner] + codes // 32, (1 << codes % 32).astype(np.uint32))
    return np.split(words, starts[1:])[:-1]


def _shared_settings(reading: Reading) -> tuple[Any, ...]:
    intake = {**reading.intake.arguments(), "encoding": reading.intake.encoding.arguments()}
    return intake, reading.link, reading.single


def _pack(reading: Reading, sets_before: int) -> dict[str, Any]:
    nodes = reading.nodes
    order, node_counts = breadth_first(nodes.left, nodes.right, np.asarray(nodes.counts, np.int64))
    is_leaf = nodes.left < 0
    rule = nodes.missing_left.astype(bool) * np.uint8(MISSING_LEFT) | nodes.by_category * np.uint8(
        BY_CATEGORY
    )
    threshold = nodes.threshold + sets_before * nodes.by_category
    return {
        "feature": np.where(is_leaf, -1, nodes.feature.astype(np.int32))[order],
        "value": np.where(is_leaf, nodes.leaf, threshold)[order],
        "rule": (rule * ~is_leaf)[order],
        "node_counts": node_counts,
        "tree_counts": np.array([len(node_counts)], np.int64),
        "set_words": np.concatenate([np.empty(0, np.uint32), *nodes.sets]),
        "word_counts": np.array([len(words) for words in nodes.sets], np.int64),
        "base": np.array([reading.base], np.float64),
        "divisor": np.array([reading.divisor], np.float64),
    }


def scatter(values: np.ndarray, where: Flags, fill: int = 0) -> np.ndarray:
    """A value for every node, from those of the nodes that are flagged."""
    scattered = np.full(len(where), fill, values.dtype)
    scattered[where] = values
    return scattered
