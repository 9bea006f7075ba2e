"""Rows sorted into the values of `by`."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from riskbound._types import Indices
from riskbound.arrays.checks import as_codes

Segments: TypeAlias = dict[Any, Indices]


def split_rows(values: ArrayLike, length: int, name: str = "by") -> Segments:
    """The rows of each distinct value, in order of first appearance."""
    labels, codes = as_codes(values, name, length)
    order = np.argsort(
        codes.astype(np.min_scalar_type(len(labels))), kind="stable"
    )  # small keys sort by radix
    return dict(zip(labels, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=bool(labels)))
