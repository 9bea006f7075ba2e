"""Records how a row is scored, so that each later row takes one call to a kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from riskbound._kernels.program import Program, Reader, RowScorer
from riskbound._tables.recorded import NeedsPython, RecordedRow, Recording
from riskbound._tables.rows import Rows
from riskbound._tables.schema import Schema
from riskbound._types import ResultColumn


def record_scorer(
    score: Callable[[Rows], Sequence[Any]], columns: Sequence[ResultColumn], schema: Schema, labelled: bool
) -> RowScorer | None:
    """None if `score` runs some of the user's own code. An infinite interval is left to `score`, which warns of it."""
    if schema.width is None:
        return None
    recording, names = Recording(), schema.names or range(schema.width)
    try:
        results: Any = np.column_stack(score(RecordedRow(recording, range(schema.width), names, labelled)))
    except NeedsPython:
        return None
    for column, values in zip(columns, results.columns(), strict=True):
        if column.name == "upper":
            (values == np.inf).refuse("The interval is infinite.")
    read = {cell.position for cell in recording.cells}
    return RowScorer(
        Program.of(results),
        tuple(Reader(position, names[position], *rule) for position, *rule in recording.cells),  # type: ignore[arg-type]
        tuple(name for position, name in enumerate(names) if position not in read),
        schema.width,
        tuple(column.name for column in columns),
        tuple(column.dtype is np.bool_ for column in columns),
        recording.minds_integers,
    )
