"""Compares a flat form with the models that it was read from."""

from collections.abc import Callable, Sequence

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from riskbound._adapters.reading import Unfusable
from riskbound._kernels.trees import BY_CATEGORY
from riskbound._models.forest import ForestMembers
from riskbound._models.linear import LinearMembers
from riskbound._tables.frames import column_names, count_rows, take_rows
from riskbound._transforms.encoding import Encoding
from riskbound._types import Floats, Table

REAL_ROWS = 64
EDGE_ROWS = 128
TOP_NODES = 15  # of a tree, which many rows pass through
MOST_EDGE_CELLS = 1 << 20

Predictor = Callable[[Table], Table]


def spread_rows(X: Table) -> Table:
    """A few rows, spread over X."""
    count = count_rows(X)
    if not count:
        raise Unfusable("there are no rows to check a fused form on")
    return take_rows(X, np.linspace(0, count - 1, min(count, REAL_ROWS)).astype(np.intp))


def verify(members: ForestMembers | LinearMembers, predictors: Sequence[Predictor], rows: Table) -> None:
    """Raise Unfusable unless each member agrees with its predictor, up to that predictor's rounding."""
    tables = [rows, _edge_rows(members, rows)] if isinstance(members, ForestMembers) else [rows]
    for table in tables:
        own = np.stack([np.asarray(predict(table)).reshape(-1) for predict in predictors], axis=1)
        require_agreement(members.predict(table), own, _rounding(members, table, own))


def require_agreement(fused: Floats, own: np.ndarray, tolerance: Floats) -> None:
    if fused.shape != own.shape:
        raise Unfusable("the model has several outputs")
    wrong = ~((np.abs(fused - own) <= tolerance) | (fused == own))
    if wrong.any():
        row, member = np.argwhere(wrong)[0]
        raise Unfusable(
            f"a fused form disagreed with the model ({fused[row, member]} for {own[row, member]})"
        )


def _rounding(members: ForestMembers | LinearMembers, table: Table, own: np.ndarray) -> Floats:
    """Sums may be taken in another order, and in the precision of the model's own predictions."""
    epsilon = np.finfo(own.dtype).eps
    if isinstance(members, ForestMembers):
        return 64 * epsilon * np.abs(own).max(axis=0)
    width = len(members.weights)
    matrix = table if sparse.issparse(table) else Encoding((None,) * width).matrix(table)
    terms = abs(matrix) @ np.abs(members.weights) + np.abs(members.intercepts)
    return (width + 4) * epsilon * ((terms + 1) * np.abs(own) if members.log_link else terms)


def _edge_rows(members: ForestMembers, rows: Table) -> Table:
    """Real rows with numbers moved onto thresholds or one step beyond them, and some made 0 or missing."""
    random, trees, intake = np.random.default_rng(0), members.trees, members.input_rules
    count = max(1, min(EDGE_ROWS, MOST_EDGE_CELLS // trees.width))
    rows = take_rows(rows, np.arange(count) % count_rows(rows))
    matrix = intake.matrix(rows).astype(np.float64)

    tree = random.integers(len(trees.node_counts), size=(count, min(trees.width, 16)))
    nodes = trees.roots[tree] + random.integers(np.minimum(trees.node_counts[tree], TOP_NODES))
    usable = (
        (trees.feature[nodes] >= 0) & (trees.rule[nodes] < BY_CATEGORY) & (abs(trees.value[nodes]) < 1e38)
    )
    row, nodes = np.nonzero(usable)[0], nodes[usable]
    on = trees.value[nodes]
    choices = [on, np.nextafter(on, np.inf), 0.0, np.nan if intake.allow_nan else on]
    choice = random.choice(len(choices), len(nodes), p=[0.45, 0.45, 0.05, 0.05])
    matrix[row, trees.feature[nodes]] = np.choose(choice, choices)
    return _with_columns(rows, matrix, np.unique(trees.feature[nodes]).tolist())


def _with_columns(rows: Table, matrix: Floats, positions: list[int]) -> Table:
    """A table like rows, in which some columns come from the matrix."""
    if is_pandas_dataframe(rows):
        frame = rows.copy()
        for position in positions:
            frame.isetitem(position, matrix[:, position])
        return frame
    if (names := column_names(rows)) is not None:
        frame = nw.from_native(rows, eager_only=True)
        backend = frame.implementation
        columns = [nw.new_series(str(names[at]), matrix[:, at], backend=backend) for at in positions]
        return frame.with_columns(columns).to_native()
    if sparse.issparse(rows) or rows.dtype.kind in "biuf":
        table = matrix if sparse.issparse(rows) else rows.astype(np.float64)
    else:
        table = rows.astype(object)
    table[:, positions] = matrix[:, positions]
    return table
