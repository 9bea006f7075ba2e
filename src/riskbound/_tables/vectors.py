"""One column of values, from whatever library, as a NumPy array."""

import itertools
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe

from riskbound._types import Flags

_UNINDEXED = frozenset({np.ndarray, type(None), list, float})


def as_array(values: Any) -> np.ndarray:
    """NumPy alone would put real values in the gaps of a masked array or an Arrow dictionary."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, None, values.data)  # type: ignore[call-overload]
    # Classes are asked, since a Series takes microseconds to say that it lacks an attribute. NumPy would ask it twice.
    if isinstance(values, np.ndarray) or not hasattr(kind := type(values), "__array__"):
        return np.asarray(values)
    if hasattr(kind, "null_count") and hasattr(kind, "type"):
        values = values.cast(getattr(values.type, "value_type", values.type))
    return np.asarray(values.__array__())


def as_exact_array(values: Any) -> np.ndarray:
    """For labels. Beside a missing value, libraries hand out integers as floats, which would merge large ids."""
    if isinstance(values, list | tuple):
        return np.asarray(values, dtype=object)
    array = as_array(values)
    if array.dtype.kind != "f" or isinstance(values, np.ndarray) or not (np.abs(array) >= 2**53).any():
        return array
    if is_into_dataframe(values):
        return np.array(nw.from_native(values, eager_only=True).rows(), dtype=object)
    return np.fromiter((item.as_py() if hasattr(item, "as_py") else item for item in values), dtype=object)


def is_absent(item: Any) -> bool:
    """Whether it is None, NaN, NaT or pandas' NA."""
    same = item == item  # NA answers with NA, and an array with another array
    return item is None or (not same if isinstance(same, bool | np.bool_) else same is item)


@np.errstate(invalid="ignore")  # comparing a NaN can set the processor's flag
def is_missing(objects: np.ndarray) -> Flags:
    return np.asarray(np.frompyfunc(is_absent, 1, 1)(objects), dtype=bool)


def is_sorted(values: np.ndarray) -> bool:
    """Rising or falling, and not constant."""
    steps = np.diff(values)
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def require_aligned(**arguments: Any) -> None:
    """Rows are paired by position. Two pandas indexes with the same labels in another order contradict that."""
    indexed = []
    for name, value in arguments.items():
        if (kind := type(value)) not in _UNINDEXED and hasattr(kind, "reindex") and hasattr(kind, "iloc"):
            indexed.append((name, value))
    if len(indexed) < 2:
        return
    for (name, first), (other_name, second) in itertools.combinations(indexed, 2):
        if _is_reordering(first.index, second.index):
            raise ValueError(
                f"The indexes of {name} and {other_name} hold the same labels in another order, and rows are paired "
                f"by position. Reorder {other_name} to the index of {name}, or if the positions are right, pass it "
                "without its index (to_numpy or reset_index)."
            )


def _is_reordering(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    few = second[:16]  # looking for a few labels rules out most pairs at a tenth of the cost
    return first.isin(few).sum() >= len(few) and first.isin(second).all() and second.isin(first).all()


def require_length(array: np.ndarray, name: str, length: int | None) -> None:
    if length is not None and len(array) != length:
        raise ValueError(f"{name} has {len(array)} rows where {length} are expected. Give one for each row.")
