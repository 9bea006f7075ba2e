from collections.abc import Callable
from typing import Any

class Reader:
    def __init__(
        self, position: int, name: Any, convert: Callable[[Any], float], known: dict[Any, float] | None
    ) -> None: ...

class RowScorer:
    def __init__(
        self,
        machine: Any,
        readers: tuple[Reader, ...],
        unread: tuple[Any, ...],
        width: int,
        columns: tuple[str, ...],
        are_flags: tuple[bool, ...],
        needs_float: bool,
    ) -> None: ...
    def of_dict(self, row: dict[Any, Any]) -> dict[str, Any] | None: ...
    def of_values(self, values: Any) -> dict[str, Any] | None: ...
