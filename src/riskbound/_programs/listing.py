"""From a graph to the flat list of steps that its outputs and checks need."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from riskbound._programs.graph import Graph, Lookup
from riskbound._programs.operations import CHECKS
from riskbound._types import Floats


def list_steps(graph: Graph, outputs: Sequence[int]) -> dict[str, Any]:
    """The arguments of a `Program`."""
    needed = [operation in CHECKS for operation, _, _ in graph.nodes]
    for node in outputs:
        needed[node] = True
    for node in reversed(range(len(needed))):
        for operand in graph.nodes[node][1] if needed[node] else ():
            needed[operand] = True
    listing, values = _Listing(), dict[int, int]()
    for node, (operation, operands, detail) in enumerate(graph.nodes):
        if needed[node] and operation == "result":
            values[node] = values[operands[0]] + node - operands[0] - 1
        elif needed[node]:
            values[node] = listing.add(operation, [values[operand] for operand in operands], detail)
    return listing.finish(graph.n_inputs, [values[node] for node in outputs])


class _Listing:
    """Until all constants are known, constant i goes by ~i, and other values are counted from 0."""

    def __init__(self) -> None:
        self.steps: list[tuple[int, ...]] = []
        self.reads: list[int] = []
        self.arguments: list[int] = []
        self.routines: list[Any] = []
        self.tables = [np.empty(0)]
        self.operations: dict[Hashable, int] = {}
        self.constants: dict[Hashable, int] = {}
        self.messages: dict[Hashable, int] = {}
        self.n_values = self.n_entries = 0

    def add(self, operation: str, operands: list[int], detail: Any) -> int:
        """The value that a node gives."""
        if operation == "constant":
            return self._constant(detail)
        if operation == "look_up":
            return self._look_up(operands[0], detail)
        if operation == "rank":
            return self._step(operation, operands, self._table(detail))
        if operation == "call":
            self.routines.append(detail[0])
            self.arguments += operands
            places = len(self.routines) - 1, len(self.arguments) - len(operands)
            return self._step(operation, [], places, results=detail[1])
        if operation in CHECKS:
            return self._step(operation, operands, [_place(self.messages, detail)], results=0)
        return self._step(operation, operands, [detail] if operation == "input" else [])

    def finish(self, n_inputs: int, outputs: list[int]) -> dict[str, Any]:
        def numbered(values: Any) -> np.ndarray:
            values = np.array(values, np.int32)
            return np.where(values < 0, ~values, values + len(self.constants))

        steps = np.array(self.steps, np.int32).reshape(-1, 4)
        is_value = np.arange(3) < np.array(self.reads)[:, np.newaxis]
        steps[:, 1:] = np.where(is_value, numbered(steps[:, 1:]), steps[:, 1:])
        return {
            "n_inputs": n_inputs,
            "operations": tuple(self.operations),
            "steps": steps,
            "call_arguments": numbered(self.arguments),
            "outputs": numbered(outputs),
            "constants": np.array(list(self.constants), np.uint64),
            "tables": np.concatenate(self.tables).view(np.uint64),
            "routines": tuple(self.routines),
            "messages": tuple(self.messages),
        }

    def _step(self, operation: str, operands: list[int], others: Sequence[int] = (), results: int = 1) -> int:
        self.steps.append((_place(self.operations, operation), *operands, *others, 0, 0)[:4])
        self.reads.append(len(operands))
        self.n_values += results
        return self.n_values - results

    def _constant(self, value: float) -> int:
        return ~_place(self.constants, np.float64(value).view(np.uint64).item())

    def _table(self, entries: Floats) -> tuple[int, int]:
        self.tables.append(entries)
        self.n_entries += len(entries)
        return self.n_entries - len(entries), len(entries)

    def _look_up(self, code: int, lookup: Lookup) -> int:
        """A table for each indicator of a column would grow with the square of its labels."""
        if len(lookup.codes) > 1:
            return self._step("take", [code], self._table(lookup.at(np.arange(lookup.codes[-1] + 1))))
        flag = self._step("equal", [code, self._constant(lookup.codes[0])])
        if (lookup.values[0], lookup.rest) == (1, 0):
            return flag
        return self._step("take", [flag], self._table(np.array([lookup.rest, lookup.values[0]])))


def _place(places: dict[Hashable, int], key: Hashable) -> int:
    return places.setdefault(key, len(places))
