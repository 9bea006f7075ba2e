"""Rows sorted into the values of `by`."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from riskbound._tables.vectors import as_array, is_missing, require_length
from riskbound._types import Indices

Segments: TypeAlias = dict[Any, Indices]


def split_rows(values: ArrayLike, length: int, name: str = "by") -> Segments:
    """The rows of each distinct value, in order of first appearance."""
    labels, codes = as_codes(values, name, length)
    order = np.argsort(
        codes.astype(np.min_scalar_type(len(labels))), kind="stable"
    )  # small keys sort by radix
    return dict(zip(labels, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=bool(labels)))


def as_codes(values: ArrayLike, name: str, length: int | None = None) -> tuple[list[Any], Indices]:
    """The distinct values in order of first appearance, and each row's place among them.

    That order makes results independent of what the values are called. Missing values count as one, None.
    """
    array = np.asarray(values, dtype=object) if isinstance(values, list | tuple) else as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}. Give one value per row.")
    require_length(array, name, length)
    if array.dtype == object:
        items = array.tolist()
        distinct = np.fromiter(dict.fromkeys(items), dtype=object)
        labels = np.where(is_missing(distinct), None, distinct).tolist()  # type: ignore[call-overload]
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        place_of = dict(zip(distinct, map(places.__getitem__, labels), strict=True))
        return list(places), np.fromiter(map(place_of.__getitem__, items), np.intp, len(items))
    distinct, first, codes = _unique(array)
    order = np.argsort(first)[: np.count_nonzero(first < len(array))]
    listed = list(distinct[order]) if array.dtype.kind in "mM" else distinct[order].tolist()
    return [label if label == label else None for label in listed], np.argsort(np.argsort(first))[codes]


def _unique(array: np.ndarray) -> tuple[np.ndarray, Indices, Indices]:
    """Candidate values, the first row of each or a row past the end, and each row's candidate."""
    if array.dtype.kind in "biu" and len(array) and int(array.max()) - (low := int(array.min())) < len(array):
        codes = (array - low if array.dtype == np.uint64 else array.astype(np.intp) - low).astype(
            np.intp, copy=False
        )
        first = np.full(codes.max() + 1, len(array))
        np.minimum.at(first, codes, np.arange(len(array)))  # ten times as fast as sorting
        return array[first % len(array)], first, codes
    return np.unique(array, return_index=True, return_inverse=True)


Label = str | int | float


def as_label(value: Any) -> Label:
    """A category in a form that can be stored. Intervals, dates and the like go by their text."""
    if type(value) is str:
        return value
    if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64):
        value = value.item()
    return value if isinstance(value, int | float) else str(value)


def as_labels(values: Iterable[Any]) -> tuple[Label, ...]:
    return tuple(map(as_label, values))
