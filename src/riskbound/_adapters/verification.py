"""Compares a flat form with the models that it was read from."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from riskbound._adapters.probes import probe_table
from riskbound._adapters.reading import Unexpected, Unfusable
from riskbound._kernels.trees import Trees
from riskbound._models.base import Members
from riskbound._models.composite import BeforeInverse
from riskbound._models.forest import ForestMembers
from riskbound._models.linear import LinearMembers
from riskbound._tables.frames import copy_table, count_rows
from riskbound._tables.sparse import is_sparse
from riskbound._transforms.encoding import Encoding
from riskbound._types import Floats, Table

Predictor = Callable[[Table], Table]


def on_real_rows(function: Predictor, rows: Table) -> Table:
    """Calls the user's model. If it refuses these rows it runs as it is, and so reports that in its own words."""
    try:
        return function(copy_table(rows))  # a step with copy=False writes to its input
    except Warning:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise Unfusable(
            f"the model refuses a sample of the rows ({type(error).__name__}: {cause})"
        ) from error


def verify(members: ForestMembers | LinearMembers, predictors: Sequence[Predictor], rows: Table) -> float:
    """Raise unless each member agrees with its predictor, up to that predictor's rounding.

    Gives that rounding, as a share of the largest prediction.
    """
    own, fused = _real_predictions(predictors, rows), members.predict(rows)
    if isinstance(members, LinearMembers):
        tolerance = _product_rounding(members, rows, own)
    else:
        probes = probe_table(members, rows)
        own, fused = (
            np.vstack([own, _predictions(predictors, probes)]),
            np.vstack([fused, members.predict(probes)]),
        )
        tolerance = _sum_rounding(members.trees, own)
    _require_agreement(fused, own, tolerance)
    real = slice(count_rows(rows))
    share = tolerance[real].max() / (np.abs(own[real]).max() or 1)
    return max(float(share), float(np.finfo(own.dtype).eps))


def verify_program(
    members: Members, predictors: Sequence[Predictor], rows: Table, rounding: float, has_products: bool
) -> None:
    """The models inside have been verified, and `rounding` is theirs. A link or an inverse may magnify it."""
    own = _real_predictions(predictors, rows)
    try:
        _require_agreement(members.predict(rows), own, max(1e-9, 64 * rounding) * np.abs(own).max(axis=0))
    except Unexpected:
        if has_products:
            raise Unfusable("its predictions depend on how the products of PCA are rounded") from None
        raise


def _predictions(predictors: Sequence[Predictor], rows: Table) -> np.ndarray:
    return np.stack([np.ravel(predict(copy_table(rows))) for predict in predictors], axis=1)


def _real_predictions(predictors: Sequence[Predictor], rows: Table) -> np.ndarray:
    own = on_real_rows(partial(_predictions, predictors), rows)
    if len(own) != count_rows(rows):
        raise Unfusable("the model has several outputs")
    return own


def verify_inverse(members: BeforeInverse, before: np.ndarray, own: np.ndarray) -> None:
    """`before` and `own` are the model's predictions on either side of the inverse transform.

    They come from two calls, and a forest on several threads adds its trees in another order each time.
    """
    before, epsilon = before.reshape(-1, 1), np.finfo(before.dtype).eps
    after, nudged = members.link(before), members.link(before + 16 * epsilon * np.abs(before).max())
    _require_agreement(after, own.reshape(-1, 1), np.abs(nudged - after) + 4 * epsilon * np.abs(after))


def _require_agreement(fused: Floats, own: np.ndarray, tolerance: Floats) -> None:
    wrong = ~((np.abs(fused - own) <= tolerance) | (fused == own))
    if wrong.any():
        row, member = np.argwhere(wrong)[0]
        raise Unexpected(
            f"a fused form disagreed with the model ({fused[row, member]} for {own[row, member]})"
        )


def _sum_rounding(trees: Trees, own: np.ndarray) -> Floats:
    """How far rounding can set the flat form's predictions apart from the library's.

    A float32 sum is repeated step by step, so it must be exact unless a link's logarithm has rounded its base.
    A float64 sum may be taken in another order, and each addition then rounds by a share of the running total.
    """
    if trees.single and trees.link == "identity":
        return np.zeros(own.shape)
    epsilon = float(np.finfo(np.float32 if trees.single else np.float64).eps)
    largest_leaves = np.maximum.reduceat(
        np.where(trees.feature < 0, np.abs(trees.value), 0), trees.roots[:-1]
    )
    largest_total = np.abs(trees.base) + np.add.reduceat(largest_leaves, trees.first_tree[:-1])
    steps = 1 + (np.sqrt(trees.tree_counts) if trees.single else trees.tree_counts)
    size = np.abs(own, dtype=np.float64)
    slope = {"identity": 1.0, "signed_square": 2 * np.sqrt(size)}.get(trees.link, size)
    return epsilon * (steps * largest_total / trees.divisor * slope + 4 * size)


def _product_rounding(members: LinearMembers, rows: Table, own: np.ndarray) -> Floats:
    """The model may add its terms in another order, and in float32 if the rows are."""
    width = len(members.weights)
    matrix = rows if is_sparse(rows) else Encoding.of_numbers(width).matrix(rows)
    epsilon = np.finfo(np.float32 if np.float32 in (own.dtype, matrix.dtype) else np.float64).eps
    terms = abs(matrix) @ np.abs(members.weights) + np.abs(members.intercepts)
    return (width + 4) * epsilon * ((terms + 1) * np.abs(own) if members.log_link else terms)
