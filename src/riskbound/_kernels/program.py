"""A list of steps that the kernel runs on each row, checked so that it can trust them."""

from dataclasses import field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from riskbound._format.parts import Part, require, require_shape
from riskbound._kernels import _program
from riskbound._kernels._one_row import Reader as Reader
from riskbound._kernels._one_row import RowScorer as RowScorer
from riskbound._programs.listing import list_steps
from riskbound._programs.operations import ARITIES, CHECKS, FUNCTIONS, OPERATIONS
from riskbound._programs.symbolic import Symbolic
from riskbound._types import Array, Floats

Source: TypeAlias = np.ndarray | tuple[Floats, Array[np.int32]]
"""An input column: float64, float32 or int64 numbers, or a table and each row's place in it, where −1 is the last."""


class Routine(Part):
    """A kernel that a program can call, and a model file can hold."""

    @property
    def routine(self) -> object:
        """The capsule that csrc/routine.pxd describes."""
        raise NotImplementedError


class Refusal(Exception):
    """The first row that a program's checks refuse."""

    def __init__(self, message: str, row: int, source: int | None) -> None:
        self.message, self.row = message, row
        self.source = source
        """The input that alone led to the refused value, if there is one."""


class _Sizes(NamedTuple):
    """For each step."""

    reads: Array[np.int32]
    results: Array[np.int32]


class Program(Routine):
    """Values are numbered from 0: first the constants, and then each step's results."""

    n_inputs: int
    operations: tuple[str, ...]
    steps: Array[np.int32]
    """For each step, its place in `operations`, and the a, b and c that _programs/operations.py explains."""
    call_arguments: Array[np.int32]
    outputs: Array[np.int32]
    constants: Array[np.uint64]
    """The bits of float64 numbers, since these may be NaN."""
    tables: Array[np.uint64]
    """Likewise, end to end."""
    routines: tuple[Routine, ...]
    messages: tuple[str, ...]

    _sizes: _Sizes = field(init=False, repr=False)
    _machine: _program.Machine = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require_shape(self.outputs, "outputs", None)
        require(self.steps.shape[1:] == (4,) and 0 <= self.n_inputs < 2**29, "its program has no steps")
        require(
            self.call_arguments.ndim == self.constants.ndim == self.tables.ndim == 1, "an array is not flat"
        )
        require(set(self.operations) <= {*OPERATIONS, *FUNCTIONS}, "its program has an unknown operation")
        require(_all_below(self.steps[:, 0], len(self.operations)), "a step has no operation")
        functions = [name for name in self.operations if name in FUNCTIONS]
        steps, sizes = self.steps.copy(), self._checked_sizes()
        numbers = [(*OPERATIONS, *functions).index(name) for name in self.operations]
        steps[:, 0] = np.array(numbers, np.int32)[steps[:, 0]]
        placed = _program.assign_registers(
            steps, np.append(self.call_arguments, np.int32(0)), self.outputs, *sizes, len(self.constants)
        )
        loops = [FUNCTIONS[name] for name in functions]
        machine = _program.Machine(*placed, self.constants, self.tables, self.routines, loops, self.n_inputs)
        self._derive(_sizes=sizes, _machine=machine)

    @classmethod
    def of(cls, outputs: Symbolic) -> "Program":
        """What the graph needs for these (rows, outputs) values and for all its checks."""
        return cls(**list_steps(outputs.graph, outputs.nodes[0].tolist()))

    @property
    def routine(self) -> object:
        return self._machine.routine

    def run(self, columns: list[Source], rows: int) -> Floats:
        """The (rows, outputs) results, or a `Refusal`."""
        results, refused = self._machine.run(columns, rows)
        if refused is None:
            return results
        step, row = refused
        raise Refusal(self.messages[self.steps[step, 3]], row, self._source_of(step))

    def _checked_sizes(self) -> _Sizes:
        def fields(*names: str) -> Any:
            return self.steps[np.isin(self.operations, names)[self.steps[:, 0]], 1:].T.astype(np.int64)

        require(_all_below(fields("input")[0], self.n_inputs), "a step's input does not exist")
        require(_all_below(fields(*CHECKS)[2], len(self.messages)), "a check has no message")
        _, starts, lengths = fields("take", "rank")
        fit = (starts >= 0) & (lengths >= 0) & (starts + lengths <= len(self.tables))
        require(fit.all() and fields("take")[2].all(), "a step's table does not exist")
        routines, starts, _ = fields("call")
        require(_all_below(routines, len(self.routines)), "a step's routine does not exist")
        shapes = np.array(list(map(_program.shape_of, self.routines)), np.int64).reshape(-1, 2)[routines]
        fit = (starts >= 0) & (starts + shapes[:, 0] <= len(self.call_arguments))
        require(fit.all() and shapes.sum() < 2**30, "a call lacks its arguments")
        usual = [
            (ARITIES[name] if name in ARITIES else FUNCTIONS[name][0].nin, name not in CHECKS)
            for name in self.operations
        ]
        sizes = np.array(usual, np.int32).reshape(-1, 2)[self.steps[:, 0]]
        sizes[np.isin(self.operations, "call")[self.steps[:, 0]]] = shapes
        return _Sizes(*np.ascontiguousarray(sizes.T))

    def _source_of(self, step: int) -> int | None:
        ends = len(self.constants) + np.cumsum(self._sizes.results)
        inputs, seen, waiting = set(), {step}, [step]
        while waiting:
            operation, *values = self.steps[step := waiting.pop()].tolist()
            if self.operations[operation] == "call":
                return None
            if self.operations[operation] == "input":
                inputs.add(values[0])
            read = [value for value in values[: self._sizes.reads[step]] if value >= len(self.constants)]
            waiting += set(np.searchsorted(ends, read, "right").tolist()) - seen
            seen.update(waiting)
        return inputs.pop() if len(inputs) == 1 else None


def _all_below(places: np.ndarray, count: int) -> bool:
    return bool(((places >= 0) & (places < count)).all())
