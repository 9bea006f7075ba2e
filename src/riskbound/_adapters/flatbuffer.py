"""The part of the FlatBuffers format that CatBoost writes. Its vectors of numbers need no parsing."""

import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class Record:
    """A table of the format. Its fields go by their place in the schema, and one at its default is left out."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = self._follow(pointer)
        index = self._start - self._read("i", self._start)
        self._offsets = struct.unpack_from(f"<{self._read('H', index) // 2 - 2}H", data, index + 4)

    def number(self, field: int, code: str, default: float = 0) -> Any:
        """`code` is the type, as the struct module spells it."""
        at = self._place(field)
        return default if at is None else self._read(code, at)

    def vector(self, field: int, dtype: DTypeLike) -> np.ndarray:
        first, size = self._span(field)
        return np.frombuffer(self._data, dtype, size, first)

    def record(self, field: int) -> "Record":
        if (at := self._place(field)) is None:
            raise LookupError(f"a record lacks its field {field}")
        return Record(self._data, at)

    def records(self, field: int) -> list["Record"]:
        first, size = self._span(field)
        return [Record(self._data, first + 4 * item) for item in range(size)]

    def _span(self, field: int) -> tuple[int, int]:
        """Where a vector's items start, and how many it has."""
        if (at := self._place(field)) is None:
            return 0, 0
        start = self._follow(at)
        return start + 4, self._read("I", start)

    def _place(self, field: int) -> int | None:
        offset = self._offsets[field] if field < len(self._offsets) else 0
        return self._start + offset if offset else None

    def _follow(self, pointer: int) -> int:
        return pointer + self._read("I", pointer)

    def _read(self, code: str, at: int) -> Any:
        return struct.unpack_from(f"<{code}", self._data, at)[0]
