"""The part of Universal Binary JSON that XGBoost writes. Its typed arrays need no parsing, unlike text."""

import struct
from typing import Any

import numpy as np

_NUMBERS = {ord(marker): struct.Struct(f">{code}") for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _TYPED, _TEXT = b"{}[$S"


def decode(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at a place, and the place after it."""
    marker, at = data[at], at + 1
    if number := _NUMBERS.get(marker):
        return number.unpack_from(data, at)[0], at + number.size
    if marker == _ARRAY:
        return _array(data, at)
    if marker == _TEXT:
        return _text(data, at)
    if marker != _OBJECT:
        return _CONSTANTS[marker], at
    members = {}
    while data[at] != _OBJECT_END:
        key, at = _text(data, at)
        members[key], at = _value(data, at)
    return members, at + 1


def _text(data: bytes, at: int) -> tuple[str, int]:
    size, at = _value(data, at)
    return data[at : at + size].decode(), at + size


def _array(data: bytes, at: int) -> tuple[Any, int]:
    """XGBoost always gives the length, after a "#"."""
    if data[at] == _TYPED:
        number = _NUMBERS[data[at + 1]]
        size, at = _value(data, at + 3)
        return np.frombuffer(data, number.format, size, at), at + size * number.size
    (size, at), items = _value(data, at + 1), []
    for _ in range(size):
        item, at = _value(data, at)
        items.append(item)
    return items, at
