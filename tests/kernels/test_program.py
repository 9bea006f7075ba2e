"""Recorded NumPy code gives NumPy's own bits, on one row and on many."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special

from riskbound._kernels.program import Program, Refusal
from riskbound._kernels.threads import use_threads
from riskbound._models.routines import WeightedSums
from riskbound._programs.graph import Graph
from riskbound._programs.symbolic import Symbolic

ODD = [0.0, 1.0, -1.0, 2.0, 0.1, 1e300, -1e-300, np.inf, -np.inf, np.nan]
EDGES = np.array([-1, 0.1, 0.1, 1, 2.5])


def rank(x):
    return x.rank(EDGES) if isinstance(x, Symbolic) else np.searchsorted(EDGES, x, "right").astype(float)


def look_up(x, codes, values, rest):
    if isinstance(x, Symbolic):
        return x.look_up(codes, values, rest)
    return np.array([dict(zip(codes, values, strict=True)).get(code, rest) for code in x], float)


def fill(x):
    return x.fill(0.3) if isinstance(x, Symbolic) else np.where(np.isnan(x), x.dtype.type(0.3), x)


FORMULAS = [
    *(np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.tanh, special.expit, special.ndtr, special.ndtri),
    *(abs, np.square, np.negative, fill, rank),
    lambda a: a.astype(np.float32),
    lambda a: a.astype(np.float64),
    lambda a: 0.1 - a / np.float64(3),
    lambda a: np.power(a, np.float64(0.7)),
    lambda a: special.boxcox(a, np.float64(0.3)),
    lambda a: look_up(rank(a), [3], [1.0], 0.0),
    lambda a: look_up(rank(a), [0], [np.nan], 2.0),
    lambda a: look_up(rank(a), [4, 1], [-2.0, 0.5], 7.0),
    lambda a: a.clip(-0.5, 2),
]
PAIRS = [
    *(np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum),
    lambda a, b: np.where(a < b, a, 0.1),
    lambda a, b: np.where((a >= b) | np.isnan(b), b, a),
    lambda a, b: np.where((a == b) & ~(a > 1), 2, b),
]


def formula(seed, matrix):
    """Sixty random operations, each on earlier results."""
    rng, values = np.random.default_rng(seed), [matrix[:, at] for at in range(3)]
    for _ in range(60):
        a, b = (values[at] for at in rng.integers(len(values), size=2))
        pick = rng.integers(len(FORMULAS) + 2 * len(PAIRS))
        values.append(FORMULAS[pick](a) if pick < len(FORMULAS) else PAIRS[pick % len(PAIRS)](a, b))
    return np.column_stack([value.astype(np.float64) for value in values[::3]])


def inputs(count):
    graph = Graph()
    return Symbolic(graph, [[graph.input() for _ in range(count)]])


@pytest.mark.parametrize("seed", range(40))
def test_a_random_formula_gives_numpys_bits(seed):
    rng = np.random.default_rng(seed)
    matrix = np.where(rng.random((700, 3)) < 0.3, rng.choice(ODD, (700, 3)), rng.normal(size=(700, 3)))
    with np.errstate(all="ignore"):
        expected = formula(seed, np.asfortranarray(matrix))
    program = Program.of(formula(seed, inputs(3)))
    with use_threads(1 + seed % 2):
        assert_array_equal(program.run(list(matrix.T), 700), expected)
    for row in range(20):
        assert_array_equal(program.run(list(matrix[row, :, None]), 1)[0], expected[row])


def test_columns_of_every_type_are_read_and_programs_call_each_other():
    inner = Program.of(WeightedSums(np.array([[1.0, 2], [10, 0], [100, 0]]), np.array([0.5, 0]))(inputs(3)))
    outer = Program.of(inputs(3).call(inner, 2)[:, ::-1] + 1)
    columns = [
        np.array([1, 2], np.float32),
        np.arange(4)[::-2],
        (np.array([5.0, 6, 7]), np.array([0, -1], np.int32)),
    ]
    assert_array_equal(outer.run(columns, 2), [[3, 532.5], [5, 713.5]])
    for wrong in (np.zeros(3), np.zeros(2, np.int8), np.zeros(2, ">f8"), (np.zeros(2), np.zeros(2))):
        with pytest.raises(ValueError, match="aligned columns"):
            outer.run([*columns[:2], wrong], 2)


@pytest.mark.parametrize("allow_nan", [True, False])
@pytest.mark.parametrize("value", [*ODD, np.nextafter(2, 3), -2.0])
def test_a_check_names_its_row_and_input_although_nothing_uses_the_value(value, allow_nan):
    matrix = inputs(2)
    (matrix[:, 1] * 1.0).require(2.0, allow_nan, "Too large.")
    program, column = Program.of(matrix[:, :1]), np.where(np.arange(600) == 333, value, 0.0)
    if abs(value) <= 2 or (allow_nan and np.isnan(value)):
        assert_array_equal(program.run([np.ones(600), column], 600), 1)
        return
    with pytest.raises(Refusal) as caught:
        program.run([np.ones(600), column], 600)
    assert (caught.value.message, caught.value.row, caught.value.source) == ("Too large.", 333, 1)


def test_what_follows_from_a_code_is_worked_out_once():
    code = inputs(1)[:, 0]
    hot = np.column_stack([code.look_up([at], [1], 0) for at in range(50)])
    scaled = np.log1p((hot - 0.2) / np.arange(1, 51))
    scaled.require(10, False, "Never.")
    program = Program.of(sum(scaled.columns())[:, None])
    assert program.operations == ("input", "take")
    expected = np.log1p((np.eye(51)[:, :50] - 0.2) / np.arange(1, 51)).cumsum(axis=1)[:, -1:]
    assert_array_equal(program.run([np.arange(51)], 51), expected)


def test_code_that_cannot_be_recorded_says_so():
    for misuse in (bool, np.asarray, np.cos, np.sort, lambda matrix: np.add.reduce(matrix, axis=1)):
        with pytest.raises(TypeError):
            misuse(inputs(2))


def test_any_change_to_a_step_is_refused_or_runs():
    matrix = inputs(2)
    sums = WeightedSums(np.ones((2, 2)), np.zeros(2))(np.exp(matrix))
    program = Program.of(np.where(sums > 1, look_up(rank(sums), [1, 2], [3, 4], 5), matrix))
    refused = 0
    for place in np.ndindex(program.steps.shape):
        for value in (-1, 0, 1, 7, 40, 2**31 - 1):
            steps = program.steps.copy()
            steps[place] = value
            try:
                dataclasses.replace(program, steps=steps).run([np.arange(300.0)] * 2, 300)
            except (ValueError, Refusal):
                refused += 1
    assert 0.3 < refused / (6 * program.steps.size) < 1
