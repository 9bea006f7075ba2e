"""The operations of a program. Every value is a float64, flags are 0 and 1, and NaN is a missing value."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

ARITIES = {
    "input": 0,  # the input a
    "call": 0,  # the routine a, on the values that the arguments list from b on
    "take": 1,  # entry a of the table of c entries at b, or else its last
    "rank": 1,  # how many entries of that table are at most a
    "require_within": 2,  # refuses a row, with message c, unless |a| ≤ b
    "refuse_beyond": 2,  # refuses it if |a| > b, which lets NaN pass
    **dict.fromkeys(["absolute", "narrow"], 1),
    **dict.fromkeys(["add", "subtract", "multiply", "divide", "minimum", "maximum"], 2),
    **dict.fromkeys(["less", "less_equal", "equal", "not_equal", "fill"], 2),
    "where": 3,
}
"""How many values each of the kernel's own operations reads."""

OPERATIONS = tuple(ARITIES)

CHECKS = ("require_within", "refuse_beyond")

FUNCTIONS: dict[str, tuple[np.ufunc, str]] = {
    ufunc.__name__ + suffix: (ufunc, letter)
    for ufunc in (
        *(np.exp, np.expm1, np.log, np.log1p, np.power, np.sqrt, np.tanh),
        *(special.boxcox, special.expit, special.inv_boxcox, special.ndtr, special.ndtri),
    )
    for suffix, letter in (("", "d"), ("_float32", "f"))
}
"""The only functions that a program can name, each with the type that it computes in."""

_OTHERS: dict[str, Callable[..., Any]] = {
    "narrow": lambda values: values.astype(np.float32),
    "fill": lambda values, fill: np.where(np.isnan(values), fill, values),
    "where": lambda flags, first, second: np.where(flags != 0, first, second),
}


def evaluate(operation: str, *operands: np.ndarray) -> np.ndarray:
    """An elementwise operation on values that are known beforehand."""
    if operation in FUNCTIONS:
        ufunc, letter = FUNCTIONS[operation]
        return ufunc(*(operand.astype(letter) for operand in operands))
    return (_OTHERS.get(operation) or getattr(np, operation))(*operands)
