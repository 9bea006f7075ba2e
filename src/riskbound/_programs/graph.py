"""The values that recorded code computes for one row, and how each follows from earlier ones."""

import struct
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskbound._programs.operations import evaluate
from riskbound._types import Floats, Indices

_NO_CODES, _NO_VALUES = np.empty(0, np.intp), np.empty(0)
_pack = struct.Struct("d").pack


class Lookup(NamedTuple):
    """A value that follows from a small whole number, such as the code of a category."""

    code: int
    """The node that holds that number, or −1 for a constant."""
    codes: Indices
    """In ascending order, those for which the value is not `rest`."""
    values: Floats
    rest: float

    def at(self, codes: Indices) -> Floats:
        """The values for these codes, which include its own, and then the rest."""
        values = np.full(len(codes) + 1, self.rest)
        values[np.searchsorted(codes, self.codes)] = self.values
        return values


class Graph:
    """A node is known by its place, and reads only earlier ones.

    Equal nodes are made once, so that the members of an ensemble share their work. Whatever follows from one code
    alone is worked out now for every code, so that one-hot columns are never scaled or checked row by row.
    """

    def __init__(self) -> None:
        self.nodes: list[tuple[str, tuple[int, ...], Any]] = []
        """An operation, the nodes that it reads, and whatever else defines it."""
        self.lookups: dict[int, Lookup] = {}
        self.n_inputs = 0
        self._made: dict[Hashable, int] = {}

    def input(self) -> int:
        self.n_inputs += 1
        return self._add("input", (), self.n_inputs - 1)

    def constant(self, value: float) -> int:
        key = _pack(value)
        if key not in self._made:
            self._made[key] = node = self._add("constant", (), float(value))
            self.lookups[node] = Lookup(-1, _NO_CODES, _NO_VALUES, float(value))
        return self._made[key]

    def apply(self, operation: str, *operands: int) -> int:
        """An elementwise operation."""
        key = (operation, operands)
        if key not in self._made:
            folded = self._fold(partial(evaluate, operation), operands)
            self._made[key] = self._add(operation, operands) if folded is None else folded
        return self._made[key]

    def look_up(self, code: int, codes: Any, values: Any, rest: float) -> int:
        """`values[i]` where the node `code` holds `codes[i]`, and otherwise `rest`."""
        codes, values = np.asarray(codes, np.intp), np.asarray(values, np.float64)
        order = np.argsort(codes)
        order = order[(values[order] != rest) & ~(np.isnan(values[order]) & (rest != rest))]
        if not len(order):
            return self.constant(rest)
        lookup = Lookup(code, codes[order], values[order], float(rest))
        if code in self.lookups:
            folded = self._fold(partial(_look_up, lookup), (code,))
            assert folded is not None
            return folded
        key = (code, lookup.codes.tobytes(), lookup.values.tobytes(), _pack(rest))
        if key not in self._made:
            self._made[key] = node = self._add("look_up", (code,), lookup)
            self.lookups[node] = lookup
        return self._made[key]

    def rank(self, node: int, edges: Floats) -> int:
        """As `numpy.searchsorted(edges, value, "right")`."""
        key = ("rank", node, edges.tobytes())
        if key not in self._made:
            folded = self._fold(lambda values: np.array(edges.searchsorted(values, "right")), (node,))
            self._made[key] = self._add("rank", (node,), edges) if folded is None else folded
        return self._made[key]

    def call(self, owner: Any, operands: Sequence[int], outputs: int) -> range:
        """The results of a kernel: `owner.routine`, which csrc/routine.pxd describes."""
        call = self._add("call", tuple(operands), (owner, outputs))
        self.nodes += [("result", (call,), None)] * outputs
        return range(call + 1, len(self.nodes))

    def require(self, node: int, largest: float, allow_nan: bool, message: str) -> None:
        """Refuse the rows in which the node's magnitude is above the largest."""
        key = ("require", node, largest, allow_nan)
        if key in self._made:
            return
        self._made[key] = node
        if (lookup := self.lookups.get(node)) is not None:
            sizes = np.abs(lookup.at(lookup.codes))
            if not (sizes > largest).any() and (allow_nan or not np.isnan(sizes).any()):
                return
        self._add("refuse_beyond" if allow_nan else "require_within", (node, self.constant(largest)), message)

    def _add(self, operation: str, operands: tuple[int, ...], detail: Any = None) -> int:
        self.nodes.append((operation, operands, detail))
        return len(self.nodes) - 1

    def _fold(self, function: Callable[..., np.ndarray], operands: Sequence[int]) -> int | None:
        """The function's result as a look-up, if its operands are constants and look-ups of one code."""
        if not all(operand in self.lookups for operand in operands):
            return None
        lookups = [self.lookups[operand] for operand in operands]
        varying = [lookup for lookup in lookups if lookup.code >= 0] or lookups[:1]
        if any(lookup.code != varying[0].code for lookup in varying):
            return None
        codes = (
            varying[0].codes if len(varying) == 1 else np.unique(np.hstack([each.codes for each in varying]))
        )
        with np.errstate(all="ignore"):
            values = function(*(lookup.at(codes) for lookup in lookups))
        return self.look_up(varying[0].code, codes, values[:-1], float(values[-1]))


def _look_up(lookup: Lookup, codes: Floats) -> Floats:
    places = np.searchsorted(lookup.codes, codes).clip(max=len(lookup.codes) - 1)
    return np.where(lookup.codes[places] == codes, lookup.values[places], lookup.rest)
