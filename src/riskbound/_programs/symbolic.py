"""An array that records what NumPy code does with it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from riskbound._programs.graph import Graph
from riskbound._programs.operations import ARITIES, FUNCTIONS
from riskbound._types import Floats, Indices

_REWRITTEN: dict[str, Callable[..., Any]] = {
    "greater": lambda first, second: np.less(second, first),
    "greater_equal": lambda first, second: np.less_equal(second, first),
    "isnan": lambda values: values != values,
    "invert": lambda flags: flags == 0,
    "bitwise_and": np.minimum,
    "bitwise_or": np.maximum,
    "negative": lambda values: values * -1,
    "square": lambda values: values * values,
}


class Symbolic(NDArrayOperatorsMixin):
    """Stands for an array whose first axis is the rows, and has one of them. Its elements are nodes of a graph.

    It follows NumPy's rules for broadcasting, views, `out` and types, so float32 is rounded just where NumPy would
    round it. Code must not branch on its values. A NumPy function that is not known here raises a TypeError.
    """

    __slots__ = ("dtype", "graph", "nodes")

    def __init__(self, graph: Graph, nodes: Any, dtype: Any = np.float64) -> None:
        self.graph, self.nodes, self.dtype = graph, np.asarray(nodes, np.intp), np.dtype(dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.nodes.shape

    def __len__(self) -> int:
        return len(self.nodes)

    def __bool__(self) -> bool:
        raise TypeError("Recorded code cannot branch on a row's values. Use numpy.where.")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("Recorded code cannot turn a row's values into an array.")

    def __getitem__(self, index: Any) -> "Symbolic":
        return Symbolic(self.graph, self.nodes[index], self.dtype)

    def __setitem__(self, index: Any, values: Any) -> None:
        if isinstance(index, Symbolic):
            index, values = ..., np.where(index, values, self)
        self.nodes[index] = self._wrap(values, self.dtype).astype(self.dtype).nodes

    def columns(self) -> Iterator["Symbolic"]:
        return (self[:, at] for at in range(self.shape[1]))

    def copy(self) -> "Symbolic":
        return Symbolic(self.graph, self.nodes.copy(), self.dtype)

    def astype(self, dtype: Any) -> "Symbolic":
        """For floats, and for whole numbers that the type can hold."""
        if dtype == np.float32 and self.dtype == np.float64:
            return self._elementwise("narrow", [self], dtype)
        return Symbolic(self.graph, self.nodes.copy(), dtype)

    def clip(self, low: Any, high: Any, out: Any = None) -> Any:
        return np.minimum(np.maximum(self, low), high, out=out)

    # What NumPy has no function for

    def fill(self, values: Any) -> "Symbolic":
        """With these values in place of NaN."""
        return self._elementwise("fill", [self, self._wrap(np.asarray(values, self.dtype))], self.dtype)

    def look_up(self, codes: Any, values: Any, rest: float) -> "Symbolic":
        """`values[i]` for each element that is `codes[i]`, and `rest` for any other."""
        return self._each(lambda node: self.graph.look_up(node, codes, values, rest))

    def rank(self, edges: Any) -> "Symbolic":
        """As `numpy.searchsorted(edges, self, "right")`."""
        return self._each(lambda node: self.graph.rank(node, np.array(edges, np.float64)))

    def place_among(self, values: Floats) -> "Symbolic":
        """Where each element is among some distinct numbers, counted from 1, or 0 if it is none of them."""
        order = np.argsort(values)
        rank, ranks = self.rank(values[order]), np.arange(1, len(values) + 1)
        return rank.look_up(ranks, order + 1, 0) * (self == rank.look_up(ranks, values[order], np.nan))

    def call(self, owner: Any, outputs: int) -> "Symbolic":
        """The (rows, outputs) results of the kernel `owner.routine` for this matrix."""
        return Symbolic(self.graph, [self.graph.call(owner, self.nodes[0].tolist(), outputs)])

    def require(self, largest: float, allow_nan: bool, message: str) -> None:
        """Refuse the rows that have a magnitude above the largest."""
        for node in self.nodes.ravel().tolist():
            self.graph.require(node, largest, allow_nan, message)

    def refuse(self, message: str) -> None:
        """Refuse the rows in which one of these flags is set."""
        self.require(0.0, True, message)

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        name = ufunc.__name__
        if name == "power" and type(inputs[1]) is int and inputs[1] == 2:
            name, inputs = "square", inputs[:1]
        if method != "__call__" or not (name in _REWRITTEN or name in ARITIES or name in FUNCTIONS):
            return NotImplemented
        if name in _REWRITTEN:
            result = _REWRITTEN[name](*inputs)
        else:
            common = _common_type(inputs)
            single, operands = common == np.float32, [self._wrap(each, common) for each in inputs]
            if name in ("less", "less_equal", "equal", "not_equal"):
                result = self._elementwise(name, operands, bool)
            elif name in FUNCTIONS:
                result = self._elementwise(name + "_float32" * single, operands, common if single else float)
            elif name in ("absolute", "minimum", "maximum"):
                result = self._elementwise(name, operands, common)
            else:  # computed in float64 and then rounded, these four give float32's own result
                result = self._elementwise(name, operands, float).astype(common if single else float)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, _: Any, arguments: Sequence[Any], options: Any) -> Any:
        if function is np.where:
            flags, *choices = arguments
            common = _common_type(choices)
            operands = [self._wrap(flags), *(self._wrap(each, common) for each in choices)]
            if not isinstance(flags, Symbolic):
                return Symbolic(self.graph, np.where(flags, operands[1].nodes, operands[2].nodes), common)
            return self._elementwise("where", operands, common)
        if function in (np.hstack, np.vstack, np.column_stack, np.stack):
            nodes = function([self._wrap(each).nodes for each in arguments[0]], **options)
            return Symbolic(self.graph, nodes, _common_type(arguments[0]))
        if function is np.empty:
            return Symbolic(self.graph, np.full(arguments[0], self.graph.constant(np.nan)))
        return self.shape if function is np.shape else NotImplemented

    def _wrap(self, values: Any, dtype: Any = np.float64) -> "Symbolic":
        """Known values become constants, rounded as NumPy would round them for an operation in this type."""
        if isinstance(values, Symbolic):
            return values
        known = np.asarray(values, np.float32 if dtype == np.float32 else np.float64)
        nodes = list(map(self.graph.constant, known.ravel().tolist()))
        return Symbolic(self.graph, np.reshape(nodes, known.shape), known.dtype)

    def _each(self, make: Callable[[int], int]) -> "Symbolic":
        return Symbolic(self.graph, np.reshape(list(map(make, self.nodes.ravel().tolist())), self.shape))

    def _elementwise(self, operation: str, operands: Sequence["Symbolic"], dtype: Any) -> "Symbolic":
        places: Sequence[Indices] = np.broadcast_arrays(*(operand.nodes for operand in operands))
        columns = zip(*(each.ravel().tolist() for each in places), strict=True)
        nodes = [self.graph.apply(operation, *each) for each in columns]
        return Symbolic(self.graph, np.reshape(nodes, places[0].shape), dtype)


def _common_type(values: Sequence[Any]) -> np.dtype[Any]:
    """Python's own numbers take the type of the arrays beside them."""
    return np.result_type(*(getattr(each, "dtype", each) for each in values))
