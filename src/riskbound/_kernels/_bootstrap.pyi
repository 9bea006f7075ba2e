from enum import IntEnum

from riskbound._types import Bits, Floats

class Kind(IntEnum):
    MOMENTS = 0
    OUT_OF_BAG_MEANS = 1
    DOUBT_WIDTHS = 2

class Aggregate:
    def __init__(
        self,
        kind: Kind,
        members: int,
        absent: Bits | None = None,
        operands: Floats | None = None,
        tail: float = 0,
    ) -> None: ...
    @property
    def routine(self) -> object: ...
    def run(self, predictions: Floats, out: Floats) -> None: ...
