"""Parts as JSON beside the bytes of their arrays, and back."""

import functools
import math
import sys
import types
import typing
from dataclasses import fields
from typing import Any

import numpy as np

from riskbound._format.parts import Part
from riskbound._format.registry import PARTS, stored_name

_DTYPES = frozenset({"|b1", "|u1", "|i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8"})


class Writer:
    def __init__(self) -> None:
        self.data = bytearray()
        self.refused: list[str] = []
        self.version = 1
        """The lowest that holds everything described so far."""

    def describe(self, value: Any, place: tuple[str, ...] = ()) -> Any:
        if isinstance(value, np.bool_ | np.number):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple):
            return [self.describe(item, place) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.str in _DTYPES:
            offset = len(self.data)
            self.data += value.tobytes()
            return {"array": value.dtype.str, "shape": value.shape, "offset": offset}
        if name := stored_name(type(value)):
            return {"part": name, "arguments": self._arguments(value, name, place)}
        self.refused.append(f"{'.'.join(place)} ({getattr(value, 'path', None) or type(value).__name__})")
        return None

    def _arguments(self, part: Part, name: str, place: tuple[str, ...]) -> dict[str, Any]:
        stored = PARTS[name]
        kept, arguments = _stored_types(stored.kind), {}
        for item in fields(part):
            value = getattr(part, item.name, None)
            if item.name in kept and not (item.name in stored.added and value is item.default):
                self.version = max(self.version, stored.added.get(item.name, stored.version))
                if isinstance(value, tuple):
                    self.version = max(self.version, stored.listed.get(item.name, 1))
                arguments[stored.spelled.get(item.name, item.name)] = self.describe(
                    value, (*place, item.name)
                )
        return arguments


def read(node: Any, data: memoryview) -> Any:
    """No part has a use for NaN, so it is refused wherever it stands."""
    if isinstance(node, list):
        return tuple(read(item, data) for item in node)
    if isinstance(node, dict) and "part" in node:
        return _read_part(node, data)
    if isinstance(node, dict):
        node = float(node["float"]) if "float" in node else _read_array(node, data)
    if isinstance(node, float | np.ndarray) and np.isnan(node).any():
        raise ValueError("a number is NaN")
    return node


def _read_array(node: dict[str, Any], data: memoryview) -> np.ndarray:
    if node["array"] not in _DTYPES or min(node["shape"], default=0) < 0:
        raise ValueError("an array has an unknown type or a negative size")
    return (
        np.frombuffer(data, node["array"], math.prod(node["shape"]), node["offset"])
        .reshape(node["shape"])
        .copy()
    )


def _read_part(node: dict[str, Any], data: memoryview) -> Part:
    stored = PARTS[node["part"]]
    names = {spelled: name for name, spelled in stored.spelled.items()}
    arguments = {names.get(name, name): read(value, data) for name, value in node["arguments"].items()}
    hints = _stored_types(stored.kind)
    for name, value in arguments.items():
        if not _is_of_type(value, hints[name]):
            raise ValueError(f"the {name} of a {node['part']} has the wrong type")
    return stored.kind(**arguments)


@functools.cache
def _stored_types(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {
        item.name: hints[item.name]
        for item in fields(kind)
        if item.init and item.metadata.get("stored", True)
    }


def _is_of_type(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_is_of_type(value, each) for each in arguments)
    if origin is typing.Literal:
        return isinstance(value, str) and value in arguments
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(hints) == len(value) and all(map(_is_of_type, value, hints))
    if origin is np.ndarray:
        return isinstance(value, np.ndarray) and value.dtype == typing.get_args(arguments[1])[0]
    if hint is float and isinstance(value, int):
        return abs(value) <= sys.float_info.max
    return origin is None and isinstance(value, hint)  # never a function
