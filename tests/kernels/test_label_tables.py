"""The tables of CatBoost's statistics, beside a dictionary."""

import numpy as np
import pytest

from riskbound._kernels.label_tables import HashTable, HashTables
from riskbound._kernels.program import Program
from riskbound._programs.graph import Graph
from riskbound._programs.symbolic import Symbolic

MULTIPLIER = 0x4906BA494954CB65


def key_of(parts):
    key = 0
    for part in parts:
        key = MULTIPLIER * (key + MULTIPLIER * int(part)) % 2**64
    return key


@pytest.mark.parametrize("rows", [1, 7, 8, 129, 1500])
@pytest.mark.parametrize("known", [0, 3, 700])
def test_each_row_finds_its_own_values_or_those_of_an_unseen_key(known, rows, rng):
    """A key of 0 looks like a free slot, and the ends of the hashes' range look like numbers beyond it."""
    parts = rng.integers(-(2**31), 2**31, size=(1000, 3))
    parts[:3] = [[0], [-(2**31)], [2**31 - 1]]
    X = parts[np.append([0, 1, 2], rng.integers(1000, size=rows))[:rows]]
    tables, expected = [], []
    for columns, width in [([1], 1), ([2, 0], 4), ([0, 1, 2], 1)]:
        keys = list(map(key_of, parts[:known, columns]))
        values = rng.integers(256, size=(known + 1, width), dtype=np.uint8)
        tables.append(HashTable(np.array(columns, np.int64), np.array(keys, np.uint64), values))
        places = {key: at for at, key in enumerate(keys, 1)}
        expected.append(values[[places.get(key_of(row), 0) for row in X[:, columns]]])
    graph = Graph()
    inputs = Symbolic(graph, [[graph.input() for _ in range(3)]])
    program = Program.of(inputs.call(HashTables(3, tuple(tables)), 6))
    np.testing.assert_array_equal(program.run(list(X.T.astype(float)), rows), np.hstack(expected))
