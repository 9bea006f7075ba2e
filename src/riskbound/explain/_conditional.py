"""Full conditional Shapley values of a linear score, for inputs taken to be jointly normal.

shap's own version draws from NumPy's global generator, and cannot treat a category's indicators as one feature.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack

from riskbound._types import Floats, Indices, Table
from riskbound.explain._coalitions import antithetic_orders
from riskbound.explain._interventional import Advance

_RIDGE = 1e-8  # indicators that sum to one, or a repeated column, leave the covariance singular
_FEWEST_PAIRS, _MOST_PAIRS = 16, 1000
_WORK = 10**10  # pairs of orders times inputs cubed: about a second


@dataclass(frozen=True, eq=False)
class Conditional:
    inputs: Callable[[Table], Floats]
    mean: Floats
    transform: Floats
    """(features, inputs): from centred inputs to values."""
    base_value: float

    def values(self, X: Table, advance: Advance, features: list[int] | None = None) -> Floats:
        transform = self.transform if features is None else self.transform[features]
        # Unlike BLAS, einsum rounds a row in the same way however many there are.
        values = np.einsum("ri,fi->rf", np.subtract(self.inputs(X), self.mean, order="C"), transform)
        advance(len(values))
        return values


def conditional_transform(
    slopes: Floats, covariance: Floats, owners: Indices, width: int, rng: np.random.Generator
) -> Floats:
    """`owners` gives the feature behind each input.

    In one order, write the centred inputs as L z, with L the Cholesky factor of their covariance. Then z_k is
    the news in input k given those before it, and it moves the expected score by (Lᵀ slopes)_k z_k.
    """
    covariance = covariance + _RIDGE * np.eye(len(slopes))
    orders = _orders(width, len(slopes), rng)
    by_input = np.zeros_like(covariance)
    for ranks in orders:
        order = np.argsort(ranks[owners], kind="stable")
        factor = cholesky(covariance[np.ix_(order, order)], lower=True)
        by_input[np.ix_(order, order)] += (slopes[order] @ factor)[:, None] * lapack.dtrtri(factor, lower=1)[
            0
        ]
    transform = np.zeros((width, len(slopes)))
    np.add.at(transform, owners, by_input / len(orders))
    return transform


def _orders(width: int, n_inputs: int, rng: np.random.Generator) -> Indices:
    pairs = min(max(_WORK // n_inputs**3, _FEWEST_PAIRS), _MOST_PAIRS)
    if math.factorial(width) <= 2 * pairs:
        return np.array(list(itertools.permutations(range(width))))
    return antithetic_orders(width, pairs, rng)
