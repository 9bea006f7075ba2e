"""Flat models as parts of a program."""

from collections import defaultdict
from typing import Any

import numpy as np

from riskbound._adapters.indicator_splits import without_indicators
from riskbound._adapters.stage import Stage
from riskbound._models.forest import ForestMembers
from riskbound._models.linear import LinearMembers
from riskbound._models.routines import TreeSums, WeightedSums, require_finite_inputs
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.frames import column_names
from riskbound._tables.sparse import is_sparse
from riskbound._types import Floats

UNSEEN_CATEGORY = "The model was not trained on that category, and refuses it. Replace it with a known one."

_FEWEST_FOLDED = 4  # columns of one code, where a product has several outputs


def raw_output(members: ForestMembers | LinearMembers, stage: Stage) -> Any:
    """The (rows, members) output before the link."""
    stage.inputs.origins[members.origin] = None
    if isinstance(members, LinearMembers):
        return product(stage.numbers(), members.weights, members.intercepts)
    rules = members.input_rules
    encoding = rules.encoding_for(column_names(stage.sample) is not None)
    matrix: Any = np.column_stack(
        [
            stage.number(at) if labels is None else _codes(stage, at, labels, encoding.closed)
            for at, labels in enumerate(encoding.categories)
        ]
    )
    if is_sparse(stage.sample) and rules.absent == "missing":
        matrix = np.where(matrix == 0, np.nan, matrix)
    elif is_sparse(stage.sample) and rules.largest is not None:
        require_finite_inputs(matrix)
    trees, matrix = without_indicators(members.trees, rules.screen(matrix))
    return (members.model if trees is members.trees else TreeSums(trees))(matrix)


def predictions(members: ForestMembers | LinearMembers, stage: Stage) -> Symbolic:
    """One model's, in the type that its library gives them."""
    return members.link(raw_output(members, stage)).astype(np.float32 if members.link.single else float)[:, 0]  # type: ignore[return-value]


def product(matrix: Any, weights: Floats, intercepts: Floats) -> Any:
    """`matrix @ weights + intercepts`, where all the columns that follow from one code become one looked-up term."""
    graph, nodes = matrix.graph, require_finite_inputs(matrix).nodes[0].tolist()  # type: ignore[attr-defined]
    weights, intercepts = weights.astype(np.float64), intercepts.astype(np.float64)
    groups = defaultdict(list)
    for at, node in enumerate(nodes):
        groups[graph.lookups[node].code if node in graph.lookups else None].append(at)
    multiplied, terms = groups.pop(None, []), []
    for code, columns in groups.items():
        if weights.shape[1] > 1 and len(columns) < _FEWEST_FOLDED:
            multiplied += columns
            continue
        lookups = [graph.lookups[nodes[at]] for at in columns]
        codes = np.unique(np.concatenate([lookup.codes for lookup in lookups]))
        rest = np.array([lookup.rest for lookup in lookups]) @ weights[columns]
        tables = np.tile(rest, (len(codes), 1))
        for lookup, row in zip(lookups, weights[columns], strict=True):
            tables[np.searchsorted(codes, lookup.codes)] += np.outer(lookup.values - lookup.rest, row)
        sums = [graph.look_up(code, codes, *each) for each in zip(tables.T, rest, strict=True)]
        terms.append(Symbolic(graph, [sums]))
    start = WeightedSums(weights[multiplied], intercepts)(matrix[:, multiplied]) if multiplied else intercepts
    return sum(terms, start)


def _codes(stage: Stage, at: int, labels: tuple[Any, ...], closed: bool) -> Symbolic:
    """For a model that codes categories itself, and takes None and NaN alike as missing."""
    categories = stage.categories(at, [*labels, None, np.nan])
    if closed:
        categories.values(np.zeros(len(labels) + 2), 1).refuse(UNSEEN_CATEGORY)
    return categories.values([*range(len(labels)), np.nan, np.nan], np.nan)
